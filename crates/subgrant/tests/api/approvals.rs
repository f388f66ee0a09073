//! Held calls: one approval buys one run of one call by one agent.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier};
use std::time::{Duration, SystemTime};

use serde_json::json;
use subgrant::{
    Answer, ApprovalStatus, Disposition, Gate, GateBuilder, Guard, Mode, Permit, Policy,
    ReasonCode, Run, Store, ToolCall, Value,
};
use tempfile::TempDir;

const POLICY: &str = "
version: 1
root: helper
limits: {approval_ttl: 60, strikes: 2}
tools:
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
  credit: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  helper:
    scopes: {pay.refund: {ask_unless: {amount: {max: 500}}}}
    delegates: [helper, finance]
    budgets: {spend: 2000}
  finance: {scopes: [pay.refund]}
";

/// A store and a clock. Each `run` opens the ledger afresh, as a new process would.
struct Desk {
    folder: TempDir,
    seconds: Arc<AtomicU64>,
}

impl Desk {
    fn new() -> Desk {
        Desk { folder: tempfile::tempdir().unwrap(), seconds: Arc::default() }
    }

    fn gate(&self) -> GateBuilder {
        let seconds = self.seconds.clone();
        let clock =
            move || SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.load(Ordering::SeqCst));
        Gate::builder()
            .policy(Policy::parse(POLICY).unwrap())
            .store(Store::folder(&self.folder))
            .clock(clock)
    }

    fn run(&self) -> Run {
        self.gate().build().unwrap().run(Some("r"), None).unwrap()
    }

    fn finance(&self) -> Guard {
        self.run().root().handoff("finance", "", Some("h1")).unwrap()
    }

    fn wait(&self, seconds: u64) {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
    }

    fn approved(&self, agent: &Guard) -> String {
        let id = held(&refund(agent, 900));
        self.run().approve(&id, "ana").unwrap();
        id
    }
}

fn refund(agent: &Guard, amount: i32) -> Permit {
    agent.admit(ToolCall::new("refund", json!({"amount": amount})).id("call-1"))
}

#[track_caller]
fn held(permit: &Permit) -> String {
    assert!(!permit.is_allowed());
    assert_eq!(permit.decision().disposition(), Some(Disposition::HeldPendingGrant));
    permit.decision().approval_id().unwrap().into()
}

fn code(permit: &Permit) -> Option<ReasonCode> {
    permit.decision().code().cloned()
}

#[test]
fn an_approved_call_runs_once_and_an_identical_one_is_held_again() {
    let desk = Desk::new();
    let id = desk.approved(&desk.finance());
    let retried = ToolCall::new("refund", json!({"amount": 900.0})).id("another-id");
    assert!(desk.finance().admit(retried.clone()).is_allowed());
    assert_ne!(held(&desk.finance().admit(retried)), id);
    assert_eq!(desk.run().approval(&id).unwrap().unwrap().status, ApprovalStatus::Used);
    assert_eq!(desk.run().root().remaining("spend").unwrap(), Some(1100.0));
}

#[test]
fn a_hold_costs_no_budget_and_no_strike_and_is_listed_once() {
    let desk = Desk::new();
    let ids: Vec<String> = (0..5).map(|_| held(&refund(&desk.finance(), 900))).collect();
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(desk.run().approvals().unwrap().len(), 1);
    assert_eq!(desk.run().root().remaining("spend").unwrap(), Some(2000.0));
    assert!(refund(&desk.finance(), 500).is_allowed());
}

#[test]
fn an_approval_fits_no_other_amount_tool_or_agent() {
    let desk = Desk::new();
    let id = desk.approved(&desk.finance());
    let twin = desk.run().root().handoff("finance", "", Some("h2")).unwrap();
    for other in [
        refund(&desk.finance(), 901),
        desk.finance().admit(ToolCall::new("refund", json!({"amount": 900, "to": "x"}))),
        desk.finance().admit(ToolCall::new("credit", json!({"amount": 900}))),
        refund(&twin, 900),
        refund(desk.run().root(), 900),
    ] {
        assert_ne!(held(&other), id);
    }
    assert!(refund(&desk.finance(), 900).is_allowed());
}

#[test]
fn an_approved_call_is_checked_again() {
    let after = |between: &dyn Fn(&Desk, &str)| {
        let desk = Desk::new();
        let finance = desk.finance();
        between(&desk, &desk.approved(&finance));
        code(&refund(&finance, 900))
    };
    assert_eq!(after(&|desk, _| desk.wait(60)), None);
    assert_eq!(after(&|desk, _| desk.wait(61)), Some(ReasonCode::ApprovalExpired));
    assert_eq!(
        after(&|desk, _| _ = desk.run().revoke(None, "bo").unwrap()),
        Some(ReasonCode::Revoked)
    );
    assert_eq!(
        after(&|desk, id| desk.run().reject(id, "bo").unwrap()),
        Some(ReasonCode::ApprovalRejected)
    );
    assert_eq!(after(&|desk, _| desk.run().close().unwrap()), Some(ReasonCode::RunClosed));
    let spend = |desk: &Desk, _: &str| {
        (1..4).for_each(|n| assert!(refund(&desk.finance(), 400 + n).is_allowed()))
    };
    assert_eq!(after(&spend), Some(ReasonCode::BudgetExhausted));
}

