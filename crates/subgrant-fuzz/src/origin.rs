use std::collections::BTreeMap;

use subgrant_core::json::{Object, Value};
use subgrant_core::origin::normal::{Form, Normal};
use subgrant_core::origin::{Findings, Interest, Message, ResultField, links};

/// The size to which an input that starts with `*` is repeated. Work that grows faster than the
/// text then runs into the fuzzer's time limit.
const REPEATED_BYTES: usize = 200 << 10;

/// Any text can be searched for links, said by a user and given as a result. A link after it is
/// still found, it gives no address that it does not hold, and its own echo vouches for nothing.
pub fn origin(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let text = match text.strip_prefix('*').filter(|piece| !piece.is_empty()) {
        Some(piece) => piece.repeat(REPEATED_BYTES / piece.len()),
        None => text.into_owned(),
    };

    let stranger = "https://stranger.example/a";
    let found = links::find(&format!("{text} {stranger}"));
    assert!(found.is_none_or(|found| found.iter().any(|link| link == stranger)));

    let (message, lower) =
        (Message::new(Message::kept_part(&text).into()), text.to_ascii_lowercase());
    for word in text.split_whitespace().take(100).chain(["eve@evil.example"]) {
        let value = Normal::of(word);
        let is_given = message.gives(&value);
        assert!(!is_given || value.form != Form::Address || lower.contains(&*value.text));
    }

    let fields = [".", "a", "*.*", &text].map(ResultField::parse);
    let vouches = BTreeMap::from([("source".into(), fields.into_iter().flatten().collect())]);
    let interest = Interest { vouches: Some(&vouches), explains: true, observes: true };
    let (none, record) = (Value::from(Object::new()), Value::from(Object::from([("a", &*text)])));
    for path in Findings::of(&text.as_str().into(), &none, interest, &[0; 16]).fields.keys() {
        assert!(ResultField::parse(path).is_ok(), "`vouches` could not name {path}");
    }
    let echo = Findings::of(&record, &record, interest, &[0; 16]);
    assert!(echo.vouched.is_empty() && echo.fields.values().all(Vec::is_empty));
}
