//! The run that a chain opens at its receiver.
//!
//! A run belongs to the chain's first token, which only a trusted issuer can make anew. Each later
//! token is a node of the run, so narrowing refills no budget and escapes no revocation.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use subgrant_core::authority::Authority;
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Event, Origin, Present, Presented, Root};
use subgrant_core::policy::Policy;
use subgrant_core::reason::quoted;
use subgrant_core::state::{Node, Phase, State};
use subgrant_core::time::Timestamp;
use subgrant_core::{Format, Text};

use super::RejectionCode::{Expired, HolderBindingFailed, Malformed, Revoked, TaskMismatch};
use super::chain::{Token, empty};
use super::hops::Hop;
use super::jws::text;
use super::proof::Proof;
use super::verifier::{Checked, agent_of};
use super::{Rejection, instant, marks};
use crate::ledger::Ledger;
use crate::platform::PerProcess;
use crate::store::Location;
use crate::{Error, Gate, Guard, Run};

/// How many ledgers that can be opened again are kept open.
const MAX_OPEN: usize = 64;

/// The id of the run that a chain's calls are charged to.
pub(super) fn run_id(checked: &Checked, audience: Option<&str>) -> Result<Text, Rejection> {
    // With the root's key, or one trusted issuer could sign another's claims and spend its run.
    let root = checked.signers.first().ok_or_else(empty)?.thumbprint();
    let parts = [&*root, &checked.at(0)?.0.hash, audience.unwrap_or_default()];
    Ok(format!("token-{:.32}", Digest::of(&parts.map(str::as_bytes))).into())
}

impl Checked {
    fn at(&self, place: usize) -> Result<(&Token, &Hop), Rejection> {
        self.chain.read()?.get(place).zip(self.hops.get(place)).ok_or_else(empty)
    }

    fn origin(&self, place: usize) -> Result<Arc<Origin>, Rejection> {
        let (token, hop) = self.at(place)?;
        let kept = if self.is_bound()? { self.chain.tokens().get(place) } else { None };
        Ok(Arc::new(Origin {
            agent: agent_of(token).into(),
            expires: instant(hop.expires),
            issuer: text(&token.claims, "iss").unwrap_or_default().into(),
            jti: text(&token.claims, "jti").unwrap_or_default().into(),
            marks: marks::read(&token.claims)
                .ok_or_else(|| Malformed.at(place, "has unreadable marks"))?,
            max_depth: hop.max_tokens.saturating_sub(place + 1) as u64,
            token: kept.map(Text::new),
            token_hash: token.hash.as_str().into(),
        }))
    }
}

/// Finds or makes the node of the chain's last token, and uses up the proof.
pub(super) fn receive(
    gate: &Gate,
    checked: &Checked,
    run: &Text,
    proof: Option<Proof>,
    now: Timestamp,
) -> Result<Run, Error> {
    let ledger = match gate.received.find(run) {
        Some(ledger) => ledger,
        None => gate.received.keep(open(gate, checked, run)?, now),
    };
    let guard = ledger.transact_on(proof.as_ref(), |transaction, proof| {
        let (now, mut above) = (transaction.now(), checked.at(0)?.0);
        for place in 1..checked.hops.len() {
            let (state, (token, hop)) = (transaction.state()?, checked.at(place)?);
            if state.token_node(&token.hash).is_none() {
                let (parent, mut origin) = (live(state, above, now)?, checked.origin(place)?);
                // No rule of this format reads a mark. The token keeps its own for the next service.
                if state.format() == Format::One {
                    Arc::make_mut(&mut origin).marks.clear();
                }
                let requested = within(state.policy(), &hop.authority);
                if let Some(why) = requested.too_new_for(state.format()) {
                    return Err(Malformed.at(place, format!("cannot be recorded: {why}")).into());
                }
                let spawn = state.decide_hop(parent, requested, origin);
                let banned = || Revoked.at(place, "names an agent that this service has banned");
                transaction.append(Event::Spawn(spawn.ok_or_else(banned)?))?;
            }
            above = token;
        }
        let state = transaction.state()?;
        let guard = Guard::root_of(ledger.clone()).beside(live(state, above, now)?);
        if let Some(Proof { id, expires }) = proof {
            let present = Present { node: guard.node, with: Presented::Proof(*id, *expires) };
            if state.remembers(&present, now) {
                let why = "the proof of possession was already used";
                return Err(HolderBindingFailed.because(why).into());
            }
            transaction.append(Event::Present(present))?;
        }
        Ok::<_, Error>(guard)
    })?;
    Ok(Run::under(guard))
}

