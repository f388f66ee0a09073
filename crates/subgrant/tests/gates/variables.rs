//! No value of a variable acts as a glob, a pattern or a second segment of a path.
//!
//! The model is plain text: a rule admits its own text with the value put in, and not that text
//! with any other value. A value that starts no run admits nothing.

use fastrand::Rng;
use serde_json::{Value, json};
use subgrant::{Gate, Policy, Store, ToolCall};

/// What values are made of: names, and the syntax of each kind of rule.
const PIECES: &[&str] = &[
    "a",
    "b",
    "t1",
    "t2",
    "é",
    "_",
    "-",
    ".",
    "..",
    "/",
    "\\",
    "*",
    "**",
    "?",
    "[",
    "]",
    "[a-z]",
    "{",
    "}",
    "{a,b}",
    ",",
    "!",
    "@read-only",
    " ",
    "'",
    "\"",
    ";",
    "|",
    "(",
    ")",
    ".*",
    "+",
    "^",
    "$",
    "${v}",
    "~",
    ":",
    "%",
    "#",
    "=",
    "\n",
    "\0",
    "。",
    "/0",
];

/// The names of others, which no other value may reach.
const STRANGERS: &[&str] = &["a", "b", "t1", "t2", "ab", "zz"];

struct Case {
    rule: Value,
    /// Arguments, with `NAME` for a name. The first is the one that the rule means.
    arguments: &'static [&'static str],
    /// Whether the rule lists what it refuses.
    refuses: bool,
}

fn cases() -> Vec<Case> {
    let admits = |rule, arguments| Case { rule, arguments, refuses: false };
    let refuses = |rule, arguments| Case { rule, arguments, refuses: true };
    let tables = |name| json!({"sql": {"allow": ["select"], "tables": [name]}});
    vec![
        admits(json!({"one_of": "${v}"}), &["NAME"]),
        admits(json!({"prefix": "k/${v}/"}), &["k/NAME/x", "k/NAME/a/x", "k/NAME/b/x"]),
        admits(json!({"matches": "k-${v}"}), &["k-NAME"]),
        admits(json!({"matches": "(?x) k ${v}"}), &["kNAME"]),
        admits(
            json!({"under": "/none/${v}"}),
            &["/none/NAME/x", "/none/NAME/a/x", "/none/NAME/b/x"],
        ),
        refuses(json!({"except": "/none/${v}/**"}), &["/none/NAME/x", "/none/NAME/a/x"]),
        refuses(json!({"except": "/none/{q,${v}}"}), &["/none/NAME"]),
        refuses(json!({"except": ["${v}"]}), &["/none/NAME"]),
        admits(
            json!({"host": "${v}.k.example"}),
            &["http://NAME.k.example", "http://a.NAME.k.example"],
        ),
        admits(json!({"host": "${v}"}), &["http://NAME/"]),
        admits(json!({"email_domain": "${v}.example"}), &["x@NAME.example"]),
        admits(json!({"shell": "echo ${v}"}), &["echo NAME", "echo NAME a"]),
        admits(json!({"shell": "${v}"}), &["NAME"]),
        admits(tables("${v}.orders"), &["select 1 from NAME.orders"]),
        admits(tables("${v}"), &["select 1 from NAME"]),
    ]
}

#[test]
fn a_value_reaches_its_own_name_and_no_other() {
    let mut rng = Rng::with_seed(4);
    for Case { rule, arguments, refuses } in cases() {
        let policy = Policy::from_value(json!({
            "version": 1, "root": "a", "vars": ["v"], "tools": {"t": "s.t"},
            "agents": {"a": {"scopes": {"s.t": {"args": {"x": rule}}}}},
        }));
        let gate = Gate::builder().policy(policy.unwrap()).store(Store::memory()).build().unwrap();
        let mixed = (0..300).map(|_| {
            (0..rng.usize(2..5)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>()
        });
        for value in PIECES.iter().chain(STRANGERS).map(ToString::to_string).chain(mixed) {
            let Ok(run) = gate.run_with_vars(None, None, json!({"v": value})) else {
                assert!(!STRANGERS.contains(&value.as_str()), "{rule} refuses {value}");
                continue;
            };
            let is_reached = |argument: &str, name| {
                let argument = argument.replace("NAME", name);
                run.root().admit(ToolCall::new("t", json!({"x": argument}))).is_allowed() != refuses
            };
            for stranger in STRANGERS {
                if *stranger == value {
                    assert!(is_reached(arguments[0], stranger), "{rule} misses {value}");
                } else {
                    let reached = arguments.iter().find(|it| is_reached(it, stranger));
                    assert_eq!(reached, None, "{rule} with {value:?} reaches {stranger}");
                }
            }
            assert!(!is_reached(arguments[0], "ls"), "{rule} with {value:?} reaches ls");
        }
    }
}
