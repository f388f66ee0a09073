use serde_json::{Value, json};
use subgrant::{Gate, Guard, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = r#"version: 1
root: lead
limits: {max_depth: 1}
tools: {act: it.act, pay: {scope: it.pay, context: {spend: {arg: n}, rows: {arg: r}}}, drop: db.drop}
agents:
  lead:
    hands_down:
      it.pay: {ask_unless: {r: {max: 5}}}
      it.act:
        args:
          n: {max: 10, optional: true}
          url: {host: [a.example], optional: true}
          to: {email_domain: [a.example], optional: true}
          line: {shell: [ls *], optional: true}
          path: {under: [kb], optional: true}
    budgets: {spend: 100}
    ceilings: {rows: 50}
    delegates: [worker]
  worker:
    scopes: [it.act, it.pay]
    budgets: {spend: 80}
    delegates: [worker]
"#;

fn worker(sandbox: &Sandbox) -> Guard {
    sandbox.write("subgrant.yaml", POLICY);
    let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml"));
    let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
    gate.run(Some("r"), None).unwrap().root().handoff("worker", "", None).unwrap()
}

fn why_last(sandbox: &Sandbox) -> Value {
    let seq = sandbox.read(".subgrant/runs/r.jsonl").lines().count() - 1;
    let ran = sandbox.run(&["why", "r", &seq.to_string(), "--json"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    serde_json::from_str(&ran.out).unwrap()
}

#[test]
fn a_denial_names_its_ancestor_its_line_and_the_smallest_change() {
    let sandbox = Sandbox::new();
    let worker = worker(&sandbox);
    for (tool, args, imposers, change) in [
        ("act", json!({"n": 12}), json!([["lead", 11]]), "raise the `max` of `n` to 12"),
        (
            "act",
            json!({"url": "https://B.example/x"}),
            json!([["lead", 12]]),
            r#"add "b.example" to the `host`"#,
        ),
        (
            "act",
            json!({"to": "x@a.example, y@c.example"}),
            json!([["lead", 13]]),
            r#"add "c.example" to"#,
        ),
        ("act", json!({"line": "ls -l && git log"}), json!([["lead", 14]]), r#"add "git log" to"#),
        (
            "act",
            json!({"path": sandbox.path("pay.txt")}),
            json!([["lead", 15]]),
            r#"/pay.txt" to the `under`"#,
        ),
        (
            "act",
            json!({"path": sandbox.path("subgrant.yaml")}),
            json!([["lead", 15]]),
            "no change to a rule",
        ),
        ("act", json!({"bcc": 1}), json!([["lead", 10]]), "add `bcc: any`"),
        (
            "pay",
            json!({"n": 90, "r": 1}),
            json!([["worker", 21]]),
            "raise budget[spend] of worker to 90",
        ),
        (
            "pay",
            json!({"n": 101, "r": 1}),
            json!([["lead", 16], ["worker", 21]]),
            "of lead and worker to 101",
        ),
        ("pay", json!({"n": 1, "r": 51}), json!([["lead", 17]]), "raise max_rows of lead to 51"),
        ("pay", json!({"n": 1, "r": 6}), json!([["lead", 8]]), "subgrant approve r a"),
        (
            "drop",
            json!({}),
            json!([["lead", 7], ["worker", 20]]),
            "`hands_down` of lead and the `scopes` of worker",
        ),
        ("other", json!({}), json!([]), "add other to `tools`"),
    ] {
        assert!(!worker.admit(ToolCall::new(tool, args)).is_allowed());
        let reason = &why_last(&sandbox)["reasons"][0];
        let found = reason["imposed_by"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["agent"], it["line"]]));
        assert_eq!(found.collect::<Value>(), imposers, "{reason}");
        assert!(reason["change"].as_str().unwrap().contains(change), "{reason}");
    }
    worker.handoff("worker", "", None).unwrap_err();
    let reason = &why_last(&sandbox)["reasons"][0];
    assert_eq!(
        (&reason["imposed_by"][0]["line"], &reason["change"]),
        (&json!(3), &json!("raise `max_depth` to 2"))
    );
}

#[test]
fn an_allow_lists_what_it_was_within_and_an_edited_ledger_is_refused() {
    let sandbox = Sandbox::new();
    let ledger = ".subgrant/runs/r.jsonl";
    worker(&sandbox).admit(ToolCall::new("pay", json!({"n": 30, "r": 1}))).finish().unwrap();
    let ran = sandbox.run(&["why", ledger, "3"]);
    assert!(
        ran.out.starts_with("entry 3: lead > worker (r:n1) asked to call pay (it.pay): allowed"),
        "{ran:?}"
    );
    assert!(ran.out.contains("subgrant.yaml:16: total spend <= 100, with 30 used"), "{ran:?}");

    assert_eq!(["4", "5"].map(|seq| sandbox.run(&["why", "r", seq]).code), [1, 1]);
    assert_eq!(sandbox.run(&["why", "absent", "0"]).code, 1);
    sandbox.write(ledger, sandbox.read(ledger).replace("\"spend\":30", "\"spend\":3"));
    assert_eq!(sandbox.run(&["why", "r", "3"]).code, 2);
}
