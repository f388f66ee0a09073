//! The policy file: the forms that people save it in, its faults, and its limits.

use std::fs;

use serde_json::json;
use subgrant::internal::source::{Document, Known};
use subgrant::{Gate, Object, Policy, Store, ToolCall};

const DESK: &str = include_str!("../../../../tests/scenarios/desk/subgrant.yaml");

/// A policy whose one agent is `a`, on line 5.
fn with_agent(body: &str) -> String {
    let tools = "{read: fs.read, query: {scope: crm.read, context: {rows: {arg: limit}}}}";
    format!("version: 1\nroot: a\ntools: {tools}\nagents:\n  a: {body}\n")
}

fn same(a: &str, b: &str) {
    let [a, b] = [a, b].map(|text| Policy::parse(text).unwrap_or_else(|error| panic!("{error}")));
    assert_eq!(a.compiled(), b.compiled());
}

#[track_caller]
fn refused(text: &str, expected: &str) {
    let error = Policy::parse(text).unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
    assert!(!error.is_unreadable());
}

fn allows(policy: &str, tool: &str, args: serde_json::Value) -> bool {
    let gate = Gate::builder().policy(Policy::parse(policy).unwrap()).store(Store::memory());
    let run = gate.build().unwrap().run(None, None).unwrap();
    run.root().admit(ToolCall::new(tool, args)).is_allowed()
}

#[test]
fn editors_habits_change_nothing() {
    same(DESK, &format!("\u{feff}{}", DESK.replace('\n', "\r\n")));
    same(DESK, &format!("---\n{}\n...\n", DESK.replace('\n', "  # café\n\n")));
    same(DESK, &format!("{DESK}---\n"));
    same(DESK, DESK.trim_end());
    for spelling in ["5400", "\"5400\"", "1h30m", "1h 30m", "1.5h", "5400s"] {
        same(DESK, &DESK.replace("90m", spelling));
    }
}

#[test]
fn json_and_a_value_load_as_yaml_does() {
    let yaml =
        "version: 1\nroot: 支援😀\ntools: {läs: fs.read}\nagents: {支援😀: {scopes: [fs.read]}}";
    let value = json!({
        "version": 1, "root": "支援😀", "tools": {"läs": "fs.read"},
        "agents": {"支援😀": {"scopes": ["fs.read"]}},
    });
    same(yaml, &value.to_string());
    same(yaml, &format!("{value:#}").replace("  ", "\t"));
    same(yaml, &format!("{value:#}").replace(": ", ":\t"));
    // As Python's `json.dump` writes it.
    same(yaml, &value.to_string().replace('😀', r"\ud83d\ude00").replace('ä', r"\u00e4"));
    assert_eq!(
        Policy::from_value(value).unwrap().compiled(),
        Policy::parse(yaml).unwrap().compiled()
    );
}

#[test]
fn scopes_are_a_list_a_mapping_or_a_mix() {
    let mapping = with_agent("{scopes: {crm.read: null, fs.read: {ask: true}}}");
    same(&mapping, &with_agent("{scopes: [crm.read, fs.read: {ask: true}]}"));
    same(&mapping, &with_agent("{scopes: [{crm.read: {}, fs.read: {ask: true}}]}"));
    same(&with_agent("{scopes: fs.read}"), &with_agent("{scopes: [fs.read, fs.read]}"));
}

#[test]
fn anchors_and_merge_keys_expand() {
    let shared = "x-a: &a {ttl: 1, scopes: &s [fs.read]}\nx-b: &b {ttl: 2, ceilings: {rows: 5}}\n";
    let plain = with_agent("{ttl: 1, scopes: [fs.read], ceilings: {rows: 9}}");
    same(&plain, &(shared.to_owned() + &with_agent("{ceilings: {rows: 9}, <<: [*a, *b]}")));
    same(
        &plain,
        &(shared.to_owned() + &with_agent("{<<: *b, ttl: 1, scopes: *s, ceilings: {rows: 9}}")),
    );
}