/// Records that the request of `guard`'s token began the service's task `id`.
#[doc(hidden)]
pub fn bind_task(guard: &Guard, id: &str) -> Result<(), Error> {
    let present = Present { node: guard.node, with: Presented::Task(id.into()) };
    guard.act(|transaction| {
        let (state, now) = (transaction.state()?, transaction.now());
        let node = guard.node_in(state)?;
        // A token that is no longer live can resume nothing anyway.
        if node.origin.is_some() && node.is_live(now) && !state.remembers(&present, now) {
            transaction.append(Event::Present(present))?;
        }
        Ok(())
    })
}

/// Refuses to resume the task `id` under any token but the one that began it, or an update of
/// that token's marks.
#[doc(hidden)]
pub fn check_task(guard: &Guard, id: &str) -> Result<(), Error> {
    let may_resume = guard.look(|state, node, now| {
        let began = |node: &Node| {
            state.remembers(&Present { node: node.id, with: Presented::Task(id.into()) }, now)
        };
        began(node) || updated_by(state, node).is_some_and(began)
    })?;
    if may_resume {
        return Ok(());
    }
    Err(TaskMismatch.because(format!("this chain did not begin the task {}", quoted(id))).into())
}

/// The node of the token whose marks `node`'s token updates, if it is such a token.
fn updated_by<'a>(state: &'a State, node: &Node) -> Option<&'a Node> {
    let parent = state.node(node.parent?)?;
    let (own, above) = (node.origin.as_ref()?, parent.origin.as_ref()?);
    (own.jti == marks::update_id(&above.jti)).then_some(parent)
}

fn open(gate: &Gate, checked: &Checked, run: &Text) -> Result<Arc<Ledger>, Error> {
    let (token, hop) = checked.at(0)?;
    let root = || -> Result<Root, Error> {
        let mut root = gate.new_root(text(&token.claims, "sub"))?;
        if root.policy.is_none() {
            root.agent = agent_of(token).into();
        }
        root.authority = within(root.policy.as_deref(), &hop.authority);
        Ok(Root { origin: Some(checked.origin(0)?), ..root })
    };
    let ledger = gate.open_received(run, root())?;
    match &ledger.root.origin {
        Some(origin) if origin.token_hash == token.hash => Ok(ledger),
        _ => Err(Error::Invalid(format!("the run {} is not this token's", quoted(run)))),
    }
}

/// What a token's holder gets of a service whose policy this is.
fn within(policy: Option<&Policy>, token: &Authority) -> Authority {
    let Some(policy) = policy else { return token.clone() };
    let root = policy.agents.get(&policy.root);
    root.map(|root| root.request.conjoined(token)).unwrap_or_default()
}

fn live<'a>(state: &'a State, token: &Token, now: Timestamp) -> Result<&'a Node, Rejection> {
    match state.token_node(&token.hash).filter(|_| state.phase() == Phase::Open) {
        Some(node) if node.is_live(now) => Ok(node),
        Some(node) if !node.revoked && !node.done => {
            Err(Expired.because("the time that this service gives the token has run out"))
        }
        _ => Err(Revoked.because("this service has revoked the token, or ended its run")),
    }
}

/// The received runs that a gate has open. One in memory has no other home until its token ends.
pub(crate) struct Received(PerProcess<Open>);

#[derive(Default)]
struct Open {
    ledgers: HashMap<Text, Arc<Ledger>>,
    prune_at: usize,
}

impl Default for Received {
    fn default() -> Received {
        Received(PerProcess::new(None))
    }
}

impl Received {
    fn find(&self, run: &str) -> Option<Arc<Ledger>> {
        self.with(|open| open.ledgers.get(run).cloned())
    }

    /// The ledger to use, which is another thread's if that came first.
    fn keep(&self, ledger: Arc<Ledger>, now: Timestamp) -> Arc<Ledger> {
        self.with(|Open { ledgers, prune_at }| {
            if !matches!(ledger.location, Location::Memory) {
                let excess = (ledgers.len() + 1).saturating_sub(MAX_OPEN);
                ledgers.extract_if(|_, _| true).take(excess).for_each(drop);
            } else if ledgers.len() >= *prune_at {
                ledgers
                    .retain(|_, kept| kept.root.origin.as_ref().is_some_and(|o| o.expires >= now));
                *prune_at = ledgers.len() * 2;
            }
            ledgers.entry(ledger.id.clone()).or_insert(ledger).clone()
        })
    }

    fn with<R>(&self, work: impl FnOnce(&mut Open) -> R) -> R {
        work(self.0.get().lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
    }
}
