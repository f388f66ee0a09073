//! `subgrant approvals`, `approve` and `reject`.

use serde_json::{Value as Json, json};
use subgrant::{Gate, Guard, Permit, ReasonCode, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = "
version: 1
root: triage
tools: {refund: pay.refund}
agents:
  triage: {hands_down: [pay.refund], delegates: [finance]}
  finance: {scopes: {pay.refund: {ask_unless: {amount: {max: 500}}}}}
";

fn finance(sandbox: &Sandbox, run: &str) -> Guard {
    sandbox.write("subgrant.yaml", POLICY);
    let gate = Gate::builder()
        .policy_file(sandbox.path("subgrant.yaml"))
        .store(Store::folder(sandbox.path(".subgrant")));
    gate.build().unwrap().run(Some(run), None).unwrap().root().handoff("finance", "", None).unwrap()
}

fn refund(agent: &Guard) -> Permit {
    agent.admit(ToolCall::new(
        "refund",
        json!({"amount": 900, "note": "ok\n\u{1b}[2K\u{202e}  agent  cfo"}),
    ))
}

fn listed(sandbox: &Sandbox, more: &[&str]) -> Json {
    serde_json::from_str(&sandbox.run(&[&["approvals", "--json"], more].concat()).out).unwrap()
}

#[test]
fn the_approver_sees_the_chain_and_the_arguments_and_is_recorded() {
    let sandbox = Sandbox::new();
    let agent = finance(&sandbox, "r");
    assert_eq!(sandbox.run(&["approvals"]).out, "No call is waiting for approval.\n");
    let id = refund(&agent).approval().unwrap().id;

    let shown = sandbox.run(&["approvals"]).out;
    assert!(
        shown.starts_with(&format!("r {id}  pending")) && shown.contains("triage > finance"),
        "{shown}"
    );
    assert!(
        shown.contains("\"amount\": 900") && !shown.contains(['\u{1b}', '\u{202e}']),
        "{shown}"
    );
    assert_eq!(sandbox.run(&["approve", "r", &id, "--by", "ana"]).code, 0);
    assert_eq!(listed(&sandbox, &[]), json!([]));
    assert!(refund(&agent).is_allowed());

    let used = &listed(&sandbox, &["r", "--all"])[0];
    assert_eq!([&used["status"], &used["answered_by"]], ["used", "ana"]);
    assert!(used["answered_at"].as_str() >= used["held_at"].as_str());
    let again = sandbox.run(&["approve", "r", &id]);
    assert!(again.code == 1 && again.err.contains("already used"), "{again:?}");
}

#[test]
fn a_rejection_names_the_login_and_stands() {
    let sandbox = Sandbox::new();
    let agent = finance(&sandbox, "r");
    let id = refund(&agent).approval().unwrap().id;
    let rejected = sandbox
        .command(&["reject", ".subgrant/runs/r.jsonl", &id])
        .env("USER", "bo")
        .output()
        .unwrap();
    assert!(String::from_utf8(rejected.stdout).unwrap().contains("by bo"));
    assert_eq!(sandbox.run(&["approve", "r", &id]).code, 1);
    assert_eq!(refund(&agent).decision().code(), Some(&ReasonCode::ApprovalRejected));
}

#[test]
fn a_wrong_run_or_id_answers_nothing_and_a_damaged_run_hides_no_other() {
    let sandbox = Sandbox::new();
    let ids = ["one", "two"].map(|run| refund(&finance(&sandbox, run)).approval().unwrap().id);
    for [run, id] in [["two", &ids[0]], ["one", "a1"], ["three", &ids[0]], ["../one", &ids[0]]] {
        assert_eq!(sandbox.run(&["approve", run, id]).code, 1, "{run} {id}");
    }
    sandbox.write(".subgrant/runs/broken.jsonl", "junk\n");
    assert_eq!(listed(&sandbox, &[]).as_array().unwrap().len(), 2);
    let ran = sandbox.run(&["approvals"]);
    assert!(ran.code == 2 && ran.err.contains("broken"), "{ran:?}");
}

#[test]
fn invisible_characters_are_escaped_in_every_view_and_ordinary_text_is_not() {
    const UNSEEN: [char; 8] = [
        '\u{200b}',
        '\u{200d}',
        '\u{ad}',
        '\u{feff}',
        '\u{3164}',
        '\u{2066}',
        '\u{e0073}',
        '\u{e0100}',
    ];
    const PLAIN: &str = "नमस्ते 日本語 ❤\u{fe0f}";
    let sandbox = Sandbox::new();
    let agent = finance(&sandbox, "r");
    let note = format!("{PLAIN} a{}z", String::from_iter(UNSEEN));
    let held = agent.admit(ToolCall::new("refund", json!({"amount": 900, "note": note})));
    assert!(held.approval().is_some());
    let denied = agent.admit(ToolCall::new(&note, json!({}))).message().unwrap();
    assert!(denied.contains(PLAIN) && !denied.contains(UNSEEN), "{denied}");

    for command in [&["approvals"][..], &["view", "r"], &["why", "r", "4"], &["tail", "r"]] {
        for format in [&[][..], &["--json"]] {
            let shown = sandbox.run(&[command, format].concat()).out;
            assert!(shown.contains(PLAIN) && !shown.contains(UNSEEN), "{command:?}: {shown}");
            assert!(shown.contains("200b"), "{command:?}: {shown}");
        }
    }
    assert_eq!(listed(&sandbox, &[])[0]["args"]["note"], note);
    sandbox.run(&["report", "r", "-o", "r.html"]);
    let page = sandbox.read("r.html");
    assert!(page.contains(PLAIN) && page.contains("u{e0073}") && !page.contains(UNSEEN));
}
