//! Verifies a ledger of ours: the hash chain, then each entry decided again by the engine itself.

use std::collections::{BTreeMap, BTreeSet};

use subgrant_core::authority::{After, Ask, Rules};
use subgrant_core::digest::Digest;
use subgrant_core::entry::{Allow, Entry, Event, Fault, FlagKind};
use subgrant_core::reason::quoted;
use subgrant_core::state::{Charge, Replay, State};
use subgrant_core::{NodeId, Text};

use crate::adoptions::Adoptions;
use crate::binding::Binding;
use crate::debits::Debits;
use crate::signatures::Signatures;
use crate::verdict::counted;
use crate::{
    ApprovalStatus, Finding, Object, Observer, Reason, ReasonCode, Seen, Verdict, Verifier,
};

pub(crate) struct Audit<'a> {
    options: &'a Verifier,
    replay: Replay,
    pub(crate) state: Option<State>,
    signatures: Signatures<'a>,
    binding: Binding,
    debits: Debits,
    tally: Tally,
}

/// What the ledger asserts or admits, and cannot prove.
#[derive(Default)]
struct Tally {
    asserted: u64,
    masked: u64,
    messages: u64,
    /// The results that vouched for a value.
    results: u64,
    unlisted: u64,
    unenforced: u64,
    approvals: u64,
    minted: u64,
    adoptions: Adoptions,
    flags: BTreeMap<FlagKind, BTreeSet<Text>>,
}

