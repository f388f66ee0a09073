//! What each method means to the policy.

mod callers;
mod lists;
mod misreading;

use std::sync::{Arc, LazyLock};

use subgrant::mcp::{self, List, Method, READ, climbs};
use subgrant::token::MCP_META_KEY;
use subgrant::{Capture, Guard, Object, Permit, ReasonCode, ToolCall, Value};
use subgrant_core::Text;
use subgrant_core::call::Adapter;
use subgrant_core::reason::quoted;

pub(crate) use self::callers::Callers;
pub(crate) use self::lists::{View, filtered};
use self::misreading::{misreading, unwrap_lists};
use crate::support::log;
use crate::wire::json::{self, Written};
use crate::wire::message::{INVALID_PARAMS, METHOD_NOT_FOUND, Message};
use crate::wire::schemas::Schema;

/// The retry of a call that asked for input has a new request id, so all calls share one.
const CALL_ID: &str = "mcp";

static ADAPTER: LazyLock<Arc<Adapter>> = LazyLock::new(|| {
    let version = env!("CARGO_PKG_VERSION").into();
    Arc::new(Adapter { hook_path: "proxy".into(), module: "subgrant mcp".into(), version })
});

/// What to do when the server answers.
pub(crate) enum OnAnswer {
    Relay,
    Filter(List, View),
    Record(Permit),
}

/// What is known of the server that a request is for.
pub(crate) struct ServerFacts {
    pub(crate) schema: Option<Arc<Schema>>,
    /// Whether it may resolve a relative path in another folder than we would.
    pub(crate) elsewhere: bool,
}

/// Lets `request` go on, less any part that is not for the server, or gives our own answer.
pub(crate) fn judge(
    callers: &Callers,
    request: &mut Message,
    facts: &ServerFacts,
) -> Result<OnAnswer, String> {
    let refuse = |why: String| request.refusal(&why);
    let lists_all_tasks = request.method() == "tasks/list" && !callers.takes_tokens();
    let on_answer = match Method::of(request.method()) {
        Method::Open => OnAnswer::Relay,
        Method::List(list) => OnAnswer::Filter(list, callers.view(request).map_err(refuse)?),
        Method::Listen => {
            let view = if callers.lacks_token(request) {
                View::Nothing
            } else {
                callers.view(request).map_err(refuse)?
            };
            request.text = without_hidden_resources(request, &view);
            OnAnswer::Relay
        }
        kind if kind == Method::FollowUp || lists_all_tasks => {
            // It is no call, but its sender must still be known.
            callers.guard_of(request).map_err(refuse)?;
            OnAnswer::Relay
        }
        _ => {
            check_method(request)?;
            let guard = callers.guard_of(request).map_err(refuse)?;
            if let Some(schema) = &facts.schema {
                unwrap_lists(&guard, request, schema);
            }
            let refuse = |why: String| request.refusal(&why);
            let (tool, args) = as_tool_call(request)?;
            if !callers.observes()
                && let Some(why) = misreading(&guard, request, &args, facts.schema.as_deref())
            {
                return Err(refuse(mcp::deny(&guard, tool, why)));
            }
            OnAnswer::Record(admit(&guard, tool, args, facts).map_err(refuse)?)
        }
    };
    // The token is meant for us, and the server has no need of it.
    if callers.takes_tokens() && request.meta(MCP_META_KEY).is_some() {
        request.text = json::edited(&request.text, &["params", "_meta", MCP_META_KEY], None);
    }
    Ok(on_answer)
}

fn check_method(request: &Message) -> Result<(), String> {
    let method = request.method();
    // We do not know the server's methods, and would judge this by the rules of a tool of its name.
    if !method.contains('/') || Method::of(method) == Method::Notification {
        return Err(request.fault(METHOD_NOT_FOUND, "Method not found").text());
    }
    Ok(())
}

fn as_tool_call(request: &Message) -> Result<(&str, Value), String> {
    mcp::as_tool_call(request.method(), &request.params)
        .map_err(|why| request.fault(INVALID_PARAMS, why).text())
}

fn admit(guard: &Guard, tool: &str, args: Value, facts: &ServerFacts) -> Result<Permit, String> {
    let defaults = facts.schema.as_ref().map(|schema| schema.defaults.clone());
    let call = ToolCall::new(tool, args).id(CALL_ID).defaults(defaults.unwrap_or_default());
    let mut call = call.capture(Capture::WrapperAsync).adapter(Some(ADAPTER.clone()));
    if let Some(schema) = facts.schema.as_ref().filter(|_| guard.wants_descriptions()) {
        call = call.about(&schema.about());
    }
    let permit = guard.admit(call.elsewhere(facts.elsewhere));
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

/// A server tells the listener which of its subscriptions it honours, so some may be left out.
fn without_hidden_resources(listen: &Message, view: &View) -> String {
    let wanted = listen.params.get("notifications").and_then(Value::as_object);
    // Some servers ignore case, and some take a field's Python name too.
    let is_resources = |key: &&Text| json::folded(key).replace('_', "") == "resourcesubscriptions";
    let shows = |uri: String| !climbs(&uri) && view.shows(READ, Some(("uri", &uri)));
    let keys = wanted.into_iter().flat_map(Object::keys).filter(is_resources);
    let mut text = listen.text.clone();
    for key in keys {
        let path = ["params", "notifications", key.as_str()];
        let uris = Written::of(&text).and_then(|listen| listen.at(&path)).unwrap_or_default();
        let kept = json::retained(uris, |uri| serde_json::from_str(uri).is_ok_and(shows));
        text = json::edited(&text, &path, Some(&kept));
    }
    text
}
