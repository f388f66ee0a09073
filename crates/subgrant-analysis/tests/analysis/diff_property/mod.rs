//! Where `diff` finds no gain, all that the engine allows under the new policy it allows under the
//! old. `DIFF_ROUNDS` sets how many pairs of policies are tried.

mod origins;
mod play;
mod policies;

use std::fs;

use fastrand::Rng;
use subgrant::Policy;
use subgrant_analysis::{PolicySource, diff};

use play::Telling;
use policies::{Choices, Key};

#[test]
fn where_diff_finds_no_gain_nothing_goes_from_deny_to_allow() {
    let telling = Telling { values: policies::values(), first_effect: 200 };
    assert!(try_edits(&policies::keys(), 300, &telling) > 1.0 / 3.0);
}

#[test]
fn the_same_holds_whatever_a_run_is_told_and_reads() {
    let telling = Telling { values: origins::values(), first_effect: 0 };
    assert!(try_edits(&origins::keys(), 150, &telling) > 1.0 / 6.0);
}

/// Gives the share of the pairs in which `diff` found no gain, and which were therefore played.
fn try_edits(keys: &[Key], rounds: usize, telling: &Telling) -> f64 {
    let rounds = std::env::var("DIFF_ROUNDS").map_or(rounds, |count| count.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = |file: &str| folder.path().join(file);
    fs::create_dir_all(path("kb/faq")).unwrap();
    for file in ["kb/a", "kb/.env", "kb/faq/a"] {
        fs::write(path(file), "").unwrap();
    }
    let (mut compared, mut no_gain, mut counts) = (0, 0, play::Counts::default());
    for round in 0..rounds {
        let mut rng = Rng::with_seed(round as u64);
        // Every key has its turn to be edited, and every other turn is a tool's or a limit's.
        let shared = keys.iter().take_while(|key| !key.place.starts_with("agents")).count();
        let at = round / 2 % if round % 2 == 0 { shared } else { keys.len() };
        let load = |file, choices: &Choices| {
            fs::write(path(file), choices.policy(keys).to_string()).unwrap();
            Policy::load(path(file)).ok()
        };
        let policies = loop {
            let one = Choices::new(keys, &mut rng);
            let mut other = one.clone();
            other.edit(keys, at, &mut rng);
            for _ in 0..rng.choice([0, 0, 0, 1, 1, 5]).unwrap() {
                other.edit(keys, rng.usize(..keys.len()), &mut rng);
            }
            if let Some(policies) = load("one.json", &one).zip(load("other.json", &other)) {
                break policies;
            }
        };

        let files = ["one.json", "other.json"].map(path);
        let [one, other] = files.each_ref().map(|file| PolicySource::read(file).unwrap());
        let found = diff(&one, &other).unwrap();
        // A loss is a gain the other way round.
        for (kind, changes, old, new) in [
            ("gains", &found.gains, &policies.0, &policies.1),
            ("losses", &found.losses, &policies.1, &policies.0),
        ] {
            compared += 1;
            if !changes.is_empty() {
                continue;
            }
            no_gain += 1;
            if let Err(steps) = play::compare(old, new, telling, &mut rng, &mut counts) {
                let [one, other] = files.map(|file| fs::read_to_string(file).unwrap());
                panic!("round {round} has no {kind}\n{one}\n{other}\n{}", steps.join("\n"));
            }
        }
    }
    println!("{compared} pairs, {no_gain} with no gain: {counts:?}");
    assert!(no_gain < compared * 9 / 10);
    assert!(counts.denied > no_gain * 20 && counts.allowed > no_gain * 20 && counts.lost > no_gain);
    no_gain as f64 / compared as f64
}
