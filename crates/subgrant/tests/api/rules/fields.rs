//! Fields inside arguments, and alternatives.

use fastrand::Rng;
use serde_json::{Value as Json, json};
use subgrant::evidence::Verifier;
use subgrant::{Authority, Call, Decision, Gate, Guard, Policy, Store, ToolCall};

use super::{refuses_to_load, sorts, sorts_by, why};

fn holding(args: &Json) -> Authority {
    Authority::builder().scope_with("a.b", json!({"args": args})).build().unwrap()
}

fn decide(authority: &Authority, given: &Json) -> Decision {
    let members = given.as_object().unwrap().iter();
    authority.permits(members.fold(Call::new("a.b"), |call, (name, it)| call.arg(name, it.clone())))
}

#[track_caller]
fn sorts_calls(args: Json, passing: Json, failing: Json) {
    let authority = holding(&args);
    let [passing, failing] = [&passing, &failing].map(|calls| calls.as_array().unwrap());
    sorts_by(|given| decide(&authority, given), passing, failing);
}

fn root_of(tool: Json, agent: Json) -> Guard {
    let policy = json!({"version": 1, "root": "a", "tools": {"t": tool}, "agents": {"a": agent}});
    let gate = Gate::builder().policy(Policy::from_value(policy).unwrap()).store(Store::memory());
    gate.build().unwrap().run(None, None).unwrap().root().clone()
}

#[test]
fn a_field_is_judged_in_each_item_and_in_each_spelling() {
    sorts_calls(
        json!({"o.items[].n": {"max": 5}, "*": "any"}),
        json!([
            {"o": {"items": [{"n": 1, "x": 9}, {"n": "5"}], "y": 9}, "z": 9},
            {"o": {"items": {"n": 1}}}, {"o": [{"items": [[{"n": 1}]]}]},
            {"o.items[].n": 1}, {"o.items": [{"n": 1}]}, {"o": {"items.n": [1, 2]}},
        ]),
        json!([
            {}, {"o": {}}, {"o": {"items": []}}, {"o": {"items": [{"n": 1}, {}]}},
            {"o": {"items": [{"n": 1}, null]}}, {"o": {"items": [{"n": 1}, {"n": 6}]}},
            {"o": {"items": [{"n": 1}]}, "o.items.n": 6}, {"o": {"items": [{"n": 1}], "items.n": 6}},
            {"o": {}, "o.items[].n": 1}, {"o": "{\"items\": [{\"n\": 6}]}", "o.items[].n": 1},
        ]),
    );
    sorts_calls(
        json!({"files.path": {"prefix": "docs/", "optional": true}, "*": "any"}),
        json!([{}, {"files": []}, {"files": [{"path": "docs/a"}, {"text": ""}]}]),
        json!([{"files": [{"path": "ci/a"}]}, {"files": ["ci/a"]}, {"files": "ci/a"}]),
    );
}

#[test]
fn unnamed_fields_are_refused_at_every_depth_unless_opened() {
    let order = |more: Json| json!({"o": {"to": {"country": "US", "zip": more}}});
    sorts_calls(
        json!({"o.to.country": {"one_of": ["US"]}, "o.note": "any"}),
        json!([order(json!(null)), {"o": {"to": {"country": "US"}, "note": {"a": 1}}}]),
        json!([order(json!(1)), order(json!({})), {"o": {"to.country": "US", "x": 1}}]),
    );
    sorts_calls(
        json!({"o.to.country": {"one_of": ["US"]}, "o.*": "any"}),
        json!([{"o": {"to": {"country": "US"}, "x": {"y": 1}}}]),
        json!([order(json!(1)), {"o": {"to.country": "US", "to.zip": 1}}, {"o.to.country": "US", "p": 1}]),
    );
    sorts_calls(
        json!({"o.a": "any"}),
        json!([{}, {"o": [{"a": 1}]}]),
        json!([{"o": 1}, {"o": [1]}]),
    );
}

