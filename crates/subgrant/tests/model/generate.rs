//! Random requests and calls, from small sets so that bounds are often met exactly.

use fastrand::Rng;

use crate::model::{Attempt, Grant, Limits, Request};

const CALLED: [&str; 6] =
    ["crm.read", "crm.export", "crm.notes.read", "crmx.read", "pay.refund", "iam.admin"];
const WILDCARDS: [&str; 4] = ["crm.*", "crm.notes.*", "pay.*", "crmx.*"];
const REGIONS: [&str; 3] = ["eu", "us", "ap"];

fn maybe<T>(rng: &mut Rng, percent: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u32(..100) < percent).then(|| make(rng))
}

fn held(rng: &mut Rng) -> &'static str {
    if rng.bool() { rng.choice(CALLED) } else { rng.choice(WILDCARDS) }.unwrap()
}

fn grants(rng: &mut Rng, count: usize) -> Vec<Grant> {
    (0..count).map(|_| (held(rng), maybe(rng, 15, |rng| rng.i32(2..6)))).collect()
}

pub(crate) fn request(rng: &mut Rng) -> Request {
    let (used, passed) = (rng.usize(..9), rng.usize(..3));
    Request {
        scopes: grants(rng, used),
        hands_down: grants(rng, passed),
        rows: maybe(rng, 30, |rng| rng.i32(3..10)),
        egress: maybe(rng, 30, |rng| rng.usize(..3)),
        regions: maybe(rng, 15, |rng| REGIONS.into_iter().filter(|_| rng.u8(..4) > 0).collect()),
        budget_cents: maybe(rng, 30, |rng| rng.i32(0..12) * 10),
        calls: maybe(rng, 20, |rng| (rng.i32(0..20), maybe(rng, 50, held))),
        ttl: maybe(rng, 30, |rng| rng.u32(..30)),
    }
}

/// A request that is wide enough for its run to get somewhere.
pub(crate) fn root(rng: &mut Rng) -> Request {
    let mut root = request(rng);
    root.scopes.extend(grants(rng, 5));
    root
}

pub(crate) fn attempt(rng: &mut Rng) -> Attempt {
    Attempt {
        scope: rng.choice(CALLED).unwrap(),
        amount: maybe(rng, 90, |rng| rng.i32(0..7)),
        rows: maybe(rng, 50, |rng| rng.i32(-1..11)),
        egress: maybe(rng, 40, |rng| rng.usize(..3)),
        region: maybe(rng, 40, |rng| rng.choice(REGIONS).unwrap()),
        cents: maybe(rng, 60, |rng| rng.i32(-1..8) * 5),
    }
}

pub(crate) fn agent(rng: &mut Rng) -> &'static str {
    rng.choice(["reader", "writer", "helper", "auditor"]).unwrap()
}

pub(crate) fn limits(rng: &mut Rng) -> Limits {
    Limits {
        depth: rng.usize(1..6),
        fanout: rng.usize(1..6),
        agents: rng.usize(5..30),
        strikes: maybe(rng, 15, |rng| rng.u32(5..20)),
    }
}
