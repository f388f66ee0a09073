//! What a caller says of a call, and what the ledger keeps of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value as Json, json};
use subgrant::evidence::Verifier;
use subgrant::{
    Authority, BodyState, Call, Capture, CustomCeiling, Disposition, Gate, Guard, Mode, Object,
    Outcome, Policy, Reason, ReasonCode, Store, ToolCall,
};

fn root() -> Guard {
    let authority = Authority::builder().scopes(["crm.*"]).build().unwrap();
    Guard::issue("root", &authority).start().unwrap()
}

fn observer(policy: Option<&str>) -> Guard {
    let mut gate = Gate::builder().store(Store::memory()).mode(Mode::Observe);
    if let Some(policy) = policy {
        gate = gate.policy(Policy::parse(policy).unwrap());
    }
    gate.build().unwrap().run(None, None).unwrap().root().clone()
}

fn last_entry(guard: &Guard) -> Json {
    serde_json::from_str(guard.ledger_text().unwrap().lines().last().unwrap()).unwrap()
}

#[test]
fn a_capture_and_a_disposition_are_recorded() {
    let root = root();
    assert!(root.check(Call::new("crm.read").capture(Capture::WrapperSync)).is_allowed());
    assert_eq!(last_entry(&root)["capture"], "wrapper_sync");
    assert!(!root.check(Call::new("iam.admin").disposition(Disposition::Unresolved)).is_allowed());
    let entry = last_entry(&root);
    assert_eq!([&entry["scope"], &entry["disposition"]], ["iam.admin", "unresolved"]);
}

#[test]
fn a_name_may_have_1024_bytes() {
    let (root, name) = (root(), |bytes: usize| format!("crm.{}", "a".repeat(bytes - 4)));
    assert!(root.check(Call::new(&name(1024)).tool(&name(1024))).is_allowed());
    for call in [Call::new(&name(1025)), Call::new("crm.read").tool(&name(5000))] {
        assert_eq!(root.check(call).code(), Some(&ReasonCode::NoAuthority));
        assert!(!root.ledger_text().unwrap().contains(&name(1025)));
    }
}

#[test]
fn an_empty_framework_id_is_no_id() {
    let policy = "{version: 1, root: a, tools: {q: crm.read}, agents: {a: {scopes: [crm.read], budgets: {calls: 3}}}}";
    let gate = Gate::builder().policy(Policy::parse(policy).unwrap()).store(Store::memory());
    let run = gate.build().unwrap().run(None, None).unwrap();
    let query = |id| run.root().admit(ToolCall::new("q", json!({})).id(id)).is_allowed();
    assert!(query("call_1") && run.root().ledger_text().unwrap().contains("\"call_1\""));
    assert_eq!(["", "", ""].map(query), [true, true, false]);
}

#[test]
fn strict_metering_demands_a_custom_ceilings_field_of_metered_calls() {
    struct Seats;
    impl CustomCeiling for Seats {
        fn permits(&self, _: &str, _: &Object) -> Result<(), Box<Reason>> {
            Ok(())
        }
        fn metered_field(&self) -> Option<subgrant::Text> {
            Some("seats".into())
        }
    }
    let authority = Authority::builder().scopes(["trip.book"]);
    let authority = authority.custom([("key", "seats")].into(), Arc::new(Seats)).build().unwrap();
    let issue = || Guard::issue("root", &authority);
    let (lax, strict) = (issue().start().unwrap(), issue().strict_metering().start().unwrap());
    let metered = || Call::new("trip.book").metered();

    assert!(lax.check(metered()).is_allowed() && strict.check("trip.book").is_allowed());
    assert!(strict.check(metered().context("seats", 2)).is_allowed());
    for call in [metered(), metered().context("seats", Json::Null)] {
        assert_eq!(strict.check(call).code(), Some(&ReasonCode::Unmetered));
    }
}

#[test]
fn a_receipt_needs_all_three_of_its_members() {
    let (root, digest) = (root(), "0".repeat(64));
    let id = root.check("crm.read").call_id().unwrap();
    let settle = |kind, reference, digest| {
        let receipt = [("type", kind), ("ref", reference), ("digest", digest)].into();
        let outcome = Outcome::new(BodyState::Returned, Default::default()).receipt(receipt);
        root.record_outcome(id, outcome).is_ok()
    };
    assert!(!settle("", "r", &*digest) && !settle("t", "", &digest) && !settle("t", "r", "0"));
    assert!(settle("t", "r", &digest));
    assert_eq!(last_entry(&root)["receipt"]["ref"], "r");
}

#[test]
fn a_shadow_run_notes_that_its_policy_does_not_list_a_tool() {
    let policy = "{version: 1, root: a, tools: {q: crm.read}, agents: {a: {scopes: [crm.read]}}}";
    for (policy, notes) in [(Some(policy), true), (None, false)] {
        let guard = observer(policy);
        assert!(guard.admit(ToolCall::new("wipe", json!({}))).is_allowed());
        assert_eq!(last_entry(&guard).to_string().contains("does not list"), notes);
    }
    let unmapped = root().admit(ToolCall::new("crm.read", json!({})));
    assert_eq!(unmapped.decision().code(), Some(&ReasonCode::NoAuthority));
}

#[test]
fn padding_does_not_turn_a_callers_refusal_into_an_allow_where_a_run_only_observes() {
    let (guard, padding) = (observer(None), "x".repeat(17 << 20));
    let padded = || Call::new("crm.read").context("note", padding.as_str());
    assert!(guard.check(padded()).is_allowed());
    let refusal = guard.record_denial(padded(), Reason::new(ReasonCode::NoAuthority, "no"));
    assert!(!refusal.is_allowed());
}

#[test]
fn a_recording_says_which_arguments_the_call_gave() {
    let guard = observer(None);
    let args = json!({"given": 1, "empty": null, "n".repeat(1025): 1});
    let call = ToolCall::new("q", args).defaults([("assumed", 2)].into());
    assert!(guard.admit(call).is_allowed());
    assert_eq!(last_entry(&guard)["arg_names"], json!(["given"]));
}

#[test]
fn each_entry_bears_its_own_time_to_the_microsecond() {
    let micros = Arc::new(AtomicU64::new(0));
    let now = micros.clone();
    let clock = move || UNIX_EPOCH + Duration::from_micros(now.load(Ordering::Relaxed));
    let root = Guard::issue("root", root().authority()).clock(clock).start().unwrap();
    for (time, text) in [
        (7, "00:00:00.000007"),
        (999_999, "00:00:00.999999"),
        (1_000_000, "00:00:01.000000"),
        (61_020_000, "00:01:01.020000"),
    ] {
        micros.store(time, Ordering::Relaxed);
        assert!(root.check("crm.read").is_allowed());
        assert_eq!(last_entry(&root)["ts"], format!("1970-01-01T{text}Z"));
    }
    assert!(Verifier::new().verify(root.ledger_text().unwrap().as_bytes()).unwrap().ok);
}
