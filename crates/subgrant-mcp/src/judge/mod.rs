//! What each method means to the policy.

mod callers;
mod held;
mod lists;
mod misreading;
mod pinned;
mod shared_run;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use subgrant::mcp::{self, CALL, List, Method, READ, climbs};
use subgrant::token::MCP_META_KEY;
use subgrant::{Capture, Gate, Guard, Object, OnChange, Permit, ReasonCode, ToolCall, Value};
use subgrant_core::Text;
use subgrant_core::call::Adapter;
use subgrant_core::reason::quoted;

use self::callers::{Callers, Sharing};
pub(crate) use self::held::{Held, shows_forms};
pub(crate) use self::lists::View;
use self::misreading::{misreading, unwrap_lists};
use crate::error::Error;
use crate::options::{Identity, Judging, ServerName};
use crate::pins::Pins;
use crate::support::{log, shell_word};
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

/// Why a request does not go on.
pub(crate) struct Refusal {
    /// Our own answer to it.
    pub(crate) answer: String,
    /// The hold, if it is one that the client's user may answer.
    pub(crate) held: Option<Box<Held>>,
}

impl From<String> for Refusal {
    fn from(answer: String) -> Refusal {
        Refusal { answer, held: None }
    }
}

/// What is known of the server that a request is for.
pub(crate) struct ServerFacts {
    /// The called tool, as it was last listed.
    pub(crate) schema: Option<Arc<Schema>>,
    /// Whether the server has since said that its tools have changed.
    pub(crate) is_stale: bool,
    /// Whether it may resolve a relative path in another folder than we would.
    pub(crate) elsewhere: bool,
}

pub(crate) struct Judge {
    pub(crate) callers: Callers,
    name: Option<ServerName>,
    pins: Option<Pins>,
    /// Whether the server's tools have been listed before, so that one with no pin is an addition.
    was_listed: AtomicBool,
    elicits: bool,
    store_folder: Option<PathBuf>,
}

impl Judge {
    /// Loads the policy, and begins or joins the run.
    pub(crate) fn open(judging: Judging) -> Result<Judge, Error> {
        let Judging { store, policy, within, vars, mode, identity, name, pins, elicits } = judging;
        let pins = pins.map(|file| Pins::open(&file)).transpose()?;
        let store_folder = store.path().map(PathBuf::from);
        let files = [&policy, &within].map(|file| file.as_ref()?.canonicalize().ok());
        let settings = format!("{files:?} {mode} {}", Value::from(vars.clone()));

        let mut gate = Gate::builder().store(store).mode(mode).vars(vars);
        if let Some(file) = policy {
            gate = gate.policy_file(file);
        }
        if let Some(file) = within {
            gate = gate.within_file(file);
        }
        // A tool that could write the pins could accept its own change.
        if let Some(pins) = &pins {
            gate.options.protect(pins.path());
        }
        let is_unnamed_run = matches!(identity, Identity::Agent { run: None, .. });
        let sharing = name.as_ref().filter(|_| is_unnamed_run);
        let sharing = sharing.map(|name| Sharing { server: &name.0, settings });
        if sharing.is_some() {
            // Whoever restarts a server after editing the policy expects the edit to bind.
            gate = gate.on_change(OnChange::Adopt);
        }
        let callers = Callers::open(identity, gate.build()?, mode, sharing)?;
        // The holder of a token is another agent, and must not answer for its own calls.
        let elicits = elicits && !callers.takes_tokens();
        let prefix = name.as_ref().map(|name| format!("{}.", name.0)).unwrap_or_default();
        let was_listed = pins.as_ref().map_or(Ok(false), |pins| pins.has_any(&prefix))?.into();
        Ok(Judge { callers, name, pins, was_listed, elicits, store_folder })
    }

    pub(crate) fn has_pins(&self) -> bool {
        self.pins.is_some()
    }