#[test]
fn an_argument_with_dots_or_brackets_in_its_name_keeps_its_rule() {
    sorts_calls(
        json!({"page": "any", "page.size": {"max": 9, "optional": true}, "ids[]": {"max": 9}, "f[a]": "any"}),
        json!([{"ids[]": [1], "page": "b"}, {"ids[]": 1, "page": 2, "page.size": 9, "f[a]": 1}]),
        json!([{"ids[]": [10]}, {"ids[]": 1, "page.size": 10}, {"ids[]": 1, "page.other": 1}]),
    );
    sorts_calls(
        json!({"page.size": {"max": 9}, "*": "any"}),
        json!([{"page": 2, "page.size": 9}]),
        json!([{"page": 2}]),
    );
}

#[test]
fn a_denial_names_the_field_at_fault() {
    let authority = holding(&json!({"o.items[].n": {"max": 5}}));
    for (second, words) in [
        (json!({"n": 6}), "`o.items[1].n` must be a number of at most 5, but it is 6"),
        (json!({}), "`o.items[1].n` is missing"),
        (json!({"n": 1, "x": 1}), "\"o.items[1].x\" is not allowed, so leave it out"),
        (json!("a"), "`o.items[1]` must be a mapping"),
    ] {
        let said = why(&decide(&authority, &json!({"o": {"items": [{"n": 1}, second]}})));
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn the_ledger_keeps_only_the_fields_that_are_read_and_verifies() {
    let args = json!({"o.total": {"max": 5}, "o.card": "any"});
    let root = root_of(json!("a.b"), json!({"scopes": {"a.b": {"args": args}}}));
    let call = ToolCall::new("t", json!({"o": {"total": 5, "card": "four-one-one"}}));
    root.admit(call).finish().unwrap();
    let text = root.ledger_text().unwrap();
    assert!(text.contains(r#""args":{"o":{"card":{},"total":5}}"#) && !text.contains("four-one"));
    assert!(Verifier::new().verify(text.as_bytes()).unwrap().ok);
}

#[test]
fn the_items_of_a_list_are_added_up_unless_a_total_would_hide_one() {
    let tool = json!({"scope": "a.b", "context": {"spend": {"arg": "items[].price"}}});
    let call = |prices: &[f64]| {
        let items: Vec<Json> = prices.iter().map(|price| json!({"price": price})).collect();
        ToolCall::new("t", json!({"items": items}))
    };
    let root = root_of(tool.clone(), json!({"scopes": ["a.b"], "budgets": {"spend": 0.3}}));
    assert!(
        !root.admit(call(&[0.2, 0.2])).is_allowed() && !root.admit(call(&[9.0, -9.0])).is_allowed()
    );
    assert!(root.admit(call(&[0.1, 0.2])).is_allowed() && !root.admit(call(&[0.1])).is_allowed());

    let root =
        root_of(tool, json!({"scopes": ["a.b"], "ceilings": {"spend": {"not_one_of": [6]}}}));
    assert!(
        root.admit(call(&[3.0, 3.0])).is_allowed() && !root.admit(call(&[6.0, 1.0])).is_allowed()
    );
}

#[test]
fn each_limit_on_fields_and_alternatives_is_exact() {
    for args in [json!({"o[].n": {"max": 1}, "*": "any"}), json!({"o[].n": "any"})] {
        let items = |count| json!({"o": vec![json!({"n": 1}); count]});
        let passes = |count| decide(&holding(&args), &items(count)).is_allowed();
        assert!(passes(10_000) && !passes(10_001));
    }
    let any_of =
        |count| json!({"any_of": (0..count).map(|n| json!({"max": n})).collect::<Vec<_>>()});
    sorts(&any_of(128), &[127], &[128]);
    refuses_to_load(&any_of(129), "1 to 128 rules");
    refuses_to_load(&json!({"any_of": [any_of(100), any_of(29)]}), "more than 128 alternatives");

    let two = json!({"any_of": [{"matches": "b"}, {"prefix": "a", "matches": "(?s).*"}]});
    let passes = |bytes| super::judge(&two, "a".repeat(bytes)).is_allowed();
    assert!(passes(1 << 19) && !passes((1 << 19) + 1));
}

#[test]
fn each_item_passes_one_alternative() {
    let rule = json!({"any_of": [{"email_domain": ["a.example"]}, {"one_of": ["bo@b.example"]}]});
    let passing = [json!("x@a.example"), json!(["bo@b.example", "x@a.example"])];
    sorts(
        &rule,
        &passing,
        &[json!("x@b.example"), json!(["x@a.example", 1]), json!(""), json!(null)],
    );
    let said = why(&super::judge(&rule, "x@b.example"));
    assert!(
        said.contains("a.example") && said.contains("or it must be \"bo@b.example\""),
        "{said}"
    );

    sorts(&json!({"any_of": [{"max": 1, "optional": true}]}), &[json!(null)], &[json!(2)]);
    refuses_to_load(&json!({"any_of": [{"max": 1}, "any"]}), "would bind nothing");
    refuses_to_load(&json!({"any_of": [{"max": 1, "optional": true}], "min": 0}), "change nothing");
    refuses_to_load(&json!({"any_of": []}), "1 to 128 rules");
}

#[test]
fn the_files_of_a_nested_command_line_pass_one_alternative() {
    let tool = json!({"scope": "a.b", "cwd": "/no/such"});
    let line = json!({"args": {"steps[].run": {"shell": ["cat *"], "reads": "fs.read"}}});
    let path = json!({"any_of": [{"under": ["/no/such/kb"]}, {"under": ["/no/such/src"]}]});
    let root = root_of(tool, json!({"scopes": {"a.b": line, "fs.read": {"args": {"path": path}}}}));
    let passes = |second: &str| {
        let steps = json!({"steps": [{"run": "cat kb/a"}, {"run": second}]});
        root.admit(ToolCall::new("t", steps)).is_allowed()
    };
    assert_eq!(
        ["cat src/a", "cat key", "cat $A", "rm kb/a"].map(passes),
        [true, false, false, false]
    );

    sorts(&json!({"any_of": [{"shell": ["ls *"]}, {"max": 1}]}), &["ls a", "1"], &["rm a"]);
    refuses_to_load(&json!({"any_of": [{"shell": ["*"], "except": ["rm *"]}]}), "a whole command");
}

#[test]
fn what_is_called_narrower_passes_no_more() {
    let names = ["o", "o.a", "o[].a", "o.b", "o.*", "o.a.b", "o.a.*", "p"];
    let rules = json!([
        "any", "any", {"max": 1}, {"max": 5, "optional": true}, {"optional": false},
        {"any_of": [{"max": 1}, {"min": 9}]}, {"any_of": [{"max": 5}, {"min": 9}], "optional": true},
    ]);
    let mapping = |rng: &mut Rng| {
        let mut named = if rng.u8(..3) == 0 { json!({"*": "any"}) } else { json!({}) };
        for _ in 0..rng.usize(1..4) {
            named[rng.choice(names).unwrap()] =
                rng.choice(rules.as_array().unwrap()).unwrap().clone();
        }
        named
    };
    fn members(rng: &mut Rng, names: &[&str], depth: u32) -> Json {
        let mut given = json!({});
        for _ in 0..rng.usize(..3) {
            let inner =
                |rng: &mut Rng| members(rng, &["a", "a", "b", "c", "a.b", "a.c"], depth + 1);
            given[*rng.choice(names).unwrap()] = match rng.u32(..6) + 3 * depth {
                ..3 => inner(rng),
                3 => json!([inner(rng), inner(rng)]),
                _ => json!(rng.choice([1, 1, 5, 7, 9])),
            };
        }
        given
    }

    let (mut narrower, mut passed) = (0, 0);
    for seed in 0..4_000 {
        let rng = &mut Rng::with_seed(seed);
        let mut args =
            || if rng.u8(..4) == 0 { json!([mapping(rng), mapping(rng)]) } else { mapping(rng) };
        let (ours, theirs) = (args(), args());
        let (narrow, wide) = (holding(&ours), holding(&theirs));
        assert!(narrow.is_narrower_than(&narrow) && wide.meet(&narrow).is_narrower_than(&wide));
        if !narrow.is_narrower_than(&wide) {
            continue;
        }
        narrower += 1;
        for _ in 0..100 {
            let given = members(rng, &["o", "o", "o", "p", "o.a", "o.c"], 0);
            if decide(&narrow, &given).is_allowed() {
                passed += 1;
                assert!(decide(&wide, &given).is_allowed(), "{ours} {theirs} {given}");
            }
        }
    }
    assert!(narrower > 100 && passed > 2_000, "{narrower} {passed}");
}
