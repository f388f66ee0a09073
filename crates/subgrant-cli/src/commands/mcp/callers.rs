//! Whose authority a request is made with: one agent's, or that of the token which it carries.

use std::time::Duration;

use subgrant::keys::VerifyingKey;
use subgrant::token::{MCP_META_KEY, Presentation, Request, Verifier};
use subgrant::{Error, Gate, Guard, Mode, Run};
use subgrant_core::Text;
use subgrant_core::policy::Policy;
use subgrant_core::reason::quoted;

use super::lists::View;
use super::log;
use super::message::Message;
use crate::failure::{Failure, Result};
use crate::options::Shared;

/// The id of every hand-off, so that a resumed run finds the same nodes with the same budgets.
const HANDOFF_ID: &str = "mcp";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// The agent of the policy that the client is [default: the root]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The run to start or resume [default: a new one, sealed on exit]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Who is accountable for the run
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Let every call run, and record it for `subgrant learn`. Needs no policy
    #[arg(long)]
    observe: bool,
    /// Demand a delegation token with each call, issued under this root key
    #[arg(long, value_name = "HEX or FILE", requires = "audience")]
    #[arg(conflicts_with_all = ["agent", "run", "principal"])]
    pubkey: Vec<String>,
    /// The name that tokens must be meant for
    #[arg(long, value_name = "NAME", requires = "pubkey")]
    audience: Option<String>,
    /// Fetch the tokens' status lists whose URLs lie under this one
    #[arg(long, value_name = "URL", requires = "pubkey")]
    status_prefix: Vec<String>,
}

pub(super) enum Callers {
    Agent { guard: Guard, unnamed_run: Option<Run>, observes: bool },
    Tokens { gate: Box<Gate>, verifier: Box<Verifier>, observes: bool },
}

impl Callers {
    pub(super) fn open(args: Args, shared: &Shared) -> Result<Callers> {
        let (file, observes) = (shared.policy_path(), args.observe);
        let mode = if observes { Mode::Observe } else { Mode::Enforce };
        let mut gate = Gate::builder().store(shared.store()?).mode(mode);
        if !observes || shared.policy.is_some() || file.exists() {
            gate = gate.policy_file(file);
        }
        let gate = gate.build()?;
        if let Some(audience) = &args.audience {
            let verifier = Box::new(verifier(&args, audience, &gate)?);
            return Ok(Callers::Tokens { gate: Box::new(gate), verifier, observes });
        }

        let run = gate.run(args.run.as_deref(), args.principal.as_deref())?;
        let unnamed_run = args.run.is_none().then(|| run.clone());
        let guard = descend(run.root(), args.agent.as_deref(), observes)
            .inspect_err(|_| _ = unnamed_run.as_ref().map(Run::close))?;
        let doing = if observes { "observing, and not stopping," } else { "guarding" };
        log(format!("{doing} the calls of {} in the run {}", guard.agent_id(), run.id()));
        if run.policy_changed() {
            log("warning: the policy has changed, and this run keeps the one that it began with");
        }
        Ok(Callers::Agent { guard, unnamed_run, observes })
    }

    /// The guard that decides `request`, or what to tell a caller that has none.
    pub(super) fn of(&self, request: &Message) -> std::result::Result<Guard, String> {
        let (gate, verifier) = match self {
            Callers::Agent { guard, .. } => return Ok(guard.clone()),
            Callers::Tokens { gate, verifier, .. } => (gate, verifier),
        };
        let bound = Request::mcp(request.method(), &request.params);
        let presented = Presentation::from_value(request.meta(MCP_META_KEY)).map_err(Error::from);
        let run = presented.and_then(|presented| verifier.run(gate, &presented, &bound));
        run.map(|run| run.root().clone()).map_err(|error| {
            // With no run, there is no ledger to tell.
            log(format!("refused {}: {error}", quoted(request.method())));
            match error {
                Error::Token(rejection) => format!("The request was refused: {rejection}."),
                _ => "The request was refused: this service cannot check it now.".into(),
            }
        })
    }

