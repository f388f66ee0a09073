use serde_json::json;
use subgrant::evidence::Verifier;
use subgrant::{Gate, Policy, Run, Store, ToolCall};

const KEYS: &[&str] = &[
    "one_of",
    "not_one_of",
    "prefix",
    "matches",
    "under",
    "except",
    "host",
    "email_domain",
    "shell",
    "max",
];

/// The input is a rule's text, a line break and a value. Any text loads or is refused, a run that
/// starts verifies, and the value comes through as itself and as nothing else.
pub fn vars(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (text, value) = input.split_once('\n').unwrap_or((&input, "a"));
    for key in KEYS {
        let Some(run) = start(key, text, value) else { continue };
        passes(&run, value);
        let ledger = run.root().ledger_text().unwrap();
        let verdict = Verifier::new().verify(ledger.as_bytes()).unwrap();
        assert!(verdict.ok, "{:?}", verdict.failures);
    }
    for key in ["one_of", "matches"] {
        let Some(run) = start(key, "<${v}>", value) else { continue };
        assert!(passes(&run, &format!("<{value}>")));
        assert_eq!(passes(&run, &format!("<{text}>")), text == value);
    }
}

fn start(key: &str, text: &str, value: &str) -> Option<Run> {
    let policy = Policy::from_value(json!({
        "version": 1, "root": "a", "vars": ["v", "home"], "tools": {"t": "s.t", "u": "s.u"},
        "agents": {"a": {"scopes": {"s.t": {"args": {"x": {key: text}}}, "s.u": {"args": {
            "x": {"one_of": ["${v}", "${home}"]},
        }}}}},
    }));
    let gate = Gate::builder().policy(policy.ok()?).store(Store::memory()).build().unwrap();
    gate.run_with_vars(None, None, json!({"v": value, "home": value})).ok()
}

fn passes(run: &Run, argument: &str) -> bool {
    run.root().admit(ToolCall::new("t", json!({"x": argument}))).is_allowed()
}
