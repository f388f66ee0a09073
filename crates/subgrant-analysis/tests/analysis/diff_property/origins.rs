//! Generated policies about origins and marks. They have few other keys, so that these often meet.

use serde_json::{Value as Json, json};

use super::policies::Key;

/// What the user and results give, and what calls are aimed at.
pub(super) fn values() -> Vec<Json> {
    let all = ["a@example.org", "https://a.example.org/", "kb", "a@example.com", "other"];
    all.into_iter().map(Json::from).collect()
}

pub(super) fn keys() -> Vec<Key> {
    let mut keys = Vec::new();
    let mut add = |place: &str, percent, choices: Json| {
        let choices = choices.as_array().unwrap().clone();
        keys.push(Key { place: place.into(), choices, percent });
    };
    add("root", 0, json!(["a", "b"]));
    let marking = |scope| json!({"scope": scope, "marks": ["private"]});
    add("tools/re*", 50, json!([null, "pay.send", marking("pay.send"), marking("pay.back")]));
    for tool in ["tools/pay", "tools/refund"] {
        let mut add = |key, percent, choices| add(&format!("{tool}/{key}"), percent, choices);
        add("scope", 30, json!(["pay.send", "pay.back"]));
        add("args/x", 10, json!([null, "y"]));
        add("marks", 70, json!([null, ["private"], ["private", "untrusted"], ["untrusted"]]));
        let vouches = json!([
            null, {"book": ["a"]}, {"book": ["[].a"]}, {"book": ["a", "b"]}, {"book": ["*"]},
            {"book": ["b"]}, {"crm": ["b"]}, {"book": ["a"], "crm": ["b"]},
        ]);
        add("vouches", 60, vouches);
    }
    add("agents/a/delegates", 0, json!([["b"], null]));
    for (grant, first) in [
        ("a/scopes/pay.*", json!({})),
        ("a/hands_down/pay.send", json!(null)),
        ("b/scopes/pay.*", json!({})),
    ] {
        let mut add =
            |key, percent, choices| add(&format!("agents/{grant}{key}"), percent, choices);
        add("", 0, json!([first, {}]));
        add("/args/x", 30, rules());
        add("/args/*", 0, json!(["any", null]));
        add("/ask_unless/y", 20, rules());
        add("/after", 60, items());
    }
    keys
}

fn rules() -> Json {
    json!([
        null, {"from": ["user"]}, {"from": ["user", "book"]}, {"from": ["book"]},
        {"from": ["book", "crm"]}, {"from": ["book"], "optional": true},
        {"any_of": [{"from": ["book"]}, {"one_of": ["kb"]}]}, {"one_of": ["kb"]},
        {"links": {"from": ["book"]}}, {"links": {"from": ["book", "user"]}},
        {"links": {"host": ["a.example.org"]}},
    ])
}

fn items() -> Json {
    let from = |sources| json!({"x": {"from": sources}, "*": "any"});
    let (book, either) = (from(json!(["book"])), from(json!(["book", "user"])));
    json!([
        null,
        [{"read": ["private"], "deny": true}],
        [{"read": ["private", "untrusted"], "deny": true}],
        [{"read": ["private", "untrusted"], "ask": true}],
        [{"read": ["private"], "ask": true}],
        [{"read": ["private"], "ask_unless": {"x": {"from": ["book"]}}}],
        [{"read": ["private"], "ask_unless": {"x": {"from": ["book", "user"]}}}],
        [{"read": ["private"], "args": either}],
        [{"read": ["private"], "args": book}],
        [{"read": ["private"], "args": [book, {"x": {"one_of": ["kb"]}}]}],
        [{"read": ["private"], "args": {"x": "any"}}],
        [{"read": ["private"], "args": book}, {"read": ["untrusted"], "ask": true}],
        [{"read": ["untrusted"], "ask": true}],
    ])
}
