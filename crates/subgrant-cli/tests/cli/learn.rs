//! Observe, learn, enforce.

use serde_json::{Value as Json, json};
use subgrant::{Gate, Guard, Mode, Object, Run, Store, ToolCall};

use crate::sandbox::Sandbox;

fn observing(sandbox: &Sandbox, name: &str, policy: Option<&str>) -> Run {
    let gate = Gate::builder().mode(Mode::Observe).store(Store::folder(sandbox.path(".subgrant")));
    let gate = if let Some(file) = policy { gate.policy_file(sandbox.path(file)) } else { gate };
    gate.build().unwrap().run(Some(name), None).unwrap()
}

/// Learns from every observed run, checks the policy, and starts a run that enforces it.
#[track_caller]
fn enforcing(sandbox: &Sandbox) -> Run {
    let learned = sandbox.run(&["learn", "--exact", "-o", "subgrant.yaml"]);
    assert_eq!(learned.code, 0, "{learned:?}");
    let checked = sandbox.run(&["check", "--strict"]);
    assert_eq!(
        checked.code,
        0,
        "{}{}\n{}",
        checked.out,
        checked.err,
        sandbox.read("subgrant.yaml")
    );
    let gate = Gate::builder().policy_file(sandbox.path("subgrant.yaml")).store(Store::memory());
    gate.build().unwrap().run(None, None).unwrap()
}

fn allows(agent: &Guard, tool: &str, args: &Json) -> bool {
    agent.admit(ToolCall::new(tool, args.clone())).is_allowed()
}

/// A small generator, so that a seed means the same tree on every machine.
struct Dice(u64);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }

    fn pick<'a>(&mut self, from: &[&'a str]) -> &'a str {
        from[self.below(from.len())]
    }
}

