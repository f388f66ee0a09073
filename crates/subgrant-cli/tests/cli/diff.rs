//! `subgrant diff`, with the engine as the judge of what it says.

use serde_json::{Value as Json, json};
use subgrant::{Gate, Guard, Mode, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = r#"
version: 1
root: triage
limits: {max_agents: 8}
tools:
  read: {scope: fs.read, args: {path: file}, cwd: .}
  mail: mail.send
  fetch: web.get
  sh: proc.run
  query: {scope: crm.read, context: {rows: {arg: limit}}}
  export: crm.export
  refund: {scope: pay.refund, context: {spend: {arg: amount}}}
agents:
  triage:
    scopes: [crm.read]
    hands_down: [fs.read, mail.send, web.get, proc.run, pay.refund]
    delegates: [support]
    ceilings: {rows: 100}
    budgets: {spend: 5000}
    ttl: 1h
  support:
    hands_down: [pay.refund]
    delegates: [finance]
    scopes:
      fs.read: {args: {path: {under: [kb/faq], except: ["**/.env*"]}}}
      web.get: {args: {url: {host: [docs.example.org]}}}
      proc.run: {args: {command: {shell: [git status]}}}
      mail.send: {args: {to: {email_domain: [acme.example]}, tag: {matches: "T-[0-9]+"}, body: any}}
  finance:
    scopes:
      pay.refund: {args: {amount: {min: 0, max: 2000}}, ask_unless: {amount: {max: 500}}}
"#;

fn changed(from: &str, to: &str) -> Sandbox {
    assert!(POLICY.contains(from), "{from}");
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", POLICY);
    sandbox.write("new.yaml", POLICY.replacen(from, to, 1));
    sandbox
}

#[track_caller]
pub(crate) fn report(sandbox: &Sandbox, args: &[&str], code: i32) -> Json {
    let ran = sandbox.run(&[&["diff", "--json", "--fail-on-widen"], args].concat());
    assert_eq!(ran.code, code, "{}{}", ran.out, ran.err);
    serde_json::from_str(&ran.out).unwrap()
}

fn root(sandbox: &Sandbox, policy: &str, mode: Mode, store: Store) -> Guard {
    let gate = Gate::builder().policy_file(sandbox.path(policy)).mode(mode).store(store);
    gate.build().unwrap().run(Some("r"), None).unwrap().root().clone()
}

/// Whether the engine lets the gain's example through, unasked.
pub(crate) fn passes(sandbox: &Sandbox, policy: &str, gain: &Json) -> bool {
    let (mut below, example) = (gain["chain"].as_array().unwrap()[1..].iter(), &gain["example"]);
    let root = root(sandbox, policy, Mode::Enforce, Store::memory());
    let agent = below.try_fold(root, |agent, name| agent.handoff(name.as_str().unwrap(), "", None));
    agent.is_ok_and(|agent| match example["handoff"].as_str() {
        Some(name) => agent.handoff(name, "", None).is_ok(),
        None => agent
            .admit(ToolCall::new(example["tool"].as_str().unwrap(), example["args"].clone()))
            .is_allowed(),
    })
}

#[test]
fn each_gain_has_an_example_that_only_the_new_policy_allows() {
    for (from, to, words) in [
        ("scopes: [crm.read]", "scopes: [crm.read, crm.export]", "can now call `export`"),
        ("[kb/faq]", "[kb]", "other values of `file`"),
        (r#", except: ["**/.env*"]"#, "", "other values of `file`"),
        ("[docs.example.org]", "['*.example.org']", "other values of `url`"),
        ("[git status]", "[git *]", "other values of `command`"),
        ("[acme.example]", "[acme.example, b.example]", "other values of `to`"),
        ("[acme.example]", "[acme.example], optional: true", "other values of `to`"),
        ("T-[0-9]+", "T-[0-9a-z]+", "other values of `tag`"),
        ("body: any", "body: any, bcc: any", "with the argument `bcc`"),
        ("body: any", "body: any, '*': any", "with any other argument"),
        ("{max: 500}", "{max: 600}", "without a person's approval"),
        (", ask_unless: {amount: {max: 500}}", "", "without a person's approval"),
        ("rows: 100", "rows: 200", "was rows <= 100, now rows <= 200"),
        ("delegates: [support]", "delegates: [support, finance]", "hand work to `finance`"),
    ] {
        let sandbox = changed(from, to);
        let gains = report(&sandbox, &["old.yaml", "new.yaml"], 2)["gains"].clone();
        let gain = &gains[0];
        assert!(
            gain["text"].as_str().unwrap().contains(words) && gain["certain"] == true,
            "{gains:#}"
        );
        assert!(
            passes(&sandbox, "new.yaml", gain) && !passes(&sandbox, "old.yaml", gain),
            "{gain:#}"
        );
    }
}

#[test]
fn every_kind_of_widening_fails_and_its_reverse_passes() {
    for (from, to, words) in [
        ("max: 2000", "max: 3000", "{min: 0, max: 3000}"),
        ("[kb/faq]", "[kb]", "`file`"),
        ("body: any", "body: any, cc: {max_length: 5, optional: true}", "`cc`"),
        ("spend: 5000", "spend: 5001", "use more spend in all"),
        ("ttl: 1h", "ttl: 2h", "act for longer"),
        ("limits: {max_agents: 8}", "", "start more agents"),
        (
            "limits: {max_agents: 8}",
            "limits: {max_agents: 8, approval_ttl: 48h}",
            "use an approval later",
        ),
        ("scopes: [crm.read]", "scopes: [crm.*]", "`crm.*`"),
        (
            "hands_down: [pay.refund]",
            "hands_down: [pay.refund, web.get]",
            "let a sub-agent call `fetch`",
        ),
        ("  export: crm.export", "  export: crm.export\n  dump: crm.read", "call `dump`"),
    ] {
        let sandbox = changed(from, to);
        assert!(
            report(&sandbox, &["old.yaml", "new.yaml"], 2)["gains"].to_string().contains(words),
            "{to}"
        );
        assert!(
            report(&sandbox, &["new.yaml", "old.yaml"], 0)["losses"].to_string().contains(words),
            "{to}"
        );
    }
}

#[test]
fn what_cannot_be_decided_counts_as_wider() {
    for (from, to) in
        [("T-[0-9]+", "T-[0-9][0-9]*"), ("rows: {arg: limit}", "rows: 1"), ("cwd: .", "cwd: kb")]
    {
        let gain = &report(&changed(from, to), &["old.yaml", "new.yaml"], 2)["gains"][0];
        assert!(
            gain["certain"] == false && gain["text"].as_str().unwrap().starts_with("may now"),
            "{gain}"
        );
    }
}

/// Whether `diff` finds a gain when the one tool of a small policy changes.
fn tool_widens(limits: &str, rules: &str, was: &str, now: &str) -> bool {
    let sandbox = Sandbox::new();
    for (file, tool) in [("old.yaml", was), ("new.yaml", now)] {
        let policy = format!(
            "{{version: 1, root: a, limits: {{{limits}}}, tools: {{pay: {{scope: pay.send, {tool}}}}}, \
             agents: {{a: {{scopes: {{pay.send: {{{rules}}}}}, ceilings: {{spend: 100}}}}}}}}"
        );
        sandbox.write(file, policy);
    }
    let ran = sandbox.run(&["diff", "old.yaml", "new.yaml", "--json"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    serde_json::from_str::<Json>(&ran.out).unwrap()["widens"] == true
}

#[test]
fn a_tools_entry_is_compared_by_what_it_does() {
    let spend = |own| format!("args: {{amount: {own}}}, context: {{spend: {{arg: amount}}}}");
    assert!(tool_widens("", "", &spend("total"), &spend("quantity")));
    assert!(!tool_widens(
        "",
        "",
        &spend("total"),
        &spend("total").replace("g: amount", "g: total")
    ));
    assert!(tool_widens("strict_metering: true", "", "", "context: {spend: 1}"));
    let optional_path = "args: {path: {under: [kb], optional: true}}";
    for (limits, rules, tight, loose) in [
        ("", "", "args: {amount: total}", ""),
        ("", "", "context: {spend: 5}", "context: {spend: 1}"),
        ("", "", "context: {egress: any}", "context: {egress: none}"),
        ("", "", "context: {spend: {arg: amount}}", ""),
        ("", optional_path, "recursive: true", ""),
        ("strict_metering: true", "", "", "metered: false"),
        ("", "args: {total: {max: 5}, '*': any}", "args: {amount: total}", "args: {amount: n}"),
    ] {
        assert!(tool_widens(limits, rules, tight, loose), "{tight} to {loose}");
        assert!(!tool_widens(limits, rules, loose, tight), "{loose} to {tight}");
    }
}

#[test]
fn a_change_that_grants_nothing_is_no_change() {
    for (from, to) in [
        ("ttl: 1h", "ttl: 3600 # an hour"),
        ("[kb/faq]", "[./kb/faq/]"),
        ("[acme.example]", "[ACME.example]"),
        ("  finance:\n", "  finance:\n    ttl: 9h\n"),
    ] {
        let sandbox = changed(from, to);
        sandbox.write("elsewhere/old.yaml", POLICY);
        let ran = sandbox.run(&["diff", "elsewhere/old.yaml", "new.yaml", "--fail-on-widen"]);
        assert_eq!(
            (ran.code, ran.out.as_str()),
            (0, "No agent gains or loses anything.\n"),
            "{to}"
        );
    }
}

#[test]
fn the_text_names_the_agent_and_a_bad_file_is_an_error() {
    let sandbox = changed("max: 2000", "max: 3000");
    let ran = sandbox.run(&["diff", "old.yaml", "new.yaml"]);
    let expected =
        "triage > support > finance\n  + can now call `refund` with other values of `amount`";
    assert!(
        ran.code == 0 && ran.out.starts_with(expected) && ran.out.contains("refund(amount=2001)"),
        "{ran:?}"
    );
    assert_eq!(sandbox.run(&["diff", "absent.yaml", "new.yaml"]).code, 1);
    sandbox.write("new.yaml", "version: 1\nrot: a");
    assert_eq!(sandbox.run(&["diff", "old.yaml", "new.yaml"]).code, 2);
}

fn replayed(mode: Mode, from: &str, to: &str) -> Vec<String> {
    let sandbox = changed(from, to);
    let root = root(&sandbox, "old.yaml", mode, Store::folder(sandbox.path(".subgrant")));
    let support = root.handoff("support", "", None).unwrap();
    let finance = support.handoff("finance", "", None).unwrap();
    for (agent, tool, args) in [
        (&root, "query", json!({"limit": 50})),
        (&support, "read", json!({"file": "kb/faq/a.md"})),
        (&support, "read", json!({"file": "kb/b.md"})),
        (&support, "mail", json!({"to": "a@acme.example", "tag": "T-1", "body": "hello"})),
        (&finance, "refund", json!({"amount": 400})),
        (&finance, "refund", json!({"amount": 300})),
    ] {
        agent.admit(ToolCall::new(tool, args)).finish().unwrap();
    }
    let ran = sandbox.run(&["diff", "old.yaml", "new.yaml", "--replay", "r", "--json"]);
    let report: Json = serde_json::from_str(&ran.out).unwrap();
    let told = |change: &Json| {
        let what = change["tool"].as_str().unwrap_or("handoff");
        format!("{what} {} {}", change["old"].as_str().unwrap(), change["new"].as_str().unwrap())
    };
    report["replay"][0]["changed"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn a_replay_lists_the_recorded_calls_whose_verdict_would_change() {
    for mode in [Mode::Observe, Mode::Enforce] {
        assert_eq!(replayed(mode, "[kb/faq]", "[kb]"), ["read deny allow"]);
        assert_eq!(replayed(mode, "{max: 500}", "{max: 350}"), ["refund allow ask"]);
        assert_eq!(replayed(mode, "spend: 5000", "spend: 500"), ["refund allow deny"]);
        assert_eq!(replayed(mode, ", body: any", ""), ["mail allow deny"]);
        assert_eq!(
            replayed(mode, "[finance]", "[]"),
            ["handoff allow deny", "refund allow deny", "refund allow deny"]
        );
    }
    assert_eq!(replayed(Mode::Enforce, "rows: 100", "rows: 10"), ["query allow deny"]);
    assert!(replayed(Mode::Observe, "body: any", "body: {max_length: 9}").is_empty());
    assert_eq!(
        replayed(Mode::Enforce, "body: any", "body: {max_length: 9}"),
        ["mail allow unknown"]
    );
}

#[test]
fn a_narrower_folder_gains_what_a_glob_excepted_above_it() {
    let sandbox = Sandbox::new();
    let write = |file: &str, folder: &str, glob: &str| {
        let reads = json!({"fs.read": {"args": {"path": {"under": [folder], "except": [glob]}}}});
        let (tools, agents) = (json!({"read": "fs.read"}), json!({"a": {"scopes": reads}}));
        let policy = json!({"version": 1, "root": "a", "tools": tools, "agents": agents});
        sandbox.write(file, policy.to_string());
    };
    let files = ["private/old.json", "private/new.json"];

    // From above, the glob matches the policy's own folder, and so all that is in it.
    write(files[0], "..", "private");
    write(files[1], "kb", "private");
    let example = &report(&sandbox, &files, 2)["gains"][0]["example"];
    let allows = |policy| {
        let guard = root(&sandbox, policy, Mode::Enforce, Store::memory());
        guard.admit(ToolCall::new("read", example["args"].clone())).is_allowed()
    };
    assert_eq!(files.map(allows), [false, true]);

    write(files[0], "..", "**/.env*");
    write(files[1], "kb", "**/.env*");
    assert_eq!(report(&sandbox, &files, 0)["gains"], json!([]));
}