#[test]
fn of_two_agents_with_one_name_only_the_inner_one_is_approved() {
    let desk = Desk::new();
    let inner = || desk.run().root().handoff("helper", "", Some("h1")).unwrap();
    let outer_id = held(&refund(desk.run().root(), 900));
    let id = desk.approved(&inner());
    assert_eq!(desk.run().approval(&id).unwrap().unwrap().chain, ["helper", "helper"]);
    assert_eq!(held(&refund(desk.run().root(), 900)), outer_id);
    assert_eq!([(); 2].map(|()| refund(&inner(), 900).is_allowed()), [true, false]);
}

#[test]
fn a_call_that_nobody_answers_is_listed_with_its_chain_and_denied_after_the_deadline() {
    let desk = Desk::new();
    let inner = desk.run().root().handoff("helper", "", None).unwrap();
    let finance = inner.handoff("finance", "", None).unwrap();
    let id = held(&refund(&finance, 900));
    let waiting = desk.run().approvals().unwrap().remove(0);
    assert_eq!(waiting.chain, ["helper", "helper", "finance"]);
    assert_eq!(waiting.args.get("amount"), Some(&900.into()));

    desk.wait(61);
    assert!(desk.run().approvals().unwrap().is_empty());
    assert!(desk.run().approve(&id, "ana").unwrap_err().to_string().contains("expired"));
    assert_eq!(code(&refund(&finance, 900)), Some(ReasonCode::ApprovalExpired));
}

#[test]
fn a_rejection_stands_until_the_deadline_and_then_a_person_may_be_asked_again() {
    let desk = Desk::new();
    desk.run().reject(&held(&refund(&desk.finance(), 900)), "ana").unwrap();
    desk.wait(60);
    assert_eq!(code(&refund(&desk.finance(), 900)), Some(ReasonCode::ApprovalRejected));
    desk.wait(1);
    assert_eq!(code(&refund(&desk.finance(), 900)), Some(ReasonCode::ApprovalRequired));
}

#[test]
fn racing_handles_get_one_allow() {
    let desk = Desk::new();
    desk.approved(&desk.finance());
    let start = Barrier::new(8);
    let race = || {
        let finance = desk.finance();
        start.wait();
        refund(&finance, 900).is_allowed()
    };
    let allowed = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap())
    });
    assert_eq!(allowed.iter().filter(|allowed| **allowed).count(), 1);
}

#[test]
fn on_ask_answers_in_process_or_leaves_the_call_held() {
    let desk = Desk::new();
    let gate =
        desk.gate().on_ask(|held| match held.args.get("amount")?.as_number()?.get() as i32 {
            900 => Some(Answer::Approve("ana".into())),
            901 => Some(Answer::Reject("bo".into())),
            _ => None,
        });
    let run = gate.build().unwrap().run(None, None).unwrap();
    let codes = [900, 901, 902].map(|amount| code(&refund(run.root(), amount)));
    assert_eq!(
        codes,
        [None, Some(ReasonCode::ApprovalRejected), Some(ReasonCode::ApprovalRequired)]
    );
    let answers = run.approval_history().unwrap().into_iter().filter_map(|held| held.answered);
    assert_eq!(answers.map(|(by, _)| by).collect::<Vec<_>>(), ["ana", "bo"]);
}

#[test]
fn what_an_approver_could_not_be_shown_is_denied_and_not_held() {
    let args = subgrant::Object::from([("amount", 900.into()), ("to", Value::Opaque)]);
    let permit = Desk::new().finance().admit(ToolCall::new("refund", args));
    assert_eq!(
        (code(&permit), permit.decision().approval_id()),
        (Some(ReasonCode::NoAuthority), None)
    );
}

#[test]
fn an_observed_run_holds_nothing_and_stops_only_a_revoked_agent() {
    let desk = Desk::new();
    let run = desk.gate().mode(Mode::Observe).build().unwrap().run(None, None).unwrap();
    assert!(refund(run.root(), 900).is_allowed() && refund(run.root(), 9000).is_allowed());
    assert!(run.approvals().unwrap().is_empty());
    assert_eq!(run.root().ledger_text().unwrap().matches("\"would_deny\"").count(), 2);
    run.revoke(None, "ana").unwrap();
    assert_eq!(code(&refund(run.root(), 1)), Some(ReasonCode::Revoked));
}
