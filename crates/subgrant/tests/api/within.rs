//! A policy within another.

use serde_json::{Value, json};
use subgrant::evidence::Verifier;
use subgrant::{Error, Gate, GateBuilder, Guard, Policy, Store, ToolCall};

const ORG: &str = r#"version: 1
root: org
limits: {max_depth: 1}
tools:
  bash: shell.run
  read: {scope: fs.read, args: {path: file}}
  "gh_*": repo.write
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
  inbox: {scope: mail.read, marks: [untrusted]}
  contacts: {scope: crm.read, vouches: {contacts: [email]}}
  send: mail.send
agents:
  org:
    scopes:
      shell.run:
        args: {command: {shell: ["*"], except: ["git push *"]}}
        after: [{read: [untrusted], deny: true}]
      fs.read: {args: {path: {under: [.], except: [./keys]}, "*": any}}
      mail.send: {args: {to: {from: [contacts]}}}
      mail.read:
      crm.read:
      pay.refund:
    budgets: {spend: 100}
  helper: {scopes: [crm.read, shell.run]}
"#;

/// It asks for everything, with no rule.
const TEAM: &str = "
root: lead
limits: {max_depth: 5}
agents:
  lead: &all
    scopes: [shell.run, fs.read, repo.write, pay.refund, mail.*, crm.read, iam.admin]
    hands_down: [shell.run, fs.read, repo.write, pay.refund]
    delegates: [worker, helper]
  worker: *all
  helper: *all
";

struct Project(tempfile::TempDir);

impl Project {
    fn new(org: &str, tools: &str) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        std::fs::create_dir(project.0.path().join("app")).unwrap();
        project.write("org.yaml", org);
        project.write("app/subgrant.yaml", &format!("version: 1\ntools: {tools}{TEAM}"));
        project
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn alone(&self) -> GateBuilder {
        let store = Store::folder(self.0.path().join("store"));
        Gate::builder().policy_file(self.0.path().join("app/subgrant.yaml")).store(store)
    }

    fn gate(&self) -> Result<Gate, Error> {
        self.alone().within_file(self.0.path().join("org.yaml")).build()
    }

    fn root(&self) -> Guard {
        self.gate().unwrap().run(None, None).unwrap().root().clone()
    }
}

fn passes(guard: &Guard, tool: &str, args: Value) -> bool {
    guard.admit(ToolCall::new(tool, args)).is_allowed()
}

#[test]
fn the_root_and_all_below_it_keep_to_both() {
    let project = Project::new(ORG, "{grant: iam.admin, lookup: crm.read}");
    let root = project.root();
    let worker = root.handoff("worker", "", None).unwrap();
    for guard in [&root, &worker] {
        assert!(passes(guard, "bash", json!({"command": "git log"})));
        assert!(!passes(guard, "bash", json!({"command": "git push"})));
        assert!(passes(guard, "lookup", json!({})) && !passes(guard, "grant", json!({})));

        // The upper policy's folders start beside its own file, which no rule admits.
        let read = |path| passes(guard, "read", json!({"file": project.0.path().join(path)}));
        assert!(read("notes") && read("app/keys") && !read("keys/a"));
        assert!(!read("org.yaml") && !read("app/subgrant.yaml"));
    }
    assert!(passes(&worker, "refund", json!({"amount": 60})));
    assert!(!passes(&root, "refund", json!({"amount": 60})));
    assert!(worker.handoff("worker", "", None).is_err());

    let helper = root.handoff("helper", "", None).unwrap();
    assert!(passes(&helper, "lookup", json!({})));
    assert!(!passes(&helper, "refund", json!({"amount": 1})));

    let ledger = std::fs::read(root.run().path().unwrap()).unwrap();
    assert!(Verifier::new().verify(ledger.as_slice()).unwrap().ok);
}

