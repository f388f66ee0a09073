//! The limit on the work that one argument takes.

use serde_json::{Value as Json, json};
use subgrant::Value;
use subgrant_core::Format;
use subgrant_core::rule::{ArgRule, PathFacts};

use super::{judge, refuses_to_load, why};

#[track_caller]
fn takes_too_long(rule: &Json, value: impl Into<Value>) {
    let decision = judge(rule, value);
    assert!(why(&decision).contains("would take too long"), "{}", why(&decision));
}

#[test]
fn an_expression_is_charged_for_the_states_that_a_text_keeps_live() {
    let ambiguous = json!({"matches": "([a-z]{1,600} ?)*"});
    assert!(judge(&ambiguous, "a ".repeat(10_000)).is_allowed());
    takes_too_long(&ambiguous, "a".repeat(20_000));
    assert!(judge(&json!({"matches": "[a-z]+ [a-z ]{1,9000}"}), "ab ".repeat(3_000)).is_allowed());
}

#[test]
fn a_long_list_cannot_meet_a_long_list() {
    let names = |count: usize| (0..count).map(|n| format!("h{n}.example")).collect::<Vec<_>>();
    for key in ["one_of", "prefix", "host", "email_domain", "shell", "except"] {
        takes_too_long(&json!({key: names(10_000)}), json!(names(10_000)));
    }
    assert!(judge(&json!({"one_of": names(10_000)}), json!(names(900))).is_allowed());
    let halves = json!({"any_of": [{"one_of": names(5_000)}, {"prefix": names(5_000)}]});
    takes_too_long(&halves, json!(names(1_500)));
}

#[test]
fn alternatives_share_the_work_of_one_rule() {
    let many = |form: &str| {
        let rules = (0..100).map(|n| json!({"matches": format!("{form}x{n}")}));
        json!({"any_of": rules.collect::<Vec<_>>()})
    };
    assert!(judge(&many("[a-z]*"), "a".repeat(2_000) + "x99").is_allowed());
    refuses_to_load(&many(r"\w{1,1000}"), "too large together");
}

#[test]
fn a_label_that_no_name_server_takes_is_not_encoded() {
    let passes = |letters| {
        judge(&json!({"host": ["*"]}), format!("http://{}.example", "é".repeat(letters)))
            .is_allowed()
    };
    assert_eq!([50, 64].map(passes), [true, false]);
}

#[test]
fn format_1_has_no_such_limit() {
    let rule = json!({"one_of": (0..10_000).collect::<Vec<_>>()});
    let (rule, value) = (ArgRule::from_value(&rule.into()).unwrap(), json!(vec![0; 2_000]).into());
    let passes = |format| rule.check_in(format, Some(&value), &PathFacts::default()).is_ok();
    assert_eq!([Format::One, Format::Two].map(passes), [true, false]);
}
