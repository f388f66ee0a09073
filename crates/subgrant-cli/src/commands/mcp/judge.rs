//! What each method means to the policy.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use subgrant::mcp::{self, CALL, List, Method, READ, climbs};
use subgrant::token::MCP_META_KEY;
use subgrant::{Capture, Error, Guard, Object, Permit, ReasonCode, ToolCall, Value};
use subgrant_core::Text;
use subgrant_core::call::Adapter;
use subgrant_core::policy::Reported;
use subgrant_core::reason::quoted;

use super::callers::Callers;
use super::json::{self, Written};
use super::lists::View;
use super::log;
use super::message::{INVALID_PARAMS, METHOD_NOT_FOUND, Message};
use super::schemas::Schema;

/// The retry of a call that asked for input has a new request id, so all calls share one.
const CALL_ID: &str = "mcp";

static ADAPTER: LazyLock<Arc<Adapter>> = LazyLock::new(|| {
    let version = env!("CARGO_PKG_VERSION").into();
    Arc::new(Adapter { hook_path: "proxy".into(), module: "subgrant mcp".into(), version })
});

/// What is owed when the server answers.
pub(super) enum Duty {
    Relay,
    Filter(List, View),
    Record(Permit),
}

/// What is known of the server that a request is for.
pub(super) struct Setting {
    pub(super) schema: Option<Arc<Schema>>,
    /// Whether it may resolve a relative path in another folder than we would.
    pub(super) elsewhere: bool,
}

/// Lets `request` go on, less any part that is not for the server, or gives our own answer.
pub(super) fn judge(
    callers: &Callers,
    request: &mut Message,
    setting: &Setting,
) -> Result<Duty, String> {
    let refuse = |why: String| request.refusal(&why);
    let lists_all_tasks = request.method() == "tasks/list" && !callers.takes_tokens();
    let duty = match Method::of(request.method()) {
        Method::Open => Duty::Relay,
        Method::List(list) => Duty::Filter(list, callers.view(request).map_err(refuse)?),
        Method::Listen => {
            let view = match callers.lacks_token(request) {
                true => View::Nothing,
                false => callers.view(request).map_err(refuse)?,
            };
            request.text = without_hidden_resources(request, &view);
            Duty::Relay
        }
        kind if kind == Method::FollowUp || lists_all_tasks => {
            callers.of(request).map(|_| Duty::Relay).map_err(refuse)?
        }
        _ => {
            let (tool, args) = as_tool_call(request)?;
            let guard = callers.of(request).map_err(refuse)?;
            let misread =
                (!callers.observes()).then(|| misreading(&guard, request, &args, setting));
            let permit = match misread.flatten() {
                Some(why) => Err(mcp::deny(&guard, tool, why)),
                None => admit(&guard, tool, args, setting),
            };
            Duty::Record(permit.map_err(refuse)?)
        }
    };
    if callers.takes_tokens() && request.meta(MCP_META_KEY).is_some() {
        request.text = json::edited(&request.text, &["params", "_meta", MCP_META_KEY], None);
    }
    Ok(duty)
}

fn as_tool_call(request: &Message) -> Result<(&str, Value), String> {
    let method = request.method();
    // We do not know the server's methods, and would judge this by the rules of a tool of its name.
    if !method.contains('/') || Method::of(method) == Method::Notification {
        return Err(request.fault(METHOD_NOT_FOUND, "Method not found").text());
    }
    mcp::as_tool_call(method, &request.params)
        .map_err(|why| request.fault(INVALID_PARAMS, why).text())
}

fn admit(guard: &Guard, tool: &str, args: Value, setting: &Setting) -> Result<Permit, String> {
    let defaults = setting.schema.as_ref().map(|schema| schema.defaults.clone());
    let call = ToolCall::new(tool, args).id(CALL_ID).defaults(defaults.unwrap_or_default());
    let call = call.capture(Capture::WrapperAsync).adapter(Some(ADAPTER.clone()));
    let permit = guard.admit(call.elsewhere(setting.elsewhere));
    if permit.is_allowed() {
        return Ok(permit);
    }
    let message = permit.message().unwrap_or_default();
    let (decision, run) = (permit.decision(), guard.chain_id());
    let is_held = decision.code() == Some(&ReasonCode::ApprovalRequired);
    let Some(id) = decision.approval_id().filter(|_| is_held) else { return Err(message) };
    let command = format!("`subgrant approve {run} {id}`");
    log(format!("a call of {} is held until {command}", quoted(tool)));
    Err(format!("{message} They can approve it with {command}."))
}

/// A way in which a real server could take an argument for something other than a rule does.
fn misreading(guard: &Guard, request: &Message, args: &Value, setting: &Setting) -> Option<String> {
    if request.method() != CALL {
        return mcp::uri_fault(request.method(), args);
    }
    let (schema, tool) = (setting.schema.as_deref(), request.param("name")?);
    let Ok(read) = read_arguments(guard, tool) else {
        return Some("the ledger is unavailable".into());
    };
    args.as_object()?.iter().find_map(|(name, value)| {
        if !read.contains(name) {
            if schema.is_some_and(|schema| schema.declares(name)) {
                return None;
            }
            let folded = json::folded(name);
            let other = read.iter().find(|other| json::folded(other) == folded)?;
            return Some(format!("the argument {} is spelled `{other}`", quoted(name)));
        }
        // Python's servers parse a string that is given for an argument of another type.
        let text = value.as_str()?.trim();
        let is_list = text.starts_with('[');
        let is_parsed = match schema.and_then(|schema| schema.takes_text(name)) {
            Some(true) => false,
            Some(false) => is_list || text.starts_with('{') || text == "null",
            None => is_list,
        };
        (is_parsed && json::is_loosely_json(text))
            .then(|| format!("the argument `{name}` must be a JSON value, not JSON in a string"))
    })
}

/// The arguments that a decision on `tool` reads, by the tool's own names for them.
fn read_arguments(guard: &Guard, tool: &str) -> Result<HashSet<Text>, Error> {
    let read = guard.look(|state, node, _| {
        let tool = state.policy()?.tools.get(tool)?;
        let rules = node.authority.blocks_on(tool.scope.as_str()).flat_map(|it| it.rules.all());
        let ruled = rules.filter(|(_, rule)| !rule.is_any()).map(|(name, _)| name);
        let reported = tool.context.values().filter_map(|reported| match reported {
            Reported::Arg(name) => Some(name),
            _ => None,
        });
        Some(
            ruled.chain(reported).map(|name| tool.args.get(name).unwrap_or(name).clone()).collect(),
        )
    });
    read.map(Option::unwrap_or_default)
}

/// A server tells the listener which of its subscriptions it honours, so some may be left out.
fn without_hidden_resources(listen: &Message, view: &View) -> String {
    let wanted = listen.params.get("notifications").and_then(Value::as_object);
    // Some servers ignore case, and some take a field's Python name too.
    let is_resources = |key: &&Text| json::folded(key).replace('_', "") == "resourcesubscriptions";
    let shows = |uri: String| !climbs(&uri) && view.shows(READ, Some(("uri", &uri)));
    let keys = wanted.into_iter().flat_map(Object::keys).filter(is_resources);
    keys.fold(listen.text.clone(), |text, key| {
        let path = ["params", "notifications", key.as_str()];
        let uris = Written::of(&text).and_then(|listen| listen.at(&path)).unwrap_or_default();
        let kept = json::retained(uris, |uri| serde_json::from_str(uri).is_ok_and(shows));
        json::edited(&text, &path, Some(&kept))
    })
}