impl<'a> Audit<'a> {
    pub(crate) fn new(options: &'a Verifier) -> Audit<'a> {
        let (replay, state, binding, debits, tally) = Default::default();
        Audit {
            options,
            replay,
            state,
            signatures: Signatures::new(options),
            binding,
            debits,
            tally,
        }
    }

    /// Checks the next entry. An error breaks the chain, so that nothing after it can be judged.
    #[inline]
    pub(crate) fn step(
        &mut self,
        line: &[u8],
        verdict: &mut Verdict,
        observer: Observer<'_>,
    ) -> Result<(), Fault> {
        let (decoded, hash) = self.replay.link(self.state.as_ref(), line)?;
        if self.state.is_none() {
            self.state = Some(State::from_first(&decoded, hash)?);
        } else {
            self.take_in(&decoded.entry, hash, verdict);
        }
        if let Some(state) = &self.state {
            self.signatures.passed(state);
            observer(verdict.entries, Seen::Ours { entry: &decoded.entry, line, state });
        }
        Ok(())
    }

    #[inline]
    fn take_in(&mut self, entry: &Entry, hash: Digest, verdict: &mut Verdict) {
        let Some(state) = &mut self.state else { return };
        let audited = match &entry.event {
            Event::Allow(allow) if is_redacted(state) => audit_redacted(state, entry, allow),
            _ => state.audit(entry),
        };
        let fits = audited.is_ok() || fits(state, &entry.event);
        let mut unenforced = |reasons: &[Reason]| {
            let Some(reason) = reasons.first() else { return Ok(()) };
            self.tally.unenforced += 1;
            let detail =
                || format!("it ran in observe mode, and would have been refused: {reason}");
            if self.options.allow_unenforced {
                Ok(())
            } else {
                Err(Fault::new("unenforced", detail()))
            }
        };
        let further = match &entry.event {
            _ if !fits => Ok(()),
            Event::Allow(allow) => {
                let result = unenforced(&allow.would_deny);
                self.binding.allow(allow);
                self.debits.allow(state, allow, entry.ts);
                self.tally.asserted += u64::from(allow.call.facts.has_findings());
                self.tally.masked += u64::from(allow.call.facts.masked);
                self.tally.unlisted += u64::from(allow.unlisted);
                verdict.actions_checked +=
                    u64::from(!allow.unlisted && allow.would_deny.is_empty());
                result
            }
            Event::Adopt(adopt) => {
                self.tally.adoptions.note(state.root(), adopt, state.entry_count());
                Ok(())
            }
            Event::Spawn(spawn) => unenforced(&spawn.would_deny),
            Event::Outcome(outcome) => {
                let vouches = outcome.findings.as_ref().is_some_and(|it| !it.vouched.is_empty());
                self.tally.results += u64::from(vouches);
                self.debits.outcome(state, outcome);
                self.binding.outcome(outcome)
            }
            Event::Answer(answer) => {
                match &answer.signature {
                    // Its signature covered a note that is gone, and so was not checked.
                    Some(_) if is_redacted(state) && !answer.approved => {}
                    Some(signed) => verdict.note_signed(state.entry_count(), answer, signed),
                    None => self.tally.approvals += u64::from(answer.approved),
                }
                self.options.check_approver(answer)
            }
            Event::Checkpoint(signed) | Event::Seal(signed) => {
                self.signatures.check(state, entry, signed)
            }
            other => {
                verdict.denials +=
                    u64::from(matches!(other, Event::Deny(_) | Event::SpawnDenied(_)));
                self.tally.note(other);
                Ok(())
            }
        };
        if let Err(fault) = audited.and(further) {
            let node = actor(&entry.event).map(|node| node.name(state.id()));
            verdict.fail(Finding::from(fault).at(state.entry_count()).on(node));
        }
        match fits {
            true => state.apply(entry, hash),
            false => state.apply(&Entry { ts: entry.ts, event: Event::Repair(0) }, hash),
        }
    }

    /// Completes the verdict. `whole` says whether the chain was read to its end.
    pub(crate) fn conclude(
        self,
        whole: bool,
        bundle: Option<&Object>,
        verdict: &mut Verdict,
    ) -> std::io::Result<Option<State>> {
        let Some(state) = self.state else { return Ok(None) };
        verdict.format = Some(state.format().as_str());
        verdict.chain_id = Some(state.id().into());
        verdict.head = Some(state.head().to_string());
        verdict.nodes = state.nodes().len() as u64;
        if whole {
            self.signatures.conclude(&state, bundle, verdict);
        }
        if is_redacted(&state) {
            if whole && verdict.source_head.is_none() && verdict.failures.is_empty() {
                let detail = "it lacks its salt, and is not a bundle that says it was redacted";
                verdict.fail(Finding::new("invalid_root", detail).at(0));
            }
            let detail = "tasks and values were redacted: argument rules, ceilings on text and \
                          the binding of approvals to arguments were not checked";
            verdict.gap("redacted", detail);
        }
        if state.root().origin.is_some() {
            verdict.gap(
                "token_received",
                "the root's authority came in a token, which is not checked here",
            );
        }
        self.tally.adoptions.report(state.root(), self.tally.unenforced, verdict);
        let calls = |count| counted(count, "call", "calls");
        if let Some((count, first)) = self.binding.awaited() {
            let detail = format!(
                "the promised outcome is missing for {}, first entry {first}",
                calls(count)
            );
            verdict.gap("outcome_missing", detail);
        }
        let unseen = self.binding.unobserved + self.binding.unfinished;
        if unseen > 0 {
            verdict.gap("unobserved", format!("the end of {} was not observed", calls(unseen)));
        }
        self.debits.conclude(&state, self.options.quota_windows.as_deref(), verdict)?;
        self.tally.report(verdict);
        Ok(Some(state))
    }
}

impl Tally {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Mint(_) => self.minted += 1,
            // A redacted one says nothing.
            Event::Told(told) => self.messages += u64::from(!told.text.is_empty()),
            Event::Flag(flag) => {
                self.flags.entry(flag.kind).or_default().extend(flag.names.clone())
            }
            _ => {}
        }
    }

    fn report(self, verdict: &mut Verdict) {
        let calls = |count| counted(count, "call", "calls");
        let names =
            |names: &BTreeSet<Text>| names.iter().map(|n| quoted(n)).collect::<Vec<_>>().join(", ");
        if self.asserted > 0 {
            let facts = "a resolved path, a computed context or a custom ceiling's verdict";
            let detail = format!("for {}, {facts} is asserted, not proved", calls(self.asserted));
            verdict.gap("asserted", detail);
        }
        if self.masked > 0 {
            let claim = "that a masked value passed its rule is asserted, not proved";
            verdict.gap("masked", format!("for {}, {claim}", calls(self.masked)));
        }
        let said = format!("the user said in {}", counted(self.messages, "message", "messages"));
        let held = format!("{} held", counted(self.results, "result", "results"));
        let given = match (self.messages, self.results) {
            (0, 0) => None,
            (_, 0) => Some(said),
            (0, _) => Some(held),
            _ => Some(format!("{said}, and what {held},")),
        };
        if let Some(given) = given {
            let detail = format!("what {given} is asserted by the host, not proved");
            verdict.gap("origin_asserted", detail);
        }
        if self.approvals > 0 {
            let approvals = counted(self.approvals, "approval", "approvals");
            verdict
                .gap("approver_asserted", format!("who gave {approvals} is asserted, not proved"));
        }
        if self.minted > 0 {
            let tokens = counted(self.minted, "token", "tokens");
            verdict.gap(
                "token_sent",
                format!("what was done with {tokens} is in the receiver's ledger"),
            );
        }
        if self.unlisted > 0 {
            verdict.gap("unlisted", format!("{} ran without being judged", calls(self.unlisted)));
        }
        for (kind, flagged) in &self.flags {
            let what = match kind {
                FlagKind::Unguarded => "these ran with no guard",
                FlagKind::SilentChild => "these were handed work and never reported in",
                FlagKind::Rewritten => {
                    "a call of these was changed after it was judged, and was judged again once it had run"
                }
                FlagKind::AmbiguousParent => "it is uncertain which agent started these",
                FlagKind::ToolChanged => "these tools were no longer as they were pinned",
                FlagKind::ToolAdded => "a server added these tools after its others were pinned",
                FlagKind::GuardChanged => "these files changed while the agent worked",
            };
            verdict.gap(kind.as_str(), format!("{what}: {}", names(flagged)));
        }
    }
}

