//! The engine against a small model, over seeded random trees.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod generate;
mod model;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use model::{Attempt, Limits, Model, Request};
use subgrant::{Guard, StrikeMode};

#[derive(Default)]
struct Tally {
    allowed: usize,
    handed_off: usize,
    /// Each refused attempt, with the chain of requests that it was made under.
    refused: HashSet<(Vec<Request>, Attempt)>,
}

struct Pair {
    model: Model,
    guards: Vec<Guard>,
    clock: Arc<AtomicU64>,
}

impl Pair {
    fn start(rng: &mut Rng) -> Pair {
        let (request, limits) = (generate::root(rng), generate::limits(rng));
        let Limits { depth, fanout, agents, strikes } = limits;
        let clock = Arc::new(AtomicU64::new(0));
        let now = clock.clone();
        let issue = Guard::issue("root", &request.authority())
            .clock(move || {
                SystemTime::UNIX_EPOCH + Duration::from_secs(now.load(Ordering::Relaxed))
            })
            .max_depth(depth as u64)
            .max_fanout(fanout as u64)
            .max_agents(agents as u64);
        let issue = strikes.into_iter().fold(issue, |issue, n| issue.strikes(n, StrikeMode::Total));
        Pair { model: Model::new(request, limits), guards: vec![issue.start().unwrap()], clock }
    }

    fn step(&mut self, rng: &mut Rng, tally: &mut Tally) {
        let Pair { model, guards, clock } = self;
        let (node, agent) = (rng.usize(..guards.len()), generate::agent(rng));
        let guard = guards[node].clone();
        match rng.u32(..200) {
            0..30 => {
                let request = generate::request(rng);
                let child = guard.delegate(agent, &request.authority(), "task");
                assert_eq!(child.is_ok(), model.delegate(node, agent, request), "{child:?}");
                if let Ok(child) = child {
                    assert!(child.authority().is_narrower_than(guard.authority()));
                    guards.push(child);
                    tally.handed_off += 1;
                }
            }
            30 => {
                let target = rng.usize(..guards.len()).max(1).min(guards.len() - 1);
                let revoked = guard.revoke_node(&guards[target].node_id());
                assert_eq!(revoked.is_ok(), model.revoke(node, target));
            }
            31 => {
                guard.revoke_agent(agent).unwrap();
                model.ban(node, agent);
            }
            32 => {
                guard.complete().unwrap();
                model.complete(node);
            }
            33..37 => {
                model.now += rng.u64(..8);
                clock.store(model.now, Ordering::Relaxed);
            }
            _ => {
                let attempt = generate::attempt(rng);
                let (dry, decision) =
                    (guard.would_allow(attempt.call()), guard.check(attempt.call()));
                assert_eq!(dry.reasons(), decision.reasons());
                let expected = model.check(node, &attempt);
                assert_eq!(
                    decision.is_allowed(),
                    expected,
                    "{attempt:?} {decision}\n{:#?}",
                    model.chain(node)
                );
                if expected {
                    tally.allowed += 1;
                } else {
                    tally.refused.insert((model.chain(node), attempt));
                }
            }
        }
    }
}

#[test]
fn the_engine_and_the_model_agree_on_every_call_and_hand_off() {
    let (folder, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
    for seed in 0..1_500 {
        let rng = &mut Rng::with_seed(seed);
        let mut pair = Pair::start(rng);
        (0..120).for_each(|_| pair.step(rng, &mut tally));

        // Opening a ledger decides all of it again.
        if seed % 10 == 0 {
            let path = folder.path().join("run.jsonl");
            std::fs::write(&path, pair.guards[0].ledger_text().unwrap()).unwrap();
            assert_eq!(
                Guard::open(&path).unwrap().graph().unwrap(),
                pair.guards[0].graph().unwrap()
            );
        }
    }
    let Tally { allowed, handed_off, refused } = tally;
    println!("{allowed} allowed, {} distinct refused, {handed_off} hand-offs", refused.len());
    assert!(allowed > 20_000 && handed_off > 10_000 && refused.len() > 100_000);
}

#[test]
fn no_child_can_do_what_its_parents_holding_forbids() {
    let mut permitted = 0;
    for seed in 0..2_000 {
        let rng = &mut Rng::with_seed(seed);
        let (parent, request) = (generate::root(rng), generate::request(rng));
        let child = parent.authority().meet(&request.authority());
        for attempt in (0..20).map(|_| generate::attempt(rng)) {
            if child.permits(attempt.call()).is_allowed() {
                assert!(parent.lets_descendants(&attempt), "{parent:?} {request:?} {attempt:?}");
                permitted += 1;
            }
        }
    }
    assert!(permitted > 5_000, "{permitted}");
}

#[test]
fn what_is_called_narrower_permits_no_more() {
    let mut narrower = 0;
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let (a, b) = (generate::request(rng), generate::root(rng));
        assert!(a.authority().is_narrower_than(&a.authority()));
        if a.authority().is_narrower_than(&b.authority()) {
            narrower += 1;
            for attempt in (0..50).map(|_| generate::attempt(rng)) {
                let held = b.lets_itself(&attempt) || b.lets_descendants(&attempt);
                assert!(held || !a.lets_itself(&attempt), "{a:?} {b:?} {attempt:?}");
                assert!(b.lets_descendants(&attempt) || !a.lets_descendants(&attempt));
            }
        }
    }
    assert!(narrower > 200, "{narrower}");
}
