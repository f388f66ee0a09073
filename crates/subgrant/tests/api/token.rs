//! The published token vectors, each at the time that they were made.

use std::time::{Duration, SystemTime};

use subgrant::keys::VerifyingKey;
use subgrant::token::{Presentation, Request, Verifier};
use subgrant::{Error, Store, Value};

fn verdict(suite: &Value, case: &Value) -> Result<(), Error> {
    let text = |value: &Value, name| value.get(name).and_then(Value::as_str).map(String::from);
    let seconds = suite.get("now").and_then(Value::as_number).unwrap().get();
    let mut lists = vec!["another list".to_owned()];
    lists.extend(case.get("status_lists").into_iter().flat_map(|it| it.read::<Vec<_>>().unwrap()));
    let mut verifier = Verifier::builder()
        .profile(text(suite, "profile").unwrap().parse()?)
        .audience(&text(suite, "audience").unwrap())
        .clock(move || SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds))
        .status_lists_given(lists)
        .store(Store::memory());
    for jwk in suite.get("trusted").and_then(Value::as_array).unwrap() {
        verifier = verifier.trust(VerifyingKey::from_jwk(jwk)?);
    }
    let (verifier, presented) = (verifier.build()?, Presentation::from_value(Some(case))?);
    let Some(request) = case.get("request") else {
        return verifier.verify(presented.chain()).map(drop);
    };
    let method = text(request, "method").unwrap();
    let request = match request.get("params") {
        Some(params) => Request::mcp(&method, params),
        None => Request::http(&method, &text(request, "url").unwrap()),
    };
    verifier.accept(&presented, &request).map(drop)
}

#[test]
fn every_published_vector_gets_its_verdict() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/tokens/vectors.json");
    let suite = Value::parse(&std::fs::read(path).unwrap()).unwrap();
    let cases = suite.get("cases").and_then(Value::as_array).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let found = match verdict(&suite, case) {
            Ok(()) => "valid",
            Err(Error::Token(rejection)) => rejection.code.as_str(),
            Err(other) => panic!("{other}"),
        };
        assert_eq!(case.get("verdict"), Some(&found.into()), "{:?}", case.get("name"));
    }
}
