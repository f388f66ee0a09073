//! Arguments that a real server could take for something other than a rule does.

use std::collections::HashSet;

use subgrant::mcp::{self, CALL};
use subgrant::{Error, Guard, Value};
use subgrant_core::Text;
use subgrant_core::reason::quoted;

use crate::wire::json;
use crate::wire::message::Message;
use crate::wire::schemas::Schema;

/// Why the server could misread one of `args`, if it could.
pub(super) fn misreading(
    guard: &Guard,
    request: &Message,
    args: &Value,
    schema: Option<&Schema>,
) -> Option<String> {
    if request.method() != CALL {
        return mcp::uri_fault(request.method(), args);
    }
    let Ok(read) = read_arguments(guard, request.param("name")?) else {
        return Some("the ledger is unavailable".into());
    };
    args.as_object()?.iter().find_map(|(name, value)| {
        if read.contains(name) {
            json_in_string(name, value, schema)
        } else {
            other_spelling(name, &read, schema)
        }
    })
}

/// A server that ignores case would take this argument, which no rule reads, for one that a rule does.
fn other_spelling(name: &str, read: &HashSet<Text>, schema: Option<&Schema>) -> Option<String> {
    if schema.is_some_and(|schema| schema.declares(name)) {
        return None;
    }
    let folded = json::folded(name);
    let other = read.iter().find(|other| json::folded(other) == folded)?;
    Some(format!("the argument {} is spelled `{other}`", quoted(name)))
}

/// Python's servers parse a string that is given for an argument of another type.
fn json_in_string(name: &str, value: &Value, schema: Option<&Schema>) -> Option<String> {
    let text = value.as_str()?.trim();
    let is_list = text.starts_with('[');
    let is_parsed = match schema.and_then(|schema| schema.takes_text(name)) {
        Some(true) => false,
        Some(false) => is_list || text.starts_with('{') || text == "null",
        None => is_list,
    };
    (is_parsed && json::is_loosely_json(text))
        .then(|| format!("the argument `{name}` must be a JSON value, not JSON in a string"))
}

/// The arguments that a decision on `tool` reads, by the tool's own names for them.
fn read_arguments(guard: &Guard, tool: &str) -> Result<HashSet<Text>, Error> {
    let read = guard.look(|state, node, _| {
        let tool = state.policy()?.tools.get(tool)?;
        let rules = node.authority.blocks_on(tool.scope.as_str()).flat_map(|it| it.rules.all());
        let ruled =
            rules.filter(|(_, rule)| !rule.is_any()).filter_map(|(name, _)| tool.own_name(name));
        let reported = tool.reported_args().map(|(_, name)| name);
        Some(ruled.chain(reported).cloned().collect())
    });
    read.map(Option::unwrap_or_default)
}
