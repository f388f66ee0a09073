//! What must hold of authorities alone, with no run.

use fastrand::Rng;

use super::generate;

#[test]
fn no_meet_permits_what_its_parents_holding_forbids() {
    let mut permitted = 0;
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let (parent, request) = (generate::root(rng), generate::request(rng));
        let child = parent.authority().meet(&request.authority());
        for attempt in (0..20).map(|_| generate::attempt(rng)) {
            if child.permits(attempt.call()).is_allowed() {
                assert_eq!(parent.refusal(&attempt, false), None, "{parent:?} {attempt:?}");
                permitted += 1;
            }
        }
    }
    assert!(permitted > 1_000, "{permitted}");
}

#[test]
fn what_is_called_narrower_permits_no_more() {
    let mut narrower = 0;
    for seed in 0..2_000 {
        let rng = &mut Rng::with_seed(seed);
        // Unrelated requests are hardly ever narrower, so one part of a copy is changed.
        let (wide, other) = (generate::root(rng), generate::request(rng));
        let mut narrow = wide.clone();
        match seed % 4 {
            0 => narrow.scopes = other.scopes,
            1 => narrow.hands_down = other.hands_down,
            2 => (narrow.rows, narrow.totals) = (other.rows, other.totals),
            _ => {
                let rules = narrow.scopes.iter_mut().flat_map(|grant| &mut grant.rule);
                rules.for_each(|rule| rule.listed[rng.usize(..3)] = rng.bool());
            }
        }
        if narrow.authority().is_narrower_than(&wide.authority()) {
            narrower += 1;
            for attempt in (0..50).map(|_| generate::attempt(rng)) {
                let [own, handed] = [true, false].map(|is_own| {
                    [&narrow, &wide].map(|request| request.refusal(&attempt, is_own).is_none())
                });
                let is_within = (!own[0] || own[1] || handed[1]) && (!handed[0] || handed[1]);
                assert!(is_within, "{narrow:?} {wide:?} {attempt:?}");
            }
        }
    }
    assert!(narrower > 200, "{narrower}");
}
