//! Corners of a live run: re-entries, approvals, odd values and files as people leave them.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use subgrant::evidence::Verifier;
use subgrant::{
    Authority, BodyState, Call, Gate, GateBuilder, Guard, Object, Outcome, Policy, ReasonCode,
    Store, ToolCall, Value,
};

const DESK: &str = "
version: 1
root: lead
tools:
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
  close_account: {scope: crm.close, context: {account: {arg: id}}}
agents:
  lead:
    scopes: [crm.close]
    hands_down: [pay.refund]
    delegates: [finance, clerk]
    ceilings: {account: {not_one_of: [666]}}
    budgets: {spend: 5000}
  finance:
    scopes: {pay.refund: {ask_unless: {amount: {max: 500}}}}
  clerk:
    scopes: [crm.close]
    ceilings: {account: {not_one_of: [house, '777']}}
";

fn gate(policy: &str) -> GateBuilder {
    Gate::builder().policy(Policy::parse(policy).unwrap()).store(Store::memory())
}

fn desk(agent: &str) -> Guard {
    let run = gate(DESK).build().unwrap().run(None, None).unwrap();
    if agent == "lead" { run.root().clone() } else { run.root().handoff(agent, "", None).unwrap() }
}

fn verifies(guard: &Guard) -> bool {
    Verifier::new().verify(guard.ledger_text().unwrap().as_bytes()).unwrap().ok
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(Value::from(1), |inner, _| vec![inner].into())
}

#[test]
fn a_forbidden_value_stays_forbidden_however_an_argument_spells_it() {
    let closes = |agent: &str, id| {
        desk(agent).admit(ToolCall::new("close_account", json!({"id": id}))).is_allowed()
    };
    for id in [json!(666), json!("666"), json!("0666"), json!(" 666"), json!("6.66e2"), json!(true)]
    {
        assert!(!closes("lead", id.clone()), "{id}");
        assert!(!closes("clerk", id.clone()), "a child's own list lifted its parent's: {id}");
    }
    assert!(!closes("clerk", json!(777)) && !closes("clerk", json!("house")));
    for id in [json!(12), json!("12"), json!("acme")] {
        assert!(closes("lead", id.clone()) && closes("clerk", id));
    }
}

#[test]
fn a_call_that_re_enters_with_another_charge_or_a_need_to_ask_is_a_new_call() {
    let finance = desk("finance");
    let refund = |default: u32| {
        let call = ToolCall::new("refund", json!({})).id("c1");
        finance.admit(call.defaults(Object::from([("amount", default)])))
    };
    assert!(refund(10).is_allowed() && refund(10).is_allowed());
    assert_eq!(finance.remaining("spend").unwrap(), Some(4990.0));
    assert!(refund(400).is_allowed());
    assert_eq!(finance.remaining("spend").unwrap(), Some(4590.0));
    assert!(verifies(&finance));

    let unbudgeted = gate(&DESK.replace("budgets: {spend: 5000}", "")).build().unwrap();
    let finance = unbudgeted.run(None, None).unwrap().root().handoff("finance", "", None).unwrap();
    let refund = |default: u32| {
        let call = ToolCall::new("refund", json!({})).id("c1");
        finance.admit(call.defaults(Object::from([("amount", default)])))
    };
    assert!(refund(10).is_allowed());
    assert_eq!(refund(900).decision().code(), Some(&ReasonCode::ApprovalRequired));
}

#[test]
fn an_approval_does_not_cover_more_than_the_approver_was_shown() {
    let policy = "
version: 1
root: buyer
tools: {book: {scope: travel.book, context: {spend: {computed: true}}}}
agents: {buyer: {scopes: {travel.book: {ask: true}}, budgets: {spend: 5000}}}";
    let price = Arc::new(AtomicU32::new(600));
    let quote = price.clone();
    let gate = gate(policy)
        .context_fn("book", move |_| Ok(Object::from([("spend", quote.load(Ordering::Relaxed))])));
    let run = gate.build().unwrap().run(None, None).unwrap();
    let book = || run.root().admit(ToolCall::new("book", json!({"flight": "LH400"})));

    run.approve(&book().approval().unwrap().id, "ana").unwrap();
    price.store(4000, Ordering::Relaxed);
    let dearer = book().approval().unwrap();
    assert_eq!(dearer.context.get("spend"), Some(&4000.into()));

    run.approve(&dearer.id, "ana").unwrap();
    price.store(3900, Ordering::Relaxed);
    assert!(book().is_allowed() && !book().is_allowed());
    assert!(verifies(run.root()));
}

#[test]
fn an_agent_that_the_policy_names_keeps_its_rules_whatever_is_asked_for_it() {
    let everything = Authority::builder().scopes(["pay.*", "crm.*"]).build().unwrap();
    let finance = desk("lead").delegate("finance", &everything, "").unwrap();
    let refund = |amount| finance.admit(ToolCall::new("refund", json!({"amount": amount})));
    assert!(refund(100).is_allowed());
    assert_eq!(refund(900).decision().code(), Some(&ReasonCode::ApprovalRequired));
    assert!(!finance.check("crm.close").is_allowed());
    assert!(verifies(&finance));
}