    /// Lets `request` go on, less any part that is not for the server, or refuses it.
    pub(crate) fn decide(
        &self,
        request: &mut Message,
        facts: &ServerFacts,
    ) -> Result<OnAnswer, Refusal> {
        let callers = &self.callers;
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
                request.text = without_hidden_resources(request, &view, &self.qualified(READ));
                OnAnswer::Relay
            }
            kind if kind == Method::FollowUp || lists_all_tasks => {
                // It is no call, but its sender must still be known.
                callers.guard_of(request).map_err(refuse)?;
                OnAnswer::Relay
            }
            _ => OnAnswer::Record(self.decide_call(request, facts)?),
        };
        // The token is meant for us, and the server has no need of it.
        if callers.takes_tokens() && request.meta(MCP_META_KEY).is_some() {
            request.text = json::edited(&request.text, &["params", "_meta", MCP_META_KEY], None);
        }
        Ok(on_answer)
    }

    fn decide_call(&self, request: &mut Message, facts: &ServerFacts) -> Result<Permit, Refusal> {
        check_method(request)?;
        let guard = self.callers.guard_of(request).map_err(|why| request.refusal(&why))?;
        let schema = facts.schema.as_deref();
        if let Some((schema, name)) = schema.zip(request.param("name")) {
            unwrap_lists(&guard, &self.qualified(name), request, schema);
        }
        let (name, args) = as_tool_call(request)?;
        let tool = self.qualified(name);
        if request.method() == CALL {
            let listed = schema.filter(|_| !facts.is_stale);
            self.check_pin(&guard, &tool, listed).map_err(|why| request.refusal(&why))?;
        }
        if !self.callers.observes()
            && let Some(why) = misreading(&guard, &tool, request, &args, schema)
        {
            return Err(request.refusal(&mcp::deny(&guard, &tool, why)).into());
        }
        let permit = admit(&guard, &tool, args, facts);
        if permit.is_allowed() {
            return Ok(permit);
        }
        Err(self.refusal(&guard, &tool, &permit, request))
    }

    fn refusal(&self, guard: &Guard, tool: &str, permit: &Permit, request: &Message) -> Refusal {
        let (message, decision) = (permit.message().unwrap_or_default(), permit.decision());
        let is_held = decision.code() == Some(&ReasonCode::ApprovalRequired);
        let Some(id) = decision.approval_id().filter(|_| is_held) else {
            return request.refusal(&message).into();
        };
        // Such a policy counts only an answer that an approver's key has signed.
        let needs_key = guard.look(|state, _, _| state.approvers().is_some()).unwrap_or(true);
        let key = if needs_key { " --key KEY" } else { "" };
        let approve = format!("subgrant approve {} {id}{key}", shell_word(guard.chain_id()));
        let command = match &self.store_folder {
            Some(folder) => format!("`{approve} --store {}`", shell_word(folder)),
            // A database's URL may hold a password.
            None => format!("`{approve}`, with SUBGRANT_STORE set to the proxy's store"),
        };
        log(format!("a call of {} is held until {command}", quoted(tool)));
        let approval = permit.approval().filter(|_| self.elicits && !needs_key);
        Refusal {
            answer: request.refusal(&format!("{message} They can approve it with {command}.")),
            held: approval.map(|approval| Box::new(Held::new(guard, approval))),
        }
    }

    /// What the policy and the ledger call the server's tool or method `name`.
    fn qualified(&self, name: &str) -> String {
        match &self.name {
            Some(ServerName(server)) => format!("{server}.{name}"),
            None => name.into(),
        }
    }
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

fn admit(guard: &Guard, tool: &str, args: Value, facts: &ServerFacts) -> Permit {
    let defaults = facts.schema.as_ref().map(|schema| schema.defaults.clone());
    let call = ToolCall::new(tool, args).id(CALL_ID).defaults(defaults.unwrap_or_default());
    let mut call = call.capture(Capture::WrapperAsync).adapter(Some(ADAPTER.clone()));
    if let Some(schema) = facts.schema.as_ref().filter(|_| guard.wants_descriptions()) {
        call = call.about(&schema.about());
    }
    guard.admit(call.elsewhere(facts.elsewhere))
}

/// A server tells the listener which of its subscriptions it honours, so some may be left out.
fn without_hidden_resources(listen: &Message, view: &View, read: &str) -> String {
    let wanted = listen.params.get("notifications").and_then(Value::as_object);
    // Some servers ignore case, and some take a field's Python name too.
    let is_resources = |key: &&Text| json::folded(key).replace('_', "") == "resourcesubscriptions";
    let shows = |uri: String| !climbs(&uri) && view.shows(read, Some(("uri", &uri)));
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