    /// What the sender of `request` may see. With no token, that is the most that a token can get.
    pub(super) fn view(&self, request: &Message) -> std::result::Result<View, String> {
        let view = match self {
            Callers::Tokens { gate, .. } if self.lacks_token(request) => {
                gate.policy().map(|policy| View::of_root(policy.map(|it| it.compiled().clone())))
            }
            _ => View::of(&self.of(request)?),
        };
        let view = view.inspect_err(|error| log(error));
        let view = view.or(Err("The request was refused: this service cannot check it now."))?;
        Ok(if self.observes() { View::All } else { view })
    }

    pub(super) fn lacks_token(&self, request: &Message) -> bool {
        self.takes_tokens() && request.meta(MCP_META_KEY).is_none()
    }

    pub(super) fn takes_tokens(&self) -> bool {
        matches!(self, Callers::Tokens { .. })
    }

    pub(super) fn observes(&self) -> bool {
        let (Callers::Agent { observes, .. } | Callers::Tokens { observes, .. }) = self;
        *observes
    }

    /// Seals the run, unless it has a name to be resumed by.
    pub(super) fn close(&self) -> Result {
        match self {
            Callers::Agent { unnamed_run: Some(run), .. } => Ok(run.close()?),
            _ => Ok(()),
        }
    }
}

fn verifier(args: &Args, audience: &str, gate: &Gate) -> Result<Verifier> {
    let mut verifier = Verifier::builder().audience(audience).store(gate.store().clone());
    for key in &args.pubkey {
        let key = VerifyingKey::parse_or_load(key);
        verifier = verifier.trust(key.map_err(|why| Failure::usage(format!("--pubkey: {why}")))?);
    }
    if !args.status_prefix.is_empty() {
        let client = crate::http::agent(Some(Duration::from_secs(5)));
        verifier = verifier.status_lists(&args.status_prefix, move |url| {
            let request = client.get(url).header("accept", "application/statuslist+jwt");
            let mut response = request.call().map_err(|error| error.to_string())?;
            match response.status() {
                status if !status.is_success() => Err(format!("HTTP {status}")),
                _ => response.body_mut().read_to_string().map_err(|error| error.to_string()),
            }
        });
    }
    Ok(verifier.build()?)
}

/// The node of `agent`, which holds what is left after every hand-off on the way to it.
fn descend(root: &Guard, agent: Option<&str>, observes: bool) -> Result<Guard> {
    let Some(agent) = agent.filter(|agent| *agent != root.agent_id()) else {
        return Ok(root.clone());
    };
    let path = root.look(|state, _, _| shortest_path(state.policy()?, agent))?;
    let path = path.or_else(|| observes.then(|| vec![agent.into()])).ok_or_else(|| {
        let (root, agent) = (quoted(root.agent_id()), quoted(agent));
        Failure::usage(format!(
            "--agent: in the policy, no `delegates` lead from {root} to {agent}"
        ))
    })?;
    let hand_off = |parent: Guard, child: &Text| parent.handoff(child, "", Some(HANDOFF_ID));
    Ok(path.iter().try_fold(root.clone(), hand_off)?)
}

/// The agents from below the root down to `goal`.
fn shortest_path(policy: &Policy, goal: &str) -> Option<Vec<Text>> {
    let mut paths = indexmap::IndexMap::from([(&policy.root, Vec::new())]);
    for at in 0.. {
        let (agent, path) = paths.get_index(at).map(|(agent, path)| (*agent, path.clone()))?;
        if agent == goal {
            return Some(path);
        }
        for child in policy.agents.get(agent).into_iter().flat_map(|agent| &agent.delegates) {
            paths.entry(child).or_insert_with(|| [&path[..], std::slice::from_ref(child)].concat());
        }
    }
    None
}