#[test]
fn text_is_never_retyped() {
    let words =
        ["no", "on", "Yes", "010", "0x1F", "0o7", "+15550100", "12:30", "1_000", "2026-01-02"];
    let rule = |key| {
        with_agent(&format!(
            "{{scopes: {{fs.read: {{args: {{x: {{{key}: [{}]}}}}}}}}}}",
            words.join(", ")
        ))
    };
    for word in words {
        assert!(allows(&rule("one_of"), "read", json!({"x": word})), "{word}");
        assert!(!allows(&rule("not_one_of"), "read", json!({"x": word})), "{word}");
    }
    for retyped in
        [json!(false), json!(true), json!(8), json!(10), json!(31), json!(750), json!(1000)]
    {
        assert!(!allows(&rule("one_of"), "read", json!({"x": retyped})), "{retyped}");
    }
    refused(&with_agent("{ceilings: {rows: 010}}"), r#"found the text "010""#);
    refused(&with_agent("{ttl: 010}"), r#"found the text "010""#);
    refused(&with_agent("{scopes: {fs.read: {ask: no}}}"), "`ask` is `true` or `false`");
    refused(&with_agent("{ceilings: {rows: 123456789012345678901}}"), "too large to hold exactly");
}

#[test]
fn a_misspelt_key_is_refused_at_every_level() {
    for (right, wrong) in [
        ("tools:", "Tools:"),
        ("max_depth:", "maxDepth:"),
        ("context:", "contxt:"),
        ("arg:", "args:"),
        ("hands_down:", "hands-down:"),
        ("budgets:", "budget:"),
        ("ask_unless:", "askUnless:"),
        ("under:", "Under:"),
        ("except:", "exept:"),
        ("optional:", "optinal:"),
        ("min:", "MIN:"),
    ] {
        let at = DESK.find(&format!(" {right}")).or(DESK.find(right)).unwrap();
        let line = DESK[..=at].lines().count();
        let error =
            Policy::parse(&format!("{}{}", &DESK[..at], DESK[at..].replacen(right, wrong, 1)))
                .unwrap_err();
        let [right, wrong] = [right, wrong].map(|key| key.trim_end_matches(':'));
        let error = error.to_string();
        assert!(error.starts_with(&format!("policy:{line}:")), "{error}");
        assert!(error.contains(&format!("\"{wrong}\": did you mean `{right}`?")), "{error}");
    }
}

#[test]
fn a_name_that_refers_to_nothing_is_refused() {
    refused(&DESK.replace("root: triage", "root: Triage"), "did you mean `triage`?");
    refused(&DESK.replace("[support, finance]", "[suport]"), "did you mean `support`?");
    refused(&DESK.replace("rows: 100000", "Rows: 100000"), "did you mean `rows`?");
    refused(&DESK.replace("{rows: {arg", "{row: {arg"), "no tool reports \"rows\"");
    refused(&DESK.replace("calls: 200", "call: 200"), "did you mean `calls`?");
    refused(&DESK.replace("{egress: any}", "{egress: Any}"), "did you mean `any`?");
    refused(&with_agent("{scopes: [fs.*, fs.raed: {ask: true}]}"), "did you mean `fs.read`?");
    refused(&with_agent("{scopes: [crm.*, query: {ask: true}]}"), "did you mean `crm.read`?");
}

#[test]
fn a_slip_never_leaves_a_grant_without_its_rule() {
    refused(
        &with_agent("\n    scopes:\n      fs.read:\n      args: {x: any}"),
        "8:7: `args` stands where a scope",
    );
    refused(&with_agent("{ttl: 1, ttl: 2}"), r#"5:15: the key "ttl" is repeated"#);
    refused(&with_agent("{ttl: }"), "but found nothing");
    refused(&with_agent("{scopes: {fs.read: {args: }}}"), "expected a mapping");
    refused(
        &with_agent("{scopes: {fs.read: {args: {x: {under: [/], resolved_in: /}}}}}"),
        "unknown rule",
    );
    refused(&with_agent("{scopes: {fs.read: {args: {*: any}}}}"), "needs quotes");
    refused(&with_agent("{scopes: !include more.yaml}"), "tags are not supported");
    refused(&DESK.replace("\"**/.env*\"", "“**/.env*”"), "curly quote");
    refused(
        &DESK.replace("[\"**/.env", "[ // secrets\n          \"**/.env"),
        "a comment starts with `#`",
    );
    refused(&DESK.replace("root: ", "root:\u{a0}"), "no-break space");
    refused(&format!("{DESK}---\n{DESK}"), "a second document");
    refused(&DESK.replace("        ask_unless", "\0        ask_unless"), "NUL");
    refused(&DESK.replace("version: 1", "version: 2"), "the only version");
    refused("# nothing yet\n", "expected a policy");
}

#[test]
fn every_fault_is_listed_with_its_line() {
    let rules = "{args: {x: {mxa: 1}, y: {host: [a.example, 'b c']}}, Ask: true}";
    let error =
        Policy::parse(&with_agent(&format!("\n    ttl: soon\n    scopes: {{fs.read: {rules}}}")));
    let error = error.unwrap_err().to_string();
    let places: Vec<&str> =
        error.lines().filter_map(|l| l.strip_prefix("policy:")?.split(": ").next()).collect();
    assert_eq!(places, ["6:10", "7:35", "7:66", "7:76"], "{error}");
    assert!(error.contains("\n    6 |     ttl: soon\n      |          ^\n"), "{error}");

    let value =
        json!({"version": 1, "root": "a", "agents": {"a": {"scopes": ["x.y", "X Y"]}, "b": {}}});
    assert!(
        Policy::from_value(value)
            .unwrap_err()
            .to_string()
            .starts_with("policy: agents.a.scopes.1: ")
    );
}

#[test]
fn a_budget_must_be_reported_by_a_whole_scope() {
    let policy = |tools| json!({"version": 1, "root": "a", "tools": tools, "agents": {"a": {"scopes": ["pay.send"], "budgets": {"spend": 9}}}});
    let load = |tools, computing: &[&str]| {
        let document = Document::of("policy".into(), &policy(tools).into()).unwrap();
        Policy::compile(&document, None, Known { computing, ..Known::default() })
    };
    let declared = json!({"scope": "pay.send", "context": {"spend": {"arg": "amount"}}});
    let (bare, mixed) = (
        json!({"card": "pay.send", "wire": "pay.send"}),
        json!({"card": declared, "wire": "pay.send"}),
    );
    assert!(load(bare.clone(), &[]).unwrap_err().to_string().contains("no tool reports \"spend\""));
    assert!(
        load(bare.clone(), &["card"]).unwrap_err().to_string().contains("`wire` does not report")
    );
    assert!(load(mixed.clone(), &[]).unwrap_err().to_string().contains("`wire` does not report"));
    assert!(
        load(mixed.clone(), &["wirr"]).unwrap_err().to_string().contains("did you mean `wire`?")
    );
    load(bare, &["card", "wire", "since_removed"]).unwrap();

    // A function that forgets the field does not spend for free.
    let gate = Gate::builder().policy(load(mixed, &["wire"]).unwrap()).store(Store::memory());
    let run = gate
        .context_fn("wire", |args: &Object| Ok(args.clone()))
        .build()
        .unwrap()
        .run(None, None)
        .unwrap();
    assert!(run.root().admit(ToolCall::new("wire", json!({"spend": 9}))).is_allowed());
    assert!(!run.root().admit(ToolCall::new("wire", json!({}))).is_allowed());
}

#[test]
fn input_past_a_limit_is_refused() {
    refused(&"#".repeat((8 << 20) + 1), "limit of 8 MiB");
    refused(&format!("x-a: {}{}", "[".repeat(40), "]".repeat(40)), "32 levels");
    refused(&format!("x-a:\n{}a", "- ".repeat(50_000)), "32 levels");
    assert!(Policy::parse(&"[".repeat(100_000)).is_err());
    let chain = |count: usize, width: usize| {
        let link = |n: usize| {
            format!("x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); width].join(","))
        };
        format!("x-0: &a0 [x]\n{}", (1..count).map(link).collect::<String>())
    };
    refused(&chain(12, 9), "1000000 values");
    refused(&chain(40, 1), "32 levels");
    refused(
        &format!("x-a: &a {}\nx-b: [{}]", "a".repeat(10_000), "*a,".repeat(1_000)),
        "8 MiB of text",
    );
    refused("x-a: &a [*a]", "cannot hold itself");
    let args: Vec<String> = (0..21).map(|n| format!("x{n}: {{shell: *p}}")).collect();
    let agent = with_agent(&format!("{{scopes: {{fs.read: {{args: {{{}}}}}}}}}", args.join(",")));
    refused(&format!("x-p: &p [{}]\n{agent}", "ls,".repeat(1_000)), "20000 patterns");
}

#[test]
fn a_missing_file_is_unreadable_and_another_encoding_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yml");
    assert!(Policy::load(&path).unwrap_err().is_unreadable());
    fs::write(
        &path,
        format!("\u{feff}{DESK}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    assert!(Policy::load(&path).unwrap_err().to_string().contains("save it as UTF-8"));
}

#[test]
fn a_broken_edit_stops_new_runs_and_spares_live_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("subgrant.yaml");
    fs::write(&path, DESK).unwrap();
    let gate = Gate::builder()
        .policy_file(&path)
        .store(Store::folder(folder.path().join("store")))
        .build()
        .unwrap();
    let live = gate.run(Some("live"), None).unwrap();
    fs::write(&path, DESK.replace("ceilings:", "ceiling:")).unwrap();

    for run in [live, gate.run(Some("live"), None).unwrap()] {
        let query = |rows| {
            run.root().admit(ToolCall::new("crm_query", json!({"limit": rows}))).is_allowed()
        };
        assert!(query(10) && !query(100_001));
    }
    assert!(
        gate.run(Some("new"), None).unwrap_err().to_string().contains("did you mean `ceilings`?")
    );
    assert_eq!(gate.store().runs().unwrap(), ["live"]);
}