/// What one agent did: its calls, and then its hand-offs.
struct Story {
    calls: Vec<(&'static str, Json)>,
    children: Vec<(&'static str, Story)>,
}

const AGENTS: &[&str] = &["support", "finance", "no", "Ünï cöde: #1", "010"];

fn story(dice: &mut Dice, sandbox: &Sandbox, depth: usize) -> Story {
    let calls = (0..dice.below(4) + usize::from(depth == 0)).map(|_| call(dice, sandbox)).collect();
    let count = if depth < 8 { dice.below(3) + usize::from(depth == 0) } else { 0 };
    Story {
        calls,
        children: (0..count)
            .map(|_| (dice.pick(AGENTS), story(dice, sandbox, depth + 1)))
            .collect(),
    }
}

fn call(dice: &mut Dice, sandbox: &Sandbox) -> (&'static str, Json) {
    let (tool, mut args) = match dice.below(6) {
        0 => {
            let file = dice.pick(&[
                "kb/a.md",
                "kb/deep/b.md",
                "out put/new.txt",
                "top.txt",
                "kb/../src/[id].tsx",
            ]);
            ("read_file", json!({"path": sandbox.path(file)}))
        }
        1 => (
            "web.fetch",
            json!({"url": dice.pick(&["https://a.example/x", "http://B.example:81", "https://[2001:db8::1]/"])}),
        ),
        2 => (
            "Send Mail",
            json!({"to": [dice.pick(&["Ana <a@acme.example>", "b@b.example, c@c.example"])], "body": "hi\n# x"}),
        ),
        3 => (
            "refund",
            json!({"amount": dice.below(90_000) as f64 / 100.0 - 5.0, "order_id": dice.below(1000)}),
        ),
        4 => (
            "run",
            json!({"command": dice.pick(&["git status", "cd api && ls $DIR 2>&1", "echo 'a: b'"])}),
        ),
        _ => ("ask", json!({"filter": {"any": [1, null]}, "limit": dice.below(50).to_string()})),
    };
    if dice.below(3) == 0 {
        args["dry-run"] = json!(dice.below(2) == 0);
    }
    (tool, args)
}

fn act(agent: &Guard, story: &Story, then: &dyn Fn(&Guard, &Story)) {
    for (tool, args) in &story.calls {
        let permit = agent.admit(ToolCall::new(tool, args.clone()));
        assert_eq!(permit.message(), None);
        permit.finish().unwrap();
    }
    then(agent, story);
    for (name, below) in &story.children {
        act(&agent.handoff(name, "", None).unwrap(), below, then);
    }
}

#[test]
fn over_random_teams_a_learned_policy_blocks_nothing_seen_and_denies_the_unseen() {
    for seed in 0..12 {
        let (sandbox, mut dice) = (Sandbox::new(), Dice(seed));
        let stories = [story(&mut dice, &sandbox, 0), story(&mut dice, &sandbox, 0)];
        for (name, story) in ["one", "two"].iter().zip(&stories) {
            act(observing(&sandbox, name, None).root(), story, &|_, _| {});
        }
        let unseen = json!({
            "path": sandbox.path("private/pay.txt"), "url": "https://a.example.net/", "to": "x@example.net",
            "amount": 2000, "command": "git status; rm x",
        });
        let overreach = |agent: &Guard, story: &Story| {
            assert!(
                !allows(agent, "drop_table", &json!({}))
                    && agent.handoff("stranger", "", None).is_err()
            );
            for (tool, args) in &story.calls {
                let changes =
                    unseen.as_object().unwrap().iter().filter(|(name, _)| args.get(name).is_some());
                for (name, value) in changes.chain([(&"bcc".to_owned(), &json!("x"))]) {
                    let mut args = args.clone();
                    args[name] = value.clone();
                    assert!(!allows(agent, tool, &args), "seed {seed}: {tool} {args}");
                }
            }
        };
        stories.iter().for_each(|story| act(enforcing(&sandbox).root(), story, &overreach));
        assert_eq!(
            sandbox.run(&["learn", "--exact", "two", "one"]).out,
            sandbox.read("subgrant.yaml")
        );
    }
}

#[test]
fn each_agent_gets_only_its_own_tools_and_edges() {
    let sandbox = Sandbox::new();
    let lead = observing(&sandbox, "r", None).root().handoff("lead", "", None).unwrap();
    assert!(allows(&lead.handoff("worker", "", None).unwrap(), "query", &json!({"rows": 4200})));

    let run = enforcing(&sandbox);
    let lead = run.root().handoff("lead", "", None).unwrap();
    let worker = lead.handoff("worker", "", None).unwrap();
    let verdicts = [(&worker, 5300), (&worker, 5301), (&worker, -1), (&lead, 1), (run.root(), 1)];
    let verdicts = verdicts.map(|(agent, rows)| allows(agent, "query", &json!({"rows": rows})));
    assert_eq!(verdicts, [true, false, false, false, false]);
    assert!(
        run.root().handoff("worker", "", None).is_err() && !allows(&worker, "query", &json!({}))
    );
    assert!(
        sandbox
            .read("subgrant.yaml")
            .contains("rows: {min: 0, max: 5300}  # seen 4200; widened to zero, and by 25%")
    );
}

#[test]
fn a_default_that_a_call_relied_on_still_passes_and_is_not_opened_up() {
    let sandbox = Sandbox::new();
    let defaults = Object::from([("limit", 100.into()), ("mode", subgrant::Value::from("read"))]);
    let list = |run: &Run, args| {
        run.root().admit(ToolCall::new("list", args).defaults(defaults.clone())).is_allowed()
    };
    let run = observing(&sandbox, "r", None);
    assert!(list(&run, json!({"limit": 5})) && list(&run, json!({})));

    let run = enforcing(&sandbox);
    assert!(list(&run, json!({"limit": 5})) && list(&run, json!({})));
    assert!(!list(&run, json!({"mode": "write"})));
}

#[test]
fn every_rule_that_is_wider_than_the_evidence_says_so() {
    let sandbox = Sandbox::new();
    let run = observing(&sandbox, "r", None);
    let long = format!("https://a.example/{}", "a".repeat(20_000));
    let calls = [
        json!({"url": "https://a.example/", "link": long, "text": "a@b.example", "folder": sandbox.path(""), "n": 1, "message": {"to": "a@b.example"}, "cmd": "ls $DIR"}),
        json!({"url": "not a URL", "link": "https://a.example/", "text": "b@b.example", "folder": sandbox.path("kb"), "n": 1e15}),
    ];
    assert!(calls.iter().all(|args| allows(run.root(), "t", args)));
    let run = enforcing(&sandbox);
    assert!(calls.iter().all(|args| allows(run.root(), "t", args)));

    let policy = sandbox.read("subgrant.yaml");
    for line in [
        r#"url: {one_of: ["https://a.example/", "not a URL"]}  # REVIEW"#,
        "link: any  # REVIEW",
        "text: any  # free text",
        "message: any  # REVIEW",
        r#"["ls *"], optional: true}  # REVIEW"#,
        "./.subgrant]}  # REVIEW",
    ] {
        assert!(policy.contains(line), "{line} is not in\n{policy}");
    }
}

#[test]
fn a_target_that_fits_no_rule_is_held_to_the_values_seen() {
    let cases = [
        ("path", ["", "src"], "/etc"),
        ("file", ["s3://b/a.csv", "~/a.txt"], "s3://pay/a.csv"),
        ("url", ["a.example/x", "https://a.example/"], "https://example.net/"),
        ("command", ["ls > a", "pwd"], "rm a"),
        ("to", ["a@acme.example", "support"], "x@example.net"),
        ("host", ["a.example", "db1"], "example.net"),
        ("table", ["orders", "items"], "salaries"),
    ];
    let sandbox = Sandbox::new();
    let play = |run: &Run| {
        for (name, seen, _) in cases {
            assert!(seen.iter().all(|value| allows(run.root(), name, &json!({name: value}))));
        }
        assert!(allows(run.root(), "fly", &json!({"to": "Oslo", "action": "book a seat"})));
    };
    play(&observing(&sandbox, "r", None));
    let run = enforcing(&sandbox);
    play(&run);
    for (name, _, unseen) in cases {
        assert!(!allows(run.root(), name, &json!({name: unseen})), "{name}");
    }
    assert!(allows(run.root(), "fly", &json!({"to": "Rome", "action": "find a fare"})));
}

#[test]
fn a_shadow_run_keeps_its_tool_map_and_marks_what_would_have_been_stopped() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "first.yaml",
        "version: 1\nroot: desk\ntools: {open: {scope: fs.read, args: {path: name}, cwd: work}}\n\
         agents: {desk: {scopes: {fs.read: {args: {path: {under: [work/kb]}}}}}}",
    );
    let run = observing(&sandbox, "r", Some("first.yaml"));
    let open = |run: &Run, args| {
        run.root()
            .admit(ToolCall::new("open", args).defaults([("name", "faq/index.md")].into()))
            .is_allowed()
    };
    assert!(open(&run, json!({"name": "kb/a.md"})) && open(&run, json!({})));
    assert!(allows(run.root(), "ping", &json!({})));

