//! Each kind of ceiling: what passes it, and how two of them meet.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use subgrant::{Authority, Call, CustomCeiling, Error, Guard, Object, Reason, ReasonCode};

fn try_bound(constraint: Json) -> Result<Authority, Error> {
    Authority::from_wire(json!({"scopes": ["a.*"], "constraints": [constraint]}))
}

fn bound(constraint: Json) -> Authority {
    try_bound(constraint).unwrap()
}

fn admitted<const N: usize>(authority: &Authority, values: [&str; N]) -> [bool; N] {
    values.map(|value| authority.permits(Call::new("a.b").context("x", value)).is_allowed())
}

#[test]
fn two_prefixes_meet_in_the_longer_or_in_nothing() {
    let prefix = |text| bound(json!({"type": "prefix", "key": "x", "prefix": text}));
    let (short, long, other) = (prefix("kb/"), prefix("kb/a/"), prefix("db/"));
    for both in [short.meet(&long), long.meet(&short)] {
        assert_eq!(both.to_wire(), long.to_wire());
    }
    assert!(long.is_narrower_than(&short) && !short.is_narrower_than(&long));
    for neither in [short.meet(&other), other.meet(&short)] {
        assert_eq!(admitted(&neither, ["kb/a", "db/a"]), [false, false]);
    }
}

#[test]
fn a_child_cannot_reorder_its_parents_levels() {
    let ranked = |rank, order| {
        try_bound(json!({"type": "ranked", "key": "x", "rank": rank, "order": order}))
    };
    let parent = ranked("mid", json!(["low", "mid", "top"])).unwrap();
    let request = ranked("low", json!(["top", "low", "mid"])).unwrap();
    for both in [parent.meet(&request), request.meet(&parent)] {
        assert_eq!(admitted(&both, ["low", "mid", "top"]), [true, false, false]);
    }
    assert!(ranked("a", json!(["a", "b"])).is_ok());
    assert!(ranked("a", json!(["a"])).is_err() && ranked("a", json!(["a", "b", "a"])).is_err());
}

#[test]
fn a_custom_ceiling_gives_way_only_to_one_that_its_own_code_accepts() {
    struct Silent;
    impl CustomCeiling for Silent {
        fn permits(&self, _: &str, _: &Object) -> Result<(), Box<Reason>> {
            Ok(())
        }
    }
    struct AtMost(u32);
    impl CustomCeiling for AtMost {
        fn permits(&self, _: &str, context: &Object) -> Result<(), Box<Reason>> {
            let fits = context.get("x").and_then(|x| x.as_str()).unwrap().len() <= self.0 as usize;
            fits.then_some(()).ok_or(Reason::new(ReasonCode::CeilingExceeded, "too long").into())
        }
        fn subsumes(&self, other: &Object) -> bool {
            other.get("most").unwrap().as_number().unwrap().get() <= self.0.into()
        }
    }
    let custom = |key: &str, most: u32, code: Arc<dyn CustomCeiling>| {
        let wire = Object::from([("key", json!(key)), ("most", json!(most))]);
        Authority::builder().scopes(["a.b"]).custom(wire, code).build().unwrap()
    };
    let at_most = |key, most| custom(key, most, Arc::new(AtMost(most)));
    let (one, two) = (at_most("x", 1), at_most("x", 2));
    assert!(one.is_narrower_than(&two) && !two.is_narrower_than(&one));
    assert!(!at_most("y", 1).is_narrower_than(&two));
    for both in [one.meet(&two), two.meet(&one)] {
        assert_eq!(admitted(&both, ["a", "ab"]), [true, false]);
    }

    let silent = custom("x", 2, Arc::new(Silent));
    assert!(silent.is_narrower_than(&silent) && !one.is_narrower_than(&silent));
    let strict = Guard::issue("root", &silent).strict_metering().start().unwrap();
    assert!(strict.check(Call::new("a.b").metered()).is_allowed());
}

#[test]
fn strict_metering_demands_quantities_and_nothing_else() {
    let authority = Authority::builder().scopes(["a.b"]).max("seats", 4).budget("miles", 90);
    let authority = authority.call_limit(9, None).budget("calls", 9).allow("zone", ["eu"]);
    let root = Guard::issue("root", &authority.build().unwrap()).strict_metering().start().unwrap();
    let metered = || Call::new("a.b").metered();
    assert!(root.check(metered().context("seats", 1).context("miles", 1)).is_allowed());
    for field in ["seats", "miles"] {
        assert_eq!(root.check(metered().context(field, 1)).code(), Some(&ReasonCode::Unmetered));
    }
}

#[test]
fn a_maximum_on_calls_counts_them() {
    let authority = Authority::builder().scopes(["a.b"]).max("calls", 1).build().unwrap();
    let root = Guard::issue("root", &authority).start().unwrap();
    assert!(root.check("a.b").is_allowed() && !root.check("a.b").is_allowed());
}

#[test]
fn alone_a_total_is_judged_as_if_the_call_were_the_first() {
    let authority = Authority::builder().scopes(["a.*"]).budget("spend", 5);
    let authority = authority.call_limit(0, Some("a.never")).build().unwrap();
    let code = |scope, spend| authority.permits(Call::new(scope).context("spend", spend));
    assert!(code("a.b", 5).is_allowed());
    assert_eq!(code("a.b", 6).code(), Some(&ReasonCode::BudgetExhausted));
    assert_eq!(code("a.never", 1).code(), Some(&ReasonCode::CeilingExceeded));
}

#[test]
fn an_amount_too_fine_to_keep_is_rounded_up() {
    let authority = Authority::builder().scopes(["a.b"]).budget("spend", 1).build().unwrap();
    let root = Guard::issue("root", &authority).start().unwrap();
    let spend = |amount: f64| root.check(Call::new("a.b").context("spend", amount)).is_allowed();
    assert!(spend(1.0) && spend(0.0) && !spend(1e-30));
}

#[test]
fn a_denial_says_which_end_of_a_maximum_was_passed() {
    let rows = bound(json!({"key": "max_rows", "max": 5}));
    let why = |count| rows.permits(Call::new("a.b").context("rows", count)).reasons()[0].clone();
    assert!(why(6).message.ends_with("at most 5"));
    assert!(why(-1).message.ends_with("a number from 0 to 5"));
}

#[test]
fn a_meet_keeps_no_scope_that_another_covers() {
    let scopes = |names: [&str; 2]| Authority::builder().scopes(names).build().unwrap();
    let both = scopes(["a.*", "a.b"]).meet(&scopes(["a.*", "c.d"]));
    assert_eq!(both.scopes().collect::<Vec<_>>(), ["a.*"]);
}
