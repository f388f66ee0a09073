//! The `sql` rule under `check`, `why` and `diff`.

use serde_json::{Value, json};
use subgrant::{Gate, Store, ToolCall};

use crate::diff::{passes, report};
use crate::sandbox::Sandbox;

const READER: &str = "{sql: {allow: [select], tables: [orders], dialect: postgres}}";

fn policy(above: &str, own: &str) -> String {
    format!(
        "version: 1
root: lead
tools: {{query: db.query}}
agents:
  lead: {{hands_down: {{db.query: {{args: {{q: {above}}}}}}}, delegates: [clerk]}}
  clerk: {{scopes: {{db.query: {{args: {{q: {own}}}}}}}}}
"
    )
}

#[test]
fn check_warns_of_what_a_parent_takes_away() {
    for (own, codes) in [
        (READER, json!([])),
        ("{sql: {allow: [select]}}", json!([])),
        ("{sql: {allow: [select, delete]}}", json!(["trimmed"])),
        (&READER.replace("orders", "orders, pay"), json!(["trimmed"])),
        ("{sql: {allow: [delete]}}", json!(["never_passes"])),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("subgrant.yaml", policy(READER, own));
        let report: Value = serde_json::from_str(&sandbox.run(&["check", "--json"]).out).unwrap();
        let warnings = report["warnings"].as_array().unwrap();
        assert_eq!(warnings.iter().map(|it| it["code"].clone()).collect::<Value>(), codes, "{own}");
    }
}

#[test]
fn a_fault_in_the_rule_is_shown_at_its_place() {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", policy("any", "{sql: {allow: [select, drop]}}"));
    let ran = sandbox.run(&["check"]);
    assert!(ran.err.contains("subgrant.yaml:6:64: \"drop\" is not one of select"), "{ran:?}");
}

#[test]
fn why_names_what_each_list_lacks() {
    for (text, change) in [
        ("SELECT * FROM Orders, hr.pay", r#"add "hr.pay" to the `tables` of `q`"#),
        (
            "DELETE FROM orders WHERE f()",
            r#"add "delete" to the `allow` and "f" to the `functions`"#,
        ),
        ("DROP TABLE orders", "no change to a rule admits this value"),
        (&" ".repeat(70_000), "no change to a rule admits this value"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("subgrant.yaml", policy(READER, "any"));
        let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml"));
        let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
        let clerk = gate.run(Some("r"), None).unwrap().root().handoff("clerk", "", None).unwrap();
        assert!(!clerk.admit(ToolCall::new("query", json!({"q": text}))).is_allowed());
        let seq = sandbox.read(".subgrant/runs/r.jsonl").lines().count() - 1;
        let ran = sandbox.run(&["why", "r", &seq.to_string()]);
        assert!(ran.out.contains(change), "{ran:?}");
    }
}

#[test]
fn diff_shows_each_gain_with_a_statement_that_only_the_new_policy_allows() {
    let reader = |from, to| (READER.to_owned(), READER.replace(from, to));
    let inserter = READER.replace("select", "insert");
    let mut edits = vec![
        reader("select", "select, update"),
        reader("orders", "orders, pay"),
        reader("orders", "orders, Pay Slips"),
        reader("orders", "orders, hr.*"),
        reader("orders", "order*"),
        reader(", tables: [orders]", ""),
        reader("dialect", "functions: [st_*], dialect"),
        reader(READER, "any"),
        reader(READER, "{max_length: 100}"),
        (inserter.clone(), inserter.replace("dialect", "functions: [f], dialect")),
    ];
    let dialects =
        ["", ", dialect: postgres", ", dialect: mysql", ", dialect: sqlite", ", dialect: mssql"];
    for old in dialects {
        let with = |dialect| format!("{{sql: {{allow: [select]{dialect}}}}}");
        edits.extend(dialects.iter().filter(|new| **new != old).map(|new| (with(old), with(new))));
    }
    for (old, new) in edits {
        let sandbox = Sandbox::new();
        sandbox.write("old.yaml", policy("any", &old));
        sandbox.write("new.yaml", policy("any", &new));
        let gain = &report(&sandbox, &["old.yaml", "new.yaml"], 2)["gains"][0];
        assert_eq!(gain["certain"], true, "{old} {new}");
        assert!(
            passes(&sandbox, "new.yaml", gain) && !passes(&sandbox, "old.yaml", gain),
            "{gain}"
        );
    }
}

#[test]
fn diff_finds_no_gain_in_a_narrower_rule() {
    let sandbox = Sandbox::new();
    let wider = READER.replace("select", "select, delete").replace("orders", "ord*, pay");
    sandbox.write("old.yaml", policy("any", &wider));
    sandbox.write("new.yaml", policy("any", READER));
    assert_eq!(report(&sandbox, &["old.yaml", "new.yaml"], 0)["gains"], json!([]));
}
