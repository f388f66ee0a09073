use serde_json::json;
use subgrant::evidence::Verifier;
use subgrant::{Authority, Call, Guard, Object, Value};
use subgrant_core::field::{FieldPath, Search};

/// Any text names something. A rule on it binds the value that is put there, and `verify` agrees.
pub fn field(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let path = FieldPath::new(&text);
    assert_eq!(path.as_str(), text);
    assert!(FieldPath::parse(&text).is_ok() || !path.is_nested());

    let rules = json!({"args": {text.as_ref(): {"max": 1}}});
    let Ok(authority) = Authority::builder().scope_with("a.b", rules).build() else { return };
    let Ok(guard) = Guard::issue("agent", &authority).start() else { return };
    for number in [1, 2] {
        let (mut args, none) = (Object::new(), Object::new());
        path.set(&mut args, number.into());
        assert_eq!(path.find(&args, &none, Search::default()).unwrap().values().len(), 1);
        let is_plain = Value::from(args.clone()).is_plain();
        let call = args.into_iter().fold(Call::new("a.b"), |call, (name, it)| call.arg(&name, it));
        let is_allowed = guard.check(call).is_allowed();
        assert!(is_allowed == (number == 1) || !is_plain && !is_allowed);
    }
    let verdict = Verifier::new().verify(guard.ledger_text().unwrap().as_bytes()).unwrap();
    assert!(verdict.ok, "{:?}", verdict.failures);
}