/// The node that an event is about.
pub(crate) fn actor(event: &Event) -> Option<NodeId> {
    match event {
        Event::Root(_) | Event::Adopt(_) => Some(NodeId::ROOT),
        Event::Spawn(spawn) => Some(spawn.node),
        Event::SpawnDenied(denied) => Some(denied.parent),
        Event::Allow(allow) => Some(allow.id.node()),
        Event::Deny(deny) => Some(deny.id.node()),
        Event::Pause(id) | Event::Resume(id) => Some(id.node()),
        Event::Outcome(outcome) => Some(outcome.id.node()),
        Event::Kill(kill) => Some(kill.target),
        Event::Done(done) => Some(done.node),
        Event::Flag(flag) => Some(flag.node),
        Event::Mint(mint) => Some(mint.node),
        Event::Present(present) => Some(present.node),
        Event::Answer(_)
        | Event::Told(_)
        | Event::Team(_)
        | Event::Repair(_)
        | Event::Close(_)
        | Event::Checkpoint(_)
        | Event::Seal(_) => None,
    }
}

/// Whether an event that failed its audit can still be applied, so that what follows is judged too.
fn fits(state: &State, event: &Event) -> bool {
    let exists = |node| state.node(node).is_some();
    match event {
        Event::Spawn(spawn) => exists(spawn.parent) && spawn.node.index() == state.nodes().len(),
        Event::Allow(allow) => exists(allow.id.node()) && allow.id.seq() == state.entry_count(),
        Event::Kill(_) | Event::Done(_) => true,
        _ => false,
    }
}

fn is_redacted(state: &State) -> bool {
    state.root().salt.is_none()
}

/// Decides an allow again as far as that can be done without its arguments.
fn audit_redacted(state: &State, entry: &Entry, allow: &Allow) -> Result<(), Fault> {
    let node =
        state.node(allow.id.node()).filter(|_| !allow.unlisted && allow.would_deny.is_empty());
    let Some(node) = node else { return state.audit(entry) };
    let unjudged = Event::Allow(Allow { unlisted: true, debits: Vec::new(), ..allow.clone() });
    state.audit(&Entry { ts: entry.ts, event: unjudged })?;
    state.audit_debits(allow, entry.ts)?;

    let reads_values = |reason: &Reason| {
        matches!(reason.code, ReasonCode::ArgumentNotAllowed | ReasonCode::Unmetered)
            && reason.constraint.as_deref() != Some(After::DENIED)
    };
    let always_asks = |rules: &Rules| {
        let mut applying = rules.after.iter().filter(|item| item.applies(state.marks()));
        rules.ask == Ask::Always || applying.any(|item| item.rules.ask == Ask::Always)
    };
    let mut reasons =
        state.judge_in(state.format(), node, &allow.call, Charge::Due, entry.ts).into_iter();
    let is_approved = match &allow.approval {
        None => !node.authority.blocks_on(&allow.call.scope).any(|block| always_asks(&block.rules)),
        Some(id) => state.approval(id).is_some_and(|held| {
            held.status(entry.ts) == ApprovalStatus::Approved
                && state.is_for(held, node.id)
                && held.scope == allow.call.scope
        }),
    };
    let refusal = reasons.find(|reason| !reads_values(reason)).map(|reason| reason.to_string());
    match refusal.or((!is_approved).then(|| "nobody approved it".into())) {
        None => Ok(()),
        Some(why) => {
            let detail =
                format!("{} was allowed a call that must be denied: {why}", quoted(&node.agent));
            Err(Fault::new("containment", detail))
        }
    }
}