    let run = enforcing(&sandbox);
    assert!(
        open(&run, json!({"name": "kb/b.md"}))
            && open(&run, json!({}))
            && !open(&run, json!({"name": "hr/a.md"}))
    );
    let policy = sandbox.read("subgrant.yaml");
    assert!(
        policy.contains("root: desk") && policy.contains("under: [./work/faq, ./work/kb]"),
        "{policy}"
    );
    assert!(
        policy.contains("fs.read:  # 2 calls; REVIEW: the run's own policy would have stopped 1")
    );
}

#[test]
fn an_enforced_run_teaches_its_allows_and_not_its_denials() {
    let sandbox = Sandbox::new();
    sandbox.write("first.yaml", "version: 1\nroot: a\ntools: {pay: pay.x, drop: db.x}\nagents: {a: {scopes: {pay.x: {args: {n: {max: 99}, '*': any}}}}}");
    let gate = Gate::builder()
        .policy_file(sandbox.path("first.yaml"))
        .store(Store::folder(sandbox.path(".subgrant")));
    let run = gate.build().unwrap().run(Some("r"), None).unwrap();
    assert!(allows(run.root(), "pay", &json!({"n": 8, "memo": "x"})));
    assert!(
        !allows(run.root(), "pay", &json!({"n": 500})) && !allows(run.root(), "drop", &json!({}))
    );
    let policy = sandbox.run(&["learn", "--exact", "r"]).out;
    assert!(
        policy.contains("{min: 0, max: 10}")
            && policy.contains("\"*\": any  # REVIEW")
            && !policy.contains("drop"),
        "{policy}"
    );
}

#[test]
fn a_recording_that_is_empty_or_unreadable_is_an_error_and_writes_nothing() {
    let sandbox = Sandbox::new();
    observing(&sandbox, "idle", None);
    assert!(allows(observing(&sandbox, "r", None).root(), "pay", &json!({"n": 1})));
    let ledger = sandbox.read(".subgrant/runs/r.jsonl");
    sandbox.write("empty", "");
    sandbox.write("junk", b"\xc0 junk\n");
    sandbox.write("edited", ledger.replace("\"n\":1", "\"n\":9"));
    sandbox.write("out.yaml", "mine");
    for (ledgers, code, cause) in [
        (&["idle"][..], 1, "no call"),
        (&["r", "empty"], 1, "empty holds no entries"),
        (&["junk"], 1, "not a subgrant ledger"),
        (&["absent"], 1, "absent"),
        (&["edited"], 2, "does not verify"),
    ] {
        let ran = sandbox.run(&[&["learn", "-o", "out.yaml"], ledgers].concat());
        assert!(ran.code == code && ran.err.contains(cause), "{ran:?}");
        assert_eq!(sandbox.read("out.yaml"), "mine");
    }

    assert_eq!(sandbox.run(&["learn", "r", "-o", ".subgrant/runs/r.jsonl"]).code, 1);
    assert_eq!(sandbox.run(&["learn", "r", "-o", "out.yaml"]).code, 0);
    assert_eq!(sandbox.read("out.yaml.bak"), "mine");
    sandbox.write("resaved", format!("\u{feff}{}{{\"torn", ledger.replace('\n', "\r\n")));
    assert_eq!(sandbox.run(&["learn", "resaved"]).out, sandbox.read("out.yaml"));
}

#[test]
fn a_bundle_reads_as_its_ledger_does() {
    let sandbox = Sandbox::new();
    assert!(allows(observing(&sandbox, "r", None).root(), "pay", &json!({"n": 1})));
    assert_eq!(sandbox.run(&["export", "r", "-o", "bundle.json"]).code, 0);
    assert_eq!(sandbox.run(&["learn", "bundle.json", "-o", "p.yaml"]).code, 0);
    assert_eq!(sandbox.run(&["learn", "r"]).out, sandbox.read("p.yaml"));
    for command in
        [&["why", "LEDGER", "2"][..], &["diff", "p.yaml", "p.yaml", "--replay", "LEDGER"]]
    {
        let [ours, theirs] = ["r", "bundle.json"].map(|ledger| {
            let named = command.iter().map(|&word| if word == "LEDGER" { ledger } else { word });
            sandbox.run(&named.collect::<Vec<_>>())
        });
        assert_eq!((theirs.code, theirs.out), (0, ours.out), "{}", theirs.err);
    }
}
