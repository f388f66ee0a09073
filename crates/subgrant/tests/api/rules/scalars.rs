use serde_json::{Value as Json, json};
use subgrant::{Authority, Call, Value};

use super::{authority, judge, narrows, refuses_to_load, sorts, why};

#[track_caller]
fn table(rule: &Json, passing: &Json, failing: &Json) {
    sorts(rule, passing.as_array().unwrap(), failing.as_array().unwrap());
}

#[test]
fn bounds_read_numbers_and_plain_decimal_strings() {
    table(
        &json!({"min": 0, "max": 2000}),
        &json!([0, 2000, 19.99, "5", "1999.50", "0", -0.0, [1, "2"], [[1], [2]], 1e-9, "2000.0"]),
        &json!([-1, 2000.01, "2001", "1e3", " 5", "0x10", "NaN", true, [1, 2001], [1, null], {}]),
    );
}

#[test]
fn listed_values_are_compared_by_type() {
    table(
        &json!({"one_of": ["eu", 5, true]}),
        &json!(["eu", 5, 5.0, "5", true, ["eu", 5]]),
        &json!(["EU", "eu ", 1, "true", false, ["eu", "us"]]),
    );
    table(&json!({"one_of": []}), &json!([]), &json!(["", 0]));
    table(
        &json!({"not_one_of": ["admin", "7"]}),
        &json!(["ana", "", "Admin2", ["a", "b"], "8"]),
        &json!(["admin", 7, true, {"name": "admin"}, ["a", ["admin"]]]),
    );
    table(
        &json!({"not_one_of": [0]}),
        &json!([1, "1", -0.5, [1, 2]]),
        &json!([0, "0.0", "00", false]),
    );
}

#[test]
fn text_rules_read_the_whole_string() {
    table(&json!({"prefix": "tmp_"}), &json!(["tmp_", "tmp_a"]), &json!(["a_tmp_", 5]));
    table(&json!({"prefix": ["a/", "b/"]}), &json!(["a/1", "b/1"]), &json!(["c/1", "a"]));
    table(
        &json!({"max_length": 3}),
        &json!(["", "abc", "äöü", ["abc", "d"]]),
        &json!(["abcd", 1, ["abcd"]]),
    );
    table(
        &json!({"matches": r"T-\d+|(?i)none|\p{Greek}+"}),
        &json!(["T-1", "T-812", "NONE", "αβ"]),
        &json!(["T-1\n", "xT-1", "T-1 none", 1]),
    );
    table(&json!({"matches": "(?m)^a$"}), &json!(["a"]), &json!(["a\nb"]));
    table(&json!({"matches": "(a+)+b"}), &json!(["aab"]), &json!(["a".repeat(5000)]));
    let names = json!(["Q3 report.pdf", "José", "é".repeat(255)]);
    table(&json!({"matches": r"[\w .-]{1,255}"}), &names, &json!(["a/b", "a".repeat(256)]));
}

#[test]
fn a_missing_argument_fails_unless_it_is_optional() {
    let missing = [json!(null), json!([])];
    sorts(&json!({"max": 1}), &[], &missing);
    sorts(&json!({"not_one_of": ["a"]}), &[], &missing);
    sorts(&json!({"max": 1, "optional": true}), &missing, &[json!(2), json!([[]])]);
    sorts(&json!("any"), &missing, &[]);
    sorts(&json!({"optional": false}), &[json!({"a": 1})], &missing);
    let omitted = authority(&json!({"max": 1})).unwrap().permits("tool.use");
    assert_eq!(why(&omitted), "the argument `x` is missing, and must be a number of at most 1");
}

#[test]
fn a_value_that_cannot_be_snapshotted_fails_every_rule_but_any() {
    for rule in [json!({"max": 1}), json!({"not_one_of": []}), json!({"optional": false})] {
        sorts(&rule, &[], &[Value::Opaque, f64::NAN.into()]);
    }
    sorts(&json!("any"), &[Value::Opaque], &[]);
}

