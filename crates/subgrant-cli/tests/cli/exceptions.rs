//! Excepted hosts, `!` globs, remote paths and lists of `args`, under `check`, `why` and `diff`.

use serde_json::{Value, json};
use subgrant::{Gate, Store, ToolCall};

use crate::diff::{passes, report};
use crate::sandbox::Sandbox;

const DOCS: &str = "{x: {under: [docs], remote: true}}";
const WEB: &str = "{x: {host: ['*'], except: ['*.corp.example']}}";

fn policy(above: &str, own: &str) -> String {
    format!(
        "version: 1
root: lead
tools: {{get: repo.read}}
agents:
  lead: {{hands_down: {{repo.read: {{args: {above}}}}}, delegates: [clerk]}}
  clerk: {{scopes: {{repo.read: {{args: {own}}}}}}}
"
    )
}

#[test]
fn check_warns_of_what_a_parent_takes_away() {
    let list = "[{o: {one_of: [acme]}, n: {max: 5}}, {o: {one_of: [bolt]}, n: {max: 9}}]";
    for (above, own, codes) in [
        (DOCS, "{x: {under: [docs/api], remote: true}}", json!([])),
        (DOCS, "{x: {under: [.], remote: true}}", json!(["trimmed"])),
        (DOCS, "{x: {under: [/docs], remote: true}}", json!(["never_passes"])),
        (WEB, "{x: {host: [a.example], except: ['*.example']}}", json!(["never_passes"])),
        (list, list, json!([])),
        (list, "{o: {one_of: [acme, bolt]}, n: {max: 5}}", json!([])),
        (list, "{o: {one_of: [acme]}, n: {max: 9}}", json!(["trimmed"])),
        (
            list,
            "[{o: {one_of: [bolt]}, n: any}, {o: {one_of: [cog]}, n: any}]",
            json!(["never_passes"]),
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("subgrant.yaml", policy(above, own));
        let report: Value = serde_json::from_str(&sandbox.run(&["check", "--json"]).out).unwrap();
        let warnings = report["warnings"].as_array().unwrap();
        assert_eq!(warnings.iter().map(|it| it["code"].clone()).collect::<Value>(), codes, "{own}");
    }
}

#[test]
fn why_names_the_change() {
    for (rule, value, change) in [
        (DOCS, "./src/a.py", r#"add "src/a.py" to the `under` of `x`"#),
        (DOCS, "../a", "no change to a rule admits this value"),
        (WEB, "https://a.corp.example/", "take the item that matches out of the `except`"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("subgrant.yaml", policy(rule, "{x: any}"));
        let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml"));
        let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
        let clerk = gate.run(Some("r"), None).unwrap().root().handoff("clerk", "", None).unwrap();
        assert!(!clerk.admit(ToolCall::new("get", json!({"x": value}))).is_allowed());
        let seq = sandbox.read(".subgrant/runs/r.jsonl").lines().count() - 1;
        let ran = sandbox.run(&["why", "r", &seq.to_string()]);
        assert!(ran.out.contains(change), "{ran:?}");
    }
}

#[test]
fn diff_shows_a_call_that_only_the_wider_policy_allows() {
    for (narrow, wide) in [
        (WEB, "{x: {host: ['*']}}"),
        (WEB, "{x: {host: ['*'], except: [a.corp.example]}}"),
        ("{x: {host: [docs.example]}}", WEB),
        (DOCS, "{x: {under: [docs, src], remote: true}}"),
        ("{x: {under: [docs], except: [drafts/**], remote: true}}", DOCS),
        (
            "{x: {under: [kb], except: [.env*]}}",
            "{x: {under: [kb], except: [.env*, '!.env.sample']}}",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("old.yaml", policy("{x: any}", narrow));
        sandbox.write("new.yaml", policy("{x: any}", wide));
        let found = report(&sandbox, &["old.yaml", "new.yaml"], 2);
        let gain = &found["gains"][0];
        assert!(gain["certain"] == true && found["losses"] == json!([]), "{found}");
        assert!(
            passes(&sandbox, "new.yaml", gain) && !passes(&sandbox, "old.yaml", gain),
            "{gain}"
        );
    }
}
