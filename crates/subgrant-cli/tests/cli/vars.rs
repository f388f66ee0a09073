//! What the commands make of a policy's variables.

use subgrant::{Gate, Object, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = r#"version: 1
root: clerk
vars: [principal, tenant, limit]
tools: {read: fs.read, mail: mail.send, refund: pay.refund}
agents:
  clerk:
    scopes:
      fs.read: {args: {path: {under: ["tenants/${tenant}"]}}}
      mail.send: {args: {to: {one_of: ["${principal}"], email_domain: [acme.example]}}}
      pay.refund: {args: {amount: {max: "${limit}"}}}
"#;

fn edited(from: &str, to: &str) -> Sandbox {
    assert!(POLICY.contains(from));
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", POLICY);
    sandbox.write("subgrant.yaml", POLICY.replacen(from, to, 1));
    sandbox
}

#[test]
fn check_shows_names_or_the_values_that_it_is_given() {
    let sandbox = edited("", "");
    let ran = sandbox.run(&["check", "--strict"]);
    assert!(ran.code == 0 && ran.out.contains("tenants/${tenant}"), "{ran:?}");
    assert!(ran.out.contains("max: ${limit}"), "{ran:?}");

    let ran = sandbox.run(&["check", "--var", "tenant=t1", "--var", "tenant=t2"]);
    assert!(ran.out.contains(r#"["tenants/t1","tenants/t2"]"#), "{ran:?}");
    let ran = sandbox.run(&["check", "--var", "tenant=.."]);
    assert!(ran.code == 2 && ran.err.contains("subgrant.yaml:8:"), "{ran:?}");
    let ran = sandbox.run(&["check", "--strict", "--var", "principal=ana@b.example"]);
    assert!(ran.code == 2 && ran.out.contains("can never pass"), "{ran:?}");
}

#[test]
fn check_warns_of_a_variable_that_binds_nothing() {
    let ran = edited("tenants/${tenant}", "tenants/{tenant}").run(&["check", "--strict"]);
    assert!(ran.code == 2 && ran.out.contains("no rule uses `${tenant}`"), "{ran:?}");
}

#[test]
fn diff_counts_what_some_value_would_gain() {
    for (from, to, widens) in [
        ("tenants/${tenant}", "tenants/${tenant}/docs", false),
        ("[acme.example]}", "[acme.example], max_length: 50}", false),
        ("tenants/${tenant}", "tenants", true),
        ("tenants/${tenant}", "tenants/${principal}", true),
        (r#""${limit}""#, "500", true),
        ("[acme.example]", "[acme.example, b.example]", true),
    ] {
        let ran = edited(from, to).run(&["diff", "old.yaml", "subgrant.yaml", "--fail-on-widen"]);
        assert_eq!(ran.code, if widens { 2 } else { 0 }, "{to}: {ran:?}");
    }
    let flags = ["diff", "old.yaml", "subgrant.yaml", "--fail-on-widen", "--var", "limit=900"];
    assert_eq!(edited(r#""${limit}""#, "500").run(&flags).code, 0);
}

#[test]
fn why_and_a_replay_use_the_recorded_values() {
    let sandbox = edited(r#""${limit}""#, "500");
    let gate = Gate::builder().policy_file(sandbox.path("old.yaml"));
    let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
    let vars = Object::from([("tenant", "t1"), ("limit", "100")]);
    let run = gate.run_with_vars(Some("r"), Some("ana@acme.example"), vars).unwrap();
    let permit = run.root().admit(ToolCall::new("refund", Object::from([("amount", 200)])));
    assert!(!permit.is_allowed());

    let ran = sandbox.run(&["why", "r", "2"]);
    assert!(ran.out.contains("old.yaml:10: pay.refund (amount: {max: 100}"), "{ran:?}");
    let ran = sandbox.run(&["diff", "old.yaml", "subgrant.yaml", "--replay", "r"]);
    assert!(ran.out.contains("deny -> allow"), "{ran:?}");
}

#[test]
fn a_scenario_gives_its_own_values() {
    let sandbox = edited("", "");
    sandbox.write(
        "s.yaml",
        "principal: ana@acme.example
vars: {tenant: t1}
scenarios:
  - steps:
      - {call: read, args: {path: tenants/t1/a}, expect: allow}
      - {call: mail, args: {to: bo@acme.example}, expect: deny}
      - {call: refund, args: {amount: 6}, expect: deny}
  - vars: {tenant: t2}
    steps: [{call: read, args: {path: tenants/t1/a}, expect: deny}]
",
    );
    let ran = sandbox.run(&["scenarios", "s.yaml", "--var", "limit=5"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    let ran = sandbox.run(&["scenarios", "s.yaml"]);
    assert!(ran.code == 1 && ran.err.contains("variable `limit`"), "{ran:?}");
}
