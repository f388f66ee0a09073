//! Integers are exact to 64 bits.

use serde_json::json;
use subgrant::evidence::Verifier;
use subgrant::{Gate, Policy, Store, ToolCall, Value};

const ID: u64 = 7_234_567_890_123_456_789;

const POLICY: &str = "
version: 1
root: a
tools:
  post: chat.post
  ask: chat.ask
  pay: {scope: pay.send, context: {spend: {arg: wei}}}
agents:
  a:
    scopes:
      chat.post:
        args:
          listed: {one_of: [7234567890123456789], optional: true}
          banned: {not_one_of: [7234567890123456789], optional: true}
          ranged: {min: -9223372036854775807, max: 18446744073709551614, optional: true}
      chat.ask: {ask: true}
      pay.send:
    ceilings: {spend: 7234567890123456789}
    budgets: {spend: 7234567890123456790}
";

#[test]
fn every_digit_is_written_read_and_compared() {
    let edges = [i64::MIN.into(), -(1 << 53) - 1, (1 << 53) - 1, 1 << 63, i128::from(u64::MAX) - 2];
    for whole in edges {
        let read = |whole: i128| Value::parse(whole.to_string().as_bytes()).unwrap();
        for next in whole..whole + 2 {
            assert_eq!(read(next).to_string(), next.to_string());
            assert_eq!(Value::of(&read(next)), read(next));
            assert!(read(next).as_number() < read(next + 1).as_number());
        }
    }
    for text in ["18446744073709551616", "-9223372036854775809", "1e18", "9007199254740993.0"] {
        assert!(Value::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn rules_budgets_and_approvals_tell_an_id_from_its_neighbour() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::folder(&folder);
    let gate = Gate::builder().policy(Policy::parse(POLICY).unwrap()).store(store.clone());
    let run = gate.build().unwrap().run(Some("r"), None).unwrap();
    let allows =
        |tool, args: serde_json::Value| run.root().admit(ToolCall::new(tool, args)).is_allowed();
    for (tool, name, passing, failing) in [
        ("post", "listed", json!(ID), json!(ID + 1)),
        ("post", "listed", json!(ID.to_string()), json!(ID as f64)),
        ("post", "banned", json!(ID - 1), json!(ID.to_string())),
        ("post", "ranged", json!(u64::MAX - 1), json!(u64::MAX)),
        ("post", "ranged", json!(i64::MIN + 1), json!(i64::MIN)),
        ("pay", "wei", json!(ID), json!(ID + 1)),
        ("pay", "wei", json!(1), json!(2)),
    ] {
        assert!(!allows(tool, json!({name: failing})), "{name} {failing}");
        assert!(allows(tool, json!({name: passing})), "{name} {passing}");
    }

    assert!(!allows("ask", json!({"id": ID})));
    let held = run.approvals().unwrap().remove(0);
    assert_eq!(held.args.get("id"), Some(&ID.into()));
    run.approve(&held.id, "ana").unwrap();
    assert!(!allows("ask", json!({"id": ID + 1})));
    assert!(allows("ask", json!({"id": ID})));
    assert!(Verifier::new().verify(store.read("r").unwrap()).unwrap().ok);
}
