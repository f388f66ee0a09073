//! What each method means to the policy.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use percent_encoding::percent_decode_str;
use subgrant::token::MCP_META_KEY;
use subgrant::{Call, Capture, Error, Guard, Object, Permit, Reason, ReasonCode, ToolCall, Value};
use subgrant_core::Text;
use subgrant_core::call::Adapter;
use subgrant_core::policy::Reported;
use subgrant_core::reason::quoted;

use super::callers::Callers;
use super::json::{self, Written};
use super::lists::{List, View};
use super::log;
use super::message::{CALL, INITIALIZE, INVALID_PARAMS, LISTEN, METHOD_NOT_FOUND, Message, READ};
use super::schemas::Schema;

/// These only describe the server, or keep a conversation going.
const OPEN: &[&str] =
    &[INITIALIZE, "server/discover", "ping", "logging/setLevel", "resources/unsubscribe"];

/// These follow up a call that was already allowed.
const FOLLOW_UPS: &[&str] = &["tasks/get", "tasks/result", "tasks/update", "tasks/cancel"];

/// The methods that are judged as the tool of their name, on a known part of their parameters.
const NAMED: &[&str] = &[READ, "resources/subscribe", "prompts/get", "completion/complete"];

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
    let duty = match (request.method(), List::of(request.method())) {
        (method, _) if OPEN.contains(&method) => Duty::Relay,
        (_, Some(list)) => Duty::Filter(list, callers.view(request).map_err(refuse)?),
        (LISTEN, _) => {
            let view = match callers.lacks_token(request) {
                true => View::Nothing,
                false => callers.view(request).map_err(refuse)?,
            };
            request.text = without_hidden_resources(request, &view);
            Duty::Relay
        }
        (method, _)
            if FOLLOW_UPS.contains(&method)
                || method == "tasks/list" && !callers.takes_tokens() =>
        {
            callers.of(request).map(|_| Duty::Relay).map_err(refuse)?
        }
        _ => {
            let (tool, args) = as_tool_call(request)?;
            let guard = callers.of(request).map_err(refuse)?;
            let misread =
                (!callers.observes()).then(|| misreading(&guard, request, &args, setting));
            let permit = match misread.flatten() {
                Some(why) => Err(deny(&guard, tool, why)),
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
    let fault = |code, message| Err(request.fault(code, message).text());
    let (method, params) = (request.method(), &request.params);
    if method == CALL {
        return match (request.param("name"), params.get("arguments")) {
            (None, _) => fault(INVALID_PARAMS, "the call has no `name`"),
            (Some(name), _) if NAMED.contains(&name) => fault(INVALID_PARAMS, "that is not a tool"),
            (Some(name), args) => Ok((name, args.cloned().unwrap_or_default())),
        };
    }
    // Any other method would be judged by the rules of a tool that has its name.
    if !method.contains('/') || method.starts_with("notifications/") {
        return fault(METHOD_NOT_FOUND, "Method not found");
    }
    let subject = if method == "completion/complete" { params.get("ref") } else { Some(params) };
    let is_judged = |name: &str| match NAMED.contains(&method) {
        true => matches!(name, "name" | "uri" | "arguments"),
        false => !matches!(name, "_meta" | "inputResponses" | "requestState"),
    };
    let members = subject.and_then(Value::as_object).into_iter().flat_map(Object::iter);
    let args = members.filter(|(name, _)| is_judged(name)).map(|(n, v)| (n.clone(), v.clone()));
    Ok((method, args.collect::<Object>().into()))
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

fn deny(guard: &Guard, tool: &str, why: String) -> String {
    let scope = guard.look(|state, _, _| Some(state.policy()?.tools.get(tool)?.scope.clone()));
    let scope = scope.ok().flatten();
    let call = Call::new(scope.as_ref().map_or(tool, |scope| scope.as_str())).tool(tool);
    let decision = guard.record_denial(call, Reason::new(ReasonCode::NoAuthority, why).on("args"));
    let reason = decision.reasons().first().map(Reason::to_string).unwrap_or_default();
    format!("The call of {} was denied: {reason}. Correct the call.", quoted(tool))
}

/// A way in which a real server could take an argument for something other than a rule does.
fn misreading(guard: &Guard, request: &Message, args: &Value, setting: &Setting) -> Option<String> {
    if request.method() != CALL {
        let uri = args.get("uri")?.as_str().filter(|uri| climbs(uri))?;
        return Some(format!("the URI {} has a `..` or a control character", quoted(uri)));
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

/// Whether a server that tidies `uri` could end up outside a prefix that it starts with.
fn climbs(uri: &str) -> bool {
    let decoded = percent_decode_str(uri).decode_utf8_lossy();
    decoded.contains(char::is_control)
        || decoded.split(['/', '\\', '?', '#']).any(|segment| segment.trim() == "..")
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
