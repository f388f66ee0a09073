//! Rules and budgets as they pass down a team.

use std::fs;

use serde_json::json;
use subgrant::{Capture, Error, Gate, Guard, ReasonCode, Store, ToolCall};
use tempfile::TempDir;

fn gate(agents: &str) -> (Gate, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let tools =
        "{read: {scope: fs.read, cwd: .}, fetch: web.get, drop_table: db.drop, refund: pay.refund}";
    let policy = format!("version: 1\nroot: lead\ntools: {tools}\n{agents}");
    fs::write(folder.path().join("subgrant.yaml"), policy).unwrap();
    let gate = Gate::builder().policy_file(folder.path().join("subgrant.yaml"));
    (gate.store(Store::folder(folder.path().join(".subgrant"))).build().unwrap(), folder)
}

fn refusal(agent: &Guard, tool: &str, path: &str) -> Option<ReasonCode> {
    agent.admit(ToolCall::new(tool, json!({"path": path}))).decision().code().cloned()
}

#[test]
fn a_sub_agent_with_no_rule_of_its_own_is_bound_by_its_ancestors() {
    let (gate, _folder) = gate(
        "agents:
  lead: {scopes: {fs.read: {args: {path: {except: [db.json]}}}}, delegates: [worker]}
  worker: {scopes: [fs.read], delegates: [worker]}",
    );
    let worker = gate.run(None, None).unwrap().root().handoff("worker", "", None).unwrap();
    for agent in [&worker, &worker.handoff("worker", "", None).unwrap()] {
        assert_eq!(refusal(agent, "read", "db.json"), Some(ReasonCode::ArgumentNotAllowed));
        assert_eq!(refusal(agent, "read", "src/app.py"), None);
    }
}

#[test]
fn what_is_handed_down_is_not_for_the_holders_own_use() {
    let (gate, _folder) = gate(
        "agents:
  lead: {hands_down: {fs.read: {args: {path: {under: [src]}}}}, delegates: [worker]}
  worker: {scopes: {fs.read: {args: {path: {under: [.]}}}}}",
    );
    let run = gate.run(None, None).unwrap();
    let worker = run.root().handoff("worker", "", None).unwrap();
    assert_eq!(refusal(&worker, "read", "src/app.py"), None);
    assert_eq!(refusal(&worker, "read", "db.json"), Some(ReasonCode::ArgumentNotAllowed));
    assert_eq!(refusal(run.root(), "read", "src/app.py"), Some(ReasonCode::ScopeNotGranted));
}

#[test]
fn an_agent_used_as_a_tool_is_checked_and_logged_as_itself() {
    let (gate, _folder) = gate(
        "agents: {lead: {scopes: [db.drop, fs.read], delegates: [inner]}, inner: {scopes: [fs.read]}}",
    );
    let run = gate.run(None, None).unwrap();
    let inner = run.root().handoff("inner", "tidy up", Some("call-1")).unwrap();
    assert_eq!(refusal(&inner, "drop_table", "users"), Some(ReasonCode::ScopeNotGranted));
    let ledger = inner.ledger_text().unwrap();
    let last: serde_json::Value = serde_json::from_str(ledger.lines().last().unwrap()).unwrap();
    assert_eq!(
        [&last["event"], &last["node"], &last["tool"]],
        ["deny", &inner.node_id(), "drop_table"]
    );
    assert_eq!(refusal(run.root(), "drop_table", "users"), None);
}

#[test]
fn a_revoke_reaches_an_agent_left_running_in_the_background() {
    let (gate, _folder) = gate(
        "agents:
  lead: {scopes: [web.get], delegates: [a]}
  a: {scopes: [web.get], delegates: [b]}
  b: {scopes: [web.get]}",
    );
    let run = gate.run(None, None).unwrap();
    let a = run.root().handoff("a", "", None).unwrap();
    let b = a.handoff("b", "", None).unwrap();
    a.complete().unwrap();
    assert_eq!(refusal(&b, "fetch", ""), None);
    assert!(run.revoke(Some(&a.node_id()), "ana").unwrap().contains(&b.node_id()));
    assert_eq!(refusal(&b, "fetch", ""), Some(ReasonCode::Revoked));
    assert_eq!(refusal(run.root(), "fetch", ""), None);
}

#[test]
fn a_grandchild_cannot_start_the_ninth_agent() {
    let (gate, _folder) =
        gate("limits: {max_agents: 8}\nagents: {lead: {delegates: [w]}, w: {delegates: [w]}}");
    let child = gate.run(None, None).unwrap().root().handoff("w", "", None).unwrap();
    let grandchild = child.handoff("w", "", None).unwrap();
    for _ in 4..=8 {
        grandchild.handoff("w", "", None).unwrap().complete().unwrap();
    }
    let Err(Error::Refused(refused)) = grandchild.handoff("w", "", None) else {
        panic!("it started")
    };
    assert_eq!(refused.reason.code, ReasonCode::MaxAgents);
}

#[test]
fn a_call_that_paused_for_approval_spends_the_budget_once_and_for_good() {
    let (gate, _folder) =
        gate("agents: {lead: {scopes: {pay.refund: {ask: true}}, budgets: {calls: 1}}}");
    let refund = |capture| {
        let call = ToolCall::new("refund", json!({"amount": 900})).id("call-1").capture(capture);
        gate.run(Some("r"), None).unwrap().root().admit(call)
    };
    let held = refund(Capture::FrameworkPostHook).approval().unwrap();
    gate.run(Some("r"), None).unwrap().approve(&held.id, "ana").unwrap();
    let allowed = refund(Capture::FrameworkPostHook);
    assert!(allowed.is_allowed());
    allowed.finish().unwrap();
    let second = refund(Capture::WrapperSync);
    assert_eq!((second.is_allowed(), second.decision().approval_id()), (false, None));
}

#[test]
fn a_broken_edit_stops_new_runs_and_leaves_a_live_one_its_rules() {
    let (gate, folder) = gate("agents: {lead: {scopes: {fs.read: {args: {path: {under: [kb]}}}}}}");
    gate.run(Some("live"), None).unwrap();
    let file = folder.path().join("subgrant.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("under", "Under")).unwrap();
    let error = gate.run(Some("new"), None).unwrap_err().to_string();
    assert!(error.contains("Under") && error.contains(":4:"), "{error}");
    let live = gate.run(Some("live"), None).unwrap();
    assert_eq!(refusal(live.root(), "read", "kb/a.md"), None);
    assert_eq!(refusal(live.root(), "read", "db.json"), Some(ReasonCode::ArgumentNotAllowed));
}
