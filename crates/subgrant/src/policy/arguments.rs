//! Names in a policy that a tool's own schema does not have.

use std::collections::BTreeSet;

use subgrant_core::authority::BlockKey;
use subgrant_core::field::{FieldPath, keys_of};
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::reason::quoted;
use subgrant_core::tool_pattern::is_pattern;

use super::doubts::tell_once;
use super::reader::nearest;
use crate::{Object, Value};

/// How many parts of a schema are looked at for one name. References may go round in a circle.
const MOST_STEPS: usize = 1000;

/// Warns, once, of each name that `policy` reads in calls of `tool` and its JSON Schema lacks.
pub fn warn_of_unknown_arguments(policy: &Compiled, tool: &str, schema: &Value) {
    for (what, field) in read_fields(policy, tool) {
        let field = FieldPath::new(&field);
        let mut search = Search { root: schema, steps_left: MOST_STEPS };
        let keys: Vec<&str> = keys_of(&field).collect();
        if search.may_have(schema, &[field.as_str()]) || search.may_have(schema, &keys) {
            continue;
        }
        let names = || properties(schema).into_iter().flat_map(Object::keys).map(|it| it.as_str());
        let longer = || names().find(|name| name.contains(field.as_str()));
        let near = nearest(&field, names()).or_else(longer).filter(|_| !field.is_nested());
        let help = near.map(|near| format!(": did you mean {}?", quoted(near))).unwrap_or_default();
        tell_once(&format!("{what} names `{field}`, which the tool {} lacks{help}", quoted(tool)));
    }
}

/// What names an argument or field of `tool`, and the tool's own name for that.
fn read_fields(policy: &Compiled, name: &str) -> BTreeSet<(String, String)> {
    let mut found = BTreeSet::new();
    let Some((key, tool)) = policy.tool_entry(name) else { return found };
    let scope = &tool.scope;
    let is_shared = is_pattern(key)
        || policy.tools.iter().any(|(it, other)| it != key && other.scope == *scope);
    let blocks = policy.agents.values().flat_map(|agent| &agent.request.parts().blocks);
    for block in blocks.filter(|block| block.applies_to(scope.as_str())) {
        for rules in block.rules.with_after() {
            for mapping in rules.args.iter().chain(rules.under(BlockKey::AskUnless)) {
                for (field, rule) in mapping.rules().iter().filter(|(_, rule)| !rule.is_any()) {
                    // It is there for another tool, and this one's other arguments are refused.
                    let is_for_others = is_shared
                        && mapping.is_closed()
                        && (rule.is_optional() || rules.args.len() > 1);
                    let own = tool.ruled_field(field).filter(|_| !is_for_others);
                    let what = format!("a rule on `{}`", block.scope);
                    found.extend(own.map(|own| (what, own.to_string())));
                }
            }
        }
    }
    found.extend(tool.reported_args().map(|(_, own)| ("`context`".into(), own.to_string())));
    // What a pattern lists is for whichever of its tools have it.
    if !is_pattern(key) {
        let listed = [
            ("`cwd`", tool.cwd_arg.as_slice()),
            ("`keep`", &tool.keep),
            ("`secret`", &tool.secret),
        ];
        for (what, fields) in listed {
            found.extend(fields.iter().map(|it| (what.into(), tool.own_field(it).to_string())));
        }
    }
    found
}

fn properties(schema: &Value) -> Option<&Object> {
    schema.get("properties")?.as_object()
}

struct Search<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl<'a> Search<'a> {
    /// False only where `schema` lists its fields, and `keys` lead to none of them.
    fn may_have(&mut self, schema: &'a Value, keys: &[&str]) -> bool {
        let (Some((key, rest)), Some(left)) = (keys.split_first(), self.steps_left.checked_sub(1))
        else {
            return true;
        };
        self.steps_left = left;
        let is_open = schema.get("additionalProperties").is_some_and(|it| *it != false.into())
            || schema.get("patternProperties").is_some();
        if *key == "*" {
            return true;
        }
        if let Some(member) = properties(schema).and_then(|members| members.get(key)) {
            return self.may_have(member, rest);
        }
        let lists = ["anyOf", "oneOf", "allOf"].iter().filter_map(|it| schema.get(it)?.as_array());
        let mut parts: Vec<&Value> = lists.flatten().chain(schema.get("items")).collect();
        if let Some(reference) = schema.get("$ref") {
            let Some(part) = self.referred(reference) else { return true };
            parts.push(part);
        }
        let kind = schema.get("type").and_then(Value::as_str);
        let is_scalar = matches!(kind, Some("string" | "number" | "integer" | "boolean" | "null"));
        let says_nothing = properties(schema).is_none() && parts.is_empty() && !is_scalar;
        is_open || says_nothing || parts.into_iter().any(|part| self.may_have(part, keys))
    }

    fn referred(&self, reference: &Value) -> Option<&'a Value> {
        let mut names = reference.as_str()?.strip_prefix("#/")?.split('/');
        names.try_fold(self.root, |schema, name| schema.get(name))
    }
}
