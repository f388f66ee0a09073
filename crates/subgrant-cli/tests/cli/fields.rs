//! What `check`, `why`, `diff` and `learn` say of fields, alternatives and tool patterns.

use serde_json::{Value, json};
use subgrant::{Gate, Mode, Store, ToolCall};

use crate::sandbox::Sandbox;

const POLICY: &str = r#"version: 1
root: clerk
tools:
  order: shop.order
  push: {scope: repo.write, cwd: {arg: dir}, empty_is_absent: true}
  "get_*": shop.read
agents:
  clerk:
    scopes:
      shop.read:
      shop.order:
        args:
          o.items[].qty: {max: 20}
          o.to: {any_of: [{one_of: [home]}, {prefix: shop-}]}
      repo.write:
        args:
          - {owner: {one_of: [acme]}, repo: {one_of: [shop]}}
          - {owner: {one_of: [bolt]}, repo: {one_of: [docs]}}
"#;

fn printed(sandbox: &Sandbox, args: &[&str]) -> Value {
    let ran = sandbox.run(&[args, &["--json"]].concat());
    serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"))
}

fn edited(from: &str, to: &str) -> Sandbox {
    assert!(POLICY.contains(from));
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", POLICY);
    sandbox.write("subgrant.yaml", POLICY.replacen(from, to, 1));
    sandbox
}

fn record(sandbox: &Sandbox, mode: Mode, calls: &[(&str, Value)]) {
    let gate = Gate::builder().policy_file(sandbox.path("old.yaml")).mode(mode);
    let gate = gate.store(Store::folder(sandbox.path(".subgrant"))).build().unwrap();
    let run = gate.run(Some("r"), None).unwrap();
    for (tool, args) in calls {
        let call = ToolCall::new(tool, args.clone()).capture(subgrant::Capture::PreHookOnly);
        drop(run.root().admit(call));
    }
}

#[test]
fn check_warns_of_what_binds_nothing() {
    for (from, to, line, words) in [
        ("items[]", "items[0]", 13, "write `a[].b`"),
        ("o.items[].qty", "o.*", 13, "takes only `any`"),
        ("{prefix: shop-}", "{prefix: ho}", 14, "passes all that"),
        ("{prefix: shop-}", "{one_of: []}", 14, "can never pass"),
        ("{owner: {one_of: [bolt]}, repo: {one_of: [docs]}}", "{\"*\": any}", 17, "mapping 2"),
        ("[docs]", "[]", 18, "can never pass"),
    ] {
        let report = printed(&edited(from, to), &["check"]);
        let is_it = |it: &Value| it["line"] == line && it["message"].to_string().contains(words);
        assert!(report["warnings"].as_array().unwrap().iter().any(is_it), "{to}: {report}");
    }
    for (from, to) in
        [("{prefix: shop-}", "{resolved_in: /, under: [/]}"), ("one_of: [docs]", "oneof: [a]")]
    {
        let ran = edited(from, to).run(&["check"]);
        assert_eq!((ran.code, ran.err.matches("unknown ").count()), (2, 1), "{ran:?}");
    }
}

#[test]
fn why_names_the_field_and_the_change() {
    let sandbox = edited("", "");
    let order = |item: Value, to: &str| ("order", json!({"o": {"items": [item], "to": to}}));
    let calls = [
        order(json!({"qty": 21}), "home"),
        order(json!({"qty": 1, "gift": true}), "home"),
        order(json!({"qty": 1}), "away"),
        ("push", json!({"owner": "acme", "repo": "wiki"})),
    ];
    record(&sandbox, Mode::Enforce, &calls);
    // The root and its checkpoint come first.
    for (seq, line, words) in [
        ("2", 13, "raise the `max` of `o.items[].qty` to 21"),
        ("3", 12, "add `o.items[].gift: any` to `args`"),
        ("4", 14, "takes in \"away\" to the `any_of` of `o.to`"),
        ("5", 16, "add \"wiki\" to the `one_of` of `repo`"),
    ] {
        let said = sandbox.run(&["why", "r", seq]).out;
        assert!(said.contains(words) && said.contains(&format!("old.yaml:{line}:")), "{said}");
    }
}

#[test]
fn diff_shows_each_gain_and_takes_no_loss_for_one() {
    for (from, to, words) in [
        ("max: 20", "max: 30", "other values of `o.items[].qty`"),
        ("[home]", "[home, work]", "other values of `o.to`"),
        ("{max: 20}", "{max: 20}\n          o.note: any", "the field `o.note`"),
        ("[docs]", "[docs, shop]", "other values of"),
        ("get_*", "ge*", "call `ge*`"),
    ] {
        let sandbox = edited(from, to);
        let said = sandbox.run(&["diff", "old.yaml", "subgrant.yaml"]).out;
        assert!(said.contains(words) && !said.contains("may now"), "{said}");
        let back = printed(&sandbox, &["diff", "subgrant.yaml", "old.yaml"]);
        assert_eq!(back["gains"], json!([]), "{to}");
    }
}

#[test]
fn a_replay_judges_the_recorded_fields() {
    let sandbox = edited("max: 20", "max: 2");
    let order = |qty| ("order", json!({"o": {"items": [{"qty": qty}], "to": "home"}}));
    record(&sandbox, Mode::Enforce, &[order(2), order(3)]);
    let said = printed(&sandbox, &["diff", "old.yaml", "subgrant.yaml", "--replay", "r"]);
    let changed = said["replay"].to_string();
    assert!(
        changed.matches("\"seq\"").count() == 1 && changed.contains(r#""new":"deny""#),
        "{said}"
    );
}

#[test]
fn learn_keeps_what_a_tool_means() {
    let sandbox = edited("", "");
    record(&sandbox, Mode::Observe, &[("get_a", json!({})), ("push", json!({"repo": "shop"}))]);
    let said = sandbox.run(&["learn", "--exact", "r"]).out;
    assert!(said.contains("get_a: shop.read"), "{said}");
    assert!(said.contains("cwd: {arg: dir}, empty_is_absent: true"), "{said}");
}