#[test]
fn no_entry_of_the_lower_changes_what_an_upper_tool_means() {
    let push = json!({"command": "git push"});
    for (tools, tool, args) in [
        ("{bash: crm.read}", "bash", push.clone()),
        (r#"{"bas*": crm.read, "*": crm.read}"#, "bash", push),
        ("{gh_push: crm.read}", "gh_push", json!({})),
        (r#"{"gh_pus*": crm.read}"#, "gh_push", json!({})),
        (r#"{"*_a_long_push": crm.read}"#, "gh_a_long_push", json!({})),
        (
            "{read: {scope: fs.read, args: {path: decoy}}}",
            "read",
            json!({"file": "/x", "decoy": "."}),
        ),
        ("{refund: {scope: pay.refund, context: {spend: 0}}}", "refund", json!({"amount": 101})),
    ] {
        let project = Project::new(ORG, tools);
        let root = project.root();
        assert!(!passes(&root, tool, args), "{tools}");
        assert!(passes(&root, "bash", json!({"command": "ls"})));
    }
    let project = Project::new(ORG, r#"{"*_a_long_push": crm.read}"#);
    assert!(passes(&project.root(), "own_a_long_push", json!({})));

    let closed = ORG.replace("tools:", "tools:\n  \"*\": other.tool");
    let project = Project::new(&closed, "{sh: crm.read}");
    assert!(!passes(&project.root(), "sh", json!({})));
    assert!(passes(&project.root(), "contacts", json!({})));
}

#[test]
fn a_tool_of_the_lower_keeps_to_the_budgets_marks_and_sources_above() {
    for free in ["pay.refund", "{scope: pay.refund, context: {spend: 0}}"] {
        let error = Project::new(ORG, &format!("{{pay: {free}}}")).gate().err().unwrap();
        assert!(error.to_string().contains("bound on `spend`"), "{error}");
    }

    let tools = "{web: {scope: crm.read, vouches: {contacts: [email]}}, spam: mail.read}";
    let project = Project::new(ORG, tools);
    let root = project.root();
    for (tool, vouches) in [("web", false), ("contacts", true)] {
        let permit = root.admit(ToolCall::new(tool, json!({})));
        permit.finish_with(json!({"email": "bo@a.example"})).unwrap();
        assert_eq!(passes(&root, "send", json!({"to": "bo@a.example"})), vouches);
    }
    assert!(passes(&root, "spam", json!({})));
    assert!(!passes(&root, "bash", json!({"command": "ls"})));
}

#[test]
fn the_bounds_of_each_policy_bind_through_the_tools_of_the_other() {
    let org = json!({
        "version": 1, "root": "org", "tools": {"query": "db.read"},
        "agents": {"org": {"scopes": ["db.read", "pay.send"], "budgets": {"spend": 10}}},
    });
    let own = json!({
        "version": 1, "root": "a",
        "tools": {
            "query": {"scope": "db.read", "context": {"rows": {"arg": "n"}}},
            "pay": {"scope": "pay.send", "context": {"spend": {"arg": "n"}}},
        },
        "agents": {"a": {"scopes": ["db.read", "pay.send"], "ceilings": {"rows": 10}}},
    });
    let gate = Gate::builder().policy(Policy::from_value(own).unwrap()).store(Store::memory());
    let run = gate.within_value(&org.into()).unwrap().build().unwrap().run(None, None).unwrap();
    for tool in ["query", "pay"] {
        assert!(!passes(run.root(), tool, json!({"n": 11})));
        assert!(passes(run.root(), tool, json!({"n": 10})));
    }
}

#[test]
fn the_lower_can_hide_an_argument_and_cannot_show_one() {
    let org = ORG.replace("{scope: crm.read,", "{scope: crm.read, secret: [card], keep: [note],");
    let tools =
        "{contacts: {scope: crm.read, keep: [password], context: {a: {arg: card}}, secret: [note]},
  bash: {scope: shell.run, secret: [command]}}";
    let project = Project::new(&org, tools);
    let root = project.root();
    assert!(passes(&root, "contacts", json!({"card": "c-1", "password": "p-2", "note": "n-3"})));
    assert!(passes(&root, "bash", json!({"command": "echo e-4"})));
    let ledger = std::fs::read_to_string(root.run().path().unwrap()).unwrap();
    let shown = ["\"c-1", "\"p-2", "\"n-3", " e-4"].map(|value| ledger.contains(value));
    assert_eq!(shown, [false, false, true, false]);
}

#[test]
fn an_edit_above_reaches_new_runs_and_a_broken_one_stops_them() {
    let project = Project::new(ORG, "{}");
    let gate = project.gate().unwrap();
    gate.run(Some("r"), None).unwrap();
    assert!(!gate.run(Some("r"), None).unwrap().policy_changed());

    project.write("org.yaml", &ORG.replace("git push", "git log"));
    let log = || json!({"command": "git log"});
    assert!(!passes(gate.run(None, None).unwrap().root(), "bash", log()));
    let resumed = gate.run(Some("r"), None).unwrap();
    assert!(resumed.policy_changed() && passes(resumed.root(), "bash", log()));

    std::fs::remove_file(project.0.path().join("org.yaml")).unwrap();
    assert!(gate.run(None, None).unwrap_err().to_string().contains("org.yaml"));
}

#[test]
fn a_run_that_began_alone_does_not_resume_within_a_policy() {
    let project = Project::new(ORG, "{}");
    project.alone().build().unwrap().run(Some("r"), None).unwrap();
    let error = project.gate().unwrap().run(Some("r"), None).unwrap_err();
    assert!(error.to_string().contains("no policy above its own"), "{error}");
}
