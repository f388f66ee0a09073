//! Rules on command lines, in `check`, `diff` and `why`.

use serde_json::json;
use subgrant::{Gate, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = r#"version: 1
root: main
tools: {bash: {scope: shell.run, cwd: .}}
agents:
  main:
    scopes:
      shell.run:
        args:
          command: {shell: ["@read-only", "git *"], except: ["git push *"], reads: fs.read}
      fs.read: {args: {path: {under: [src], except: [".env"]}}}
"#;

#[test]
fn a_misleading_pattern_is_told_by_check_and_once_by_a_gate() {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", POLICY);
    let ran = sandbox.run(&["check", "--strict"]);
    assert_eq!(ran.code, 0, "{ran:?}");

    sandbox.write("subgrant.yaml", POLICY.replace("git *", "git stash:*"));
    let ran = sandbox.run(&["check", "--strict"]);
    assert!(ran.code == 2 && ran.out.contains("subgrant.yaml:9:"), "{ran:?}");
    let steps = json!([{"call": "bash", "args": {"command": "pwd"}, "expect": "allow"}]);
    let scenarios = json!([{"name": "a", "steps": steps}, {"name": "b", "steps": steps}]);
    sandbox.write("plays.json", json!({"scenarios": scenarios}).to_string());
    let ran = sandbox.run(&["scenarios", "plays.json"]);
    assert_eq!(ran.err.matches(r#"write "git stash *""#).count(), 1, "{ran:?}");
}

#[test]
fn diff_sees_each_key_loosen() {
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", POLICY);
    for (from, to, gain) in [
        (r#", except: ["git push *"]"#, "", "git push example"),
        (", reads: fs.read", "", "other values of `command`"),
        ("[src]", "[src, docs]", "on other files"),
        (
            r#"      fs.read: {args: {path: {under: [src], except: [".env"]}}}"#,
            "",
            "on other files",
        ),
    ] {
        sandbox.write("new.yaml", POLICY.replace(from, to));
        let ran = sandbox.run(&["diff", "old.yaml", "new.yaml"]);
        assert!(ran.out.contains(gain), "{ran:?}");
    }
}

#[test]
fn why_names_the_key_that_refused_a_line() {
    let sandbox = Sandbox::new();
    sandbox.write("subgrant.yaml", POLICY);
    let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml"));
    let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
    let run = gate.run(Some("r"), None).unwrap();
    let lines = [
        (json!("cat src/.env"), "grant fs.read"),
        (json!("git push"), "out of the `except`"),
        (json!("ls > a"), "a `writes` scope"),
        (json!(["make", "test"]), r#"add "make test" to"#),
    ];
    for (line, advice) in lines {
        assert!(!run.root().admit(ToolCall::new("bash", json!({"command": line}))).is_allowed());
        let ledger = sandbox.read(".subgrant/runs/r.jsonl");
        let denials = ledger.lines().enumerate().filter(|(_, entry)| entry.contains(r#""deny""#));
        let ran = sandbox.run(&["why", "r", &denials.last().unwrap().0.to_string()]);
        assert!(ran.out.contains(advice) && ran.out.contains("subgrant.yaml:9"), "{ran:?}");
    }
}