#[test]
fn no_way_of_joining_a_run_lets_a_path_reach_the_store_or_the_policy() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let policy = "
version: 1
root: coder
tools: {write: fs.write}
agents: {coder: {scopes: {fs.write: {args: {path: {under: [.]}}}}}}";
    let run = |file: &str| {
        std::fs::write(at(file), policy).unwrap();
        let gate = Gate::builder().policy_file(at(file)).store(Store::folder(at("store")));
        gate.build().unwrap().run(Some("job"), None).unwrap()
    };
    let writes = |guard: &Guard, name: &str| {
        guard.admit(ToolCall::new("write", json!({"path": at(name)}))).is_allowed()
    };
    let opened = Guard::open(run("first.yaml").path().unwrap()).unwrap();
    assert!(writes(&opened, "notes.md"));
    for own in ["store/signing.key", "store/runs/other.jsonl", "first.yaml"] {
        assert!(!writes(&opened, own), "{own}");
    }
    assert!(!writes(run("moved.yaml").root(), "moved.yaml"));
}

#[test]
fn blank_space_at_the_end_of_a_ledger_does_not_stop_its_writers() {
    for blank in ["  ", "\r", "\n\t"] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.jsonl");
        let authority = Authority::builder().scopes(["crm.read"]).build().unwrap();
        let first = Guard::issue("root", &authority).audit_path(&path).start().unwrap();
        let mut file = std::fs::OpenOptions::new().append(true).open(&path).unwrap();
        file.write_all(blank.as_bytes()).unwrap();
        let second = Guard::open(&path).unwrap();
        for guard in [&first, &second, &first, &second] {
            let decision = guard.check("crm.read");
            assert!(decision.is_allowed(), "{blank:?}: {decision}");
        }
        assert!(Verifier::new().verify_file(&path).unwrap().ok);
    }
}

#[test]
fn nothing_is_written_that_cannot_be_read_back() {
    let root = desk("lead");
    let id = root.check("crm.close").call_id().unwrap();
    let digest = Value::from("0".repeat(64));
    let members =
        [("type", "t".into()), ("ref", "r".into()), ("digest", digest), ("x", nested(200))];
    let outcome = Outcome::new(BodyState::Returned, Default::default()).receipt(members.into());
    assert!(root.record_outcome(id, outcome).is_err());
    assert!(verifies(&root));
}

#[test]
fn nobody_is_asked_to_approve_a_call_that_could_never_be_recorded() {
    let rules = json!({"ask_unless": {"amount": {"max": 5}}});
    let authority = Authority::builder().scope_with("pay.refund", rules).build().unwrap();
    let root = Guard::issue("root", &authority).start().unwrap();
    let decision = root.check(Call::new("pay.refund").arg("amount", nested(200)));
    assert_eq!(decision.code(), Some(&ReasonCode::NoAuthority));
    assert!(verifies(&root));
}

#[test]
fn a_call_too_large_to_record_is_denied_on_the_record() {
    let root = desk("lead");
    let padding = "x".repeat(17 << 20);
    for scope in ["crm.close", "iam.admin"] {
        let decision = root.check(Call::new(scope).context("note", padding.as_str()));
        assert_eq!(decision.code(), Some(&ReasonCode::NoAuthority));
        assert!(decision.call_id().is_some());
    }
    assert!(root.ledger_text().unwrap().contains("iam.admin") && verifies(&root));
}

#[test]
fn a_long_framework_id_is_a_call_id_like_any_other() {
    // Some gateways pack a model's signed reasoning into the id.
    let (finance, long) = (desk("finance"), "s".repeat(8000));
    for id in [format!("{long}1"), format!("{long}1"), format!("{long}2")] {
        assert!(finance.admit(ToolCall::new("refund", json!({"amount": 10})).id(&id)).is_allowed());
    }
    assert_eq!(finance.remaining("spend").unwrap(), Some(4980.0));
    assert!(verifies(&finance));
}

#[test]
fn the_largest_number_stands_for_no_limit() {
    let issue = Guard::issue("root", &Authority::builder().build().unwrap());
    let root = issue.max_depth(u64::MAX).max_fanout(u64::MAX).max_agents(u64::MAX).start().unwrap();
    assert!(root.delegate("child", root.authority(), "").is_ok() && verifies(&root));
}

#[test]
fn a_refused_transfer_back_is_on_the_record() {
    let finance = desk("finance");
    finance.revoke().unwrap();
    assert!(finance.transfer("lead", "", None).is_err());
    assert!(finance.ledger_text().unwrap().contains("spawn_denied") && verifies(&finance));
}
