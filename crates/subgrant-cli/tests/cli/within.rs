//! What the commands make of a policy within another.

use serde_json::json;
use subgrant::{Gate, Store, ToolCall};

use crate::sandbox::Sandbox;

const ORG: &str = r#"version: 1
root: org
limits: {max_depth: 0}
tools: {refund: pay.refund, grant: iam.admin}
agents:
  org:
    scopes:
      crm.read:
      pay.refund: {args: {amount: {max: 100}}}
"#;

const POLICY: &str = r#"version: 1
root: clerk
tools: {lookup: crm.read}
agents:
  clerk:
    scopes:
      crm.read:
      pay.refund: {args: {amount: {min: 5}}}
"#;

fn edited(from: &str, to: &str) -> Sandbox {
    assert!(POLICY.contains(from));
    let sandbox = Sandbox::new();
    sandbox.write("org.yaml", ORG);
    sandbox.write("old.yaml", POLICY);
    sandbox.write("subgrant.yaml", POLICY.replacen(from, to, 1));
    sandbox
}

#[test]
fn check_shows_the_meet_and_what_the_upper_takes() {
    let flags = ["check", "--strict", "--within", "org.yaml"];
    let ran = edited("", "").run(&flags);
    assert!(ran.code == 0 && ran.out.contains("max: 100") && ran.out.contains("min: 5"), "{ran:?}");
    assert!(ran.out.contains("to this one: lookup (crm.read)"), "{ran:?}");

    for (from, to, words) in [
        ("crm.read:\n", "iam.admin:\n", "org.yaml` does not hold it"),
        ("min: 5", "max: 500", "which will be trimmed"),
        ("lookup:", "grant:", "decides the `scope` of `grant`"),
        ("tools:", "limits: {max_fanout: 32}\ntools:", "the upper policy's limit is 16"),
    ] {
        let ran = edited(from, to).run(&flags);
        assert!(ran.code == 2 && ran.out.contains(words), "{ran:?}");
    }
    let sandbox = edited("", "");
    sandbox.write("org.yaml", format!("{ORG}  intern: {{}}\n"));
    let ran = sandbox.run(&flags);
    assert!(ran.out.contains("org.yaml:10:3: the policy within this one has no agent"), "{ran:?}");
}

#[test]
fn diff_counts_no_gain_that_the_upper_takes_away() {
    for (from, to, code) in [
        ("crm.read:\n", "crm.read:\n      iam.admin:\n", 0),
        ("{lookup:", "{grant: crm.read, lookup:", 0),
        ("min: 5", "min: 1", 2),
    ] {
        let flags = ["diff", "old.yaml", "subgrant.yaml", "--fail-on-widen"];
        let sandbox = edited(from, to);
        let ran = sandbox.run(&[&flags[..], &["--within", "org.yaml"]].concat());
        assert_eq!((ran.code, sandbox.run(&flags).code), (code, 2), "{ran:?}");
    }
}

#[test]
fn why_names_the_file_that_a_denial_came_from() {
    let sandbox =
        edited("    scopes:\n", "    delegates: [clerk]\n    scopes:\n      iam.admin:\n");
    let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml"));
    let gate = gate.within_file(sandbox.path("org.yaml"));
    let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
    let run = gate.run(Some("r"), None).unwrap();
    for (tool, amount) in [("refund", 200), ("refund", 1), ("grant", 1)] {
        assert!(!run.root().admit(ToolCall::new(tool, json!({"amount": amount}))).is_allowed());
    }
    run.root().handoff("clerk", "", None).unwrap_err();

    for (seq, place, other, change) in [
        ("2", "org.yaml:9", "subgrant.yaml", "rules of org in the upper policy"),
        ("3", "subgrant.yaml:10", "org.yaml", "rules of clerk on"),
        ("4", "org.yaml:7", "subgrant.yaml", "the `scopes` of org in the upper policy"),
        ("5", "org.yaml:3", "subgrant.yaml", "raise `max_depth`"),
    ] {
        let out = sandbox.run(&["why", "r", seq]).out;
        assert!(out.contains(place) && !out.contains(other) && out.contains(change), "{out}");
    }
}

#[test]
fn scenarios_take_the_upper_from_the_file_or_the_flag() {
    let sandbox = edited("{lookup:", "{refund: pay.refund, lookup:");
    let steps = "steps: [{call: refund, args: {amount: 200}, expect: deny}]";
    sandbox.write("bare.yaml", steps);
    sandbox.write("named.yaml", format!("within: org.yaml\n{steps}"));
    assert_eq!(sandbox.run(&["scenarios", "bare.yaml"]).code, 1);
    assert_eq!(sandbox.run(&["scenarios", "bare.yaml", "--within", "org.yaml"]).code, 0);
    assert_eq!(sandbox.run(&["scenarios", "named.yaml"]).code, 0);
}