#[test]
fn a_rule_that_cannot_be_read_names_its_fault() {
    for (rule, cause) in [
        (json!({"Max": 1}), "unknown key \"Max\""),
        (json!({"max": "ten"}), "takes a number"),
        (json!({"max_length": -1}), "takes a count"),
        (json!({"one_of": [null]}), "lists only"),
        (json!({"matches": "a)|(b"}), "not valid"),
        (json!({"matches": r"(a)\1"}), "backreferences"),
        (json!({"matches": r"(\w{100}){50}"}), "`max_length`"),
        (json!({"optional": "yes"}), "`true` or `false`"),
        (json!({}), "expected `any`"),
        (json!("all"), "expected `any`"),
        (json!({"one_of": vec![1; 10_001]}), "more than 10000"),
        (json!({"matches": "a".repeat(4097)}), "longer than 4096"),
    ] {
        refuses_to_load(&rule, cause);
    }
}

#[test]
fn an_argument_past_the_stated_size_is_refused() {
    let (rule, most) = (json!({"prefix": "a"}), 1 << 20);
    assert!(judge(&rule, "a".repeat(most)).is_allowed());
    assert!(why(&judge(&rule, "a".repeat(most + 1))).contains("too large"));
    assert!(judge(&rule, vec!["a"; 10_000]).is_allowed());
    assert!(why(&judge(&rule, vec!["a"; 10_001])).contains("too large"));
    assert!(judge(&json!({"max_length": 2 * most}), "a".repeat(2 * most)).is_allowed());
}

#[test]
fn a_rule_is_narrower_only_if_all_that_passes_it_passes_the_other() {
    let rules = json!([
        "any", {"optional": false}, {"max": 5}, {"max": 9}, {"min": 0, "max": 5},
        {"max": 5, "optional": true}, {"one_of": [5]}, {"one_of": ["5"]}, {"one_of": ["a", "ab"]},
        {"not_one_of": [7]}, {"not_one_of": ["7"]}, {"not_one_of": [7, "a"]}, {"not_one_of": []},
        {"not_one_of": [7, "5.0"]}, {"prefix": "a"}, {"prefix": "ab"}, {"max_length": 1},
        {"matches": "a.*"}, {"email_domain": ["a.example"], "optional": true},
        {"email_domain": ["*"], "optional": true, "max_length": 20}, {"email_domain": ["*"]},
    ]);
    let values =
        json!([null, "", 5, "5", "5.0", 7, "7", -1, "a", "ab", "b", true, {}, "x@a.example"]);
    let (rules, values) = (rules.as_array().unwrap(), values.as_array().unwrap());
    let passes = |rule: &Json, value: &Json| judge(rule, value.clone()).is_allowed();
    for (rule, other) in rules.iter().flat_map(|a| rules.iter().map(move |b| (a, b))) {
        if narrows(rule, other) {
            let leak = values.iter().find(|value| passes(rule, value) && !passes(other, value));
            assert_eq!(leak, None, "{rule} is not narrower than {other}");
        }
    }
    assert!(narrows(&json!({"min": 0, "max": 5}), &json!({"max": 9})));
    assert!(narrows(&json!({"one_of": ["ab"]}), &json!({"matches": "a.*"})));
    assert!(narrows(&json!({"prefix": "ab"}), &json!({"prefix": "a"})));
}

#[test]
fn rules_meet_by_conjunction_and_survive_the_wire() {
    let parent = authority(&json!({"matches": "a.*"})).unwrap();
    let child = parent.meet(&authority(&json!({"matches": ".*z"})).unwrap());
    let child = Authority::from_wire(child.to_wire()).unwrap();
    let verdicts =
        ["az", "a", "z"].map(|x| child.permits(Call::new("tool.use").arg("x", x)).is_allowed());
    assert_eq!(verdicts, [true, false, false]);
    assert!(child.is_narrower_than(&parent));
}
