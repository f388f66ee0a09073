//! What a rule may say, and how much.

use serde_json::{Value as Json, json};
use subgrant::{Authority, Value};

use super::{authority, judge, narrows, refuses_to_load};

#[test]
fn a_rule_that_asks_in_no_clear_way_does_not_load() {
    for (rules, cause) in [
        (json!({"ask": true, "ask_unless": {"n": {"max": 1}}}), "not both"),
        (json!({"ask_unless": {"*": "any"}}), "must name each argument"),
        (json!({"ask_unless": {}}), "expected a mapping"),
    ] {
        let error = Authority::builder().scope_with("a.b", rules).build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn each_limit_on_a_rule_is_exact() {
    let numbers = |count: u32| json!({"one_of": (0..count).collect::<Vec<_>>()});
    assert!(authority(&numbers(10_000)).is_ok());
    refuses_to_load(&numbers(10_001), "more than 10000");
    for key in ["email_domain", "matches"] {
        assert!(authority(&json!({key: "a".repeat(4096)})).is_ok());
        for bytes in [4097, 9000] {
            refuses_to_load(&json!({key: "a".repeat(bytes)}), "longer than 4096");
        }
    }
}

#[test]
fn each_limit_on_an_argument_is_exact() {
    let nested = |depth| (0..depth).fold(Value::from(1), |inner, _| vec![inner].into());
    let passes = |depth| judge(&json!({"max": 1}), nested(depth)).is_allowed();
    assert!(passes(8) && !passes(9));

    let passes = |url: String| judge(&json!({"host": ["*"]}), url).is_allowed();
    let url = |bytes: usize| format!("http://a/{}", "b".repeat(bytes - 9));
    assert_eq!([65_536, 65_537, 70_000].map(url).map(passes), [true, false, false]);
    assert!(!passes(format!("http://{}@a/", "u".repeat(5000))));
}

/// As a ledger or a token carries it, with its folders already fixed.
fn pinned(mut rule: Json) -> Json {
    rule[BASE] = json!("/app");
    rule
}

const BASE: &str = "resolved_in";

#[test]
fn a_pinned_rule_holds_only_real_paths() {
    assert!(authority(&pinned(json!({"under": ["/app/kb"], "except": ["*.pem"]}))).is_ok());
    for path in ["app/kb", "/app/../etc", "/app/./kb"] {
        refuses_to_load(&pinned(json!({"under": [path]})), "not a real path");
        refuses_to_load(&json!({"under": ["/app"], BASE: path}), "expected a real path");
    }
    refuses_to_load(&pinned(json!({"except": ["kb/a"]})), "not a real path");
    assert!(authority(&json!({"max": 1, BASE: "/app"})).is_err());
    for empty in ["", "a\0"] {
        refuses_to_load(&json!({"under": [empty]}), "is not a folder");
        refuses_to_load(&json!({"except": [empty]}), "is not a glob");
    }
}

#[test]
fn a_smaller_folder_keeps_an_exception_only_inside_the_project() {
    let rule = |folder| pinned(json!({"under": [folder], "except": ["**/private/**"]}));
    assert!(narrows(&rule("/app/kb"), &rule("/app")) && !narrows(&rule("/app"), &rule("/app/kb")));
    // Taken from `/srv/private`, the glob no longer sees that folder's own name.
    assert!(!narrows(&rule("/srv/private"), &rule("/srv")));
    let mut stricter = rule("/srv");
    stricter["max_length"] = json!(99);
    assert!(narrows(&stricter, &rule("/srv")));
}

#[test]
fn every_rule_is_within_any() {
    assert!(narrows(&json!({"max": 1, "optional": true}), &json!("any")));
    assert!(narrows(&json!({"max_length": 2_000_000}), &json!("any")));
}

#[test]
fn narrowing_compares_bounds_and_lists() {
    for (ours, theirs) in [
        (json!({"min": 2}), json!({"min": 1})),
        (json!({"max_length": 1}), json!({"max_length": 2})),
        (json!({"not_one_of": [1, 2]}), json!({"not_one_of": [1]})),
        (json!({"one_of": [1]}), json!({"max": 1})),
        (json!({"one_of": [1]}), json!({"not_one_of": [2]})),
        (json!({"matches": "a+", "max_length": 9}), json!({"matches": "a+"})),
    ] {
        assert!(narrows(&ours, &theirs) && !narrows(&theirs, &ours), "{ours} {theirs}");
    }
    // "1" passes the first, as a spelling of 1.
    assert!(!narrows(&json!({"one_of": [1]}), &json!({"not_one_of": ["1", 2]})));
}
