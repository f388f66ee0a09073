//! Random requests and calls, from small sets so that bounds are often met exactly.

use fastrand::Rng;

use super::arguments::ARGUMENTS;
use super::model::{Entries, Limits};
use super::request::{Attempt, Grant, Request, Rule, Total, covers};

/// Each scope that is called, with the places in [`ARGUMENTS`] of what its tool takes.
const CALLED: [(&str, &[usize]); 10] = [
    ("crm.read", &[2, 0]),
    ("crm.export", &[4, 2]),
    ("crm.notes.send", &[5, 1]),
    ("crmx.read", &[3, 14, 15]),
    ("pay.order", &[12, 13]),
    ("pay.refund", &[0, 1]),
    ("dev.read", &[7, 16]),
    ("dev.run", &[6, 8, 9]),
    ("dev.query", &[10]),
    ("dev.migrate", &[11]),
];
pub(super) const WILDCARDS: [&str; 5] = ["crm.*", "crm.notes.*", "crmx.*", "dev.*", "pay.*"];
const REGIONS: [&str; 3] = ["eu", "us", "ap"];
const AGENTS: [&str; 4] = ["reader", "writer", "helper", "auditor"];

pub(super) fn maybe<T>(rng: &mut Rng, percent: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u32(..100) < percent).then(|| make(rng))
}

fn held(rng: &mut Rng) -> &'static str {
    if rng.bool() { rng.choice(CALLED).unwrap().0 } else { rng.choice(WILDCARDS).unwrap() }
}

fn rule(rng: &mut Rng, scope: &str) -> Rule {
    let tools = CALLED.iter().filter(|(called, _)| covers(scope, called));
    let arguments: Vec<_> = tools.flat_map(|(_, arguments)| *arguments).collect();
    Rule {
        argument: *rng.choice(arguments).unwrap(),
        listed: [(); 3].map(|()| rng.u8(..4) > 0),
        optional: rng.u8(..4) < if scope.ends_with('*') { 3 } else { 1 },
        refuses_others: rng.u8(..6) == 0,
    }
}

fn grants(rng: &mut Rng, count: usize) -> Vec<Grant> {
    let mut scopes: Vec<_> = (0..count).map(|_| held(rng)).collect();
    scopes.sort_unstable();
    scopes.dedup();
    let grant = |scope| Grant {
        scope,
        rule: maybe(rng, 30, |rng| rule(rng, scope)),
        or: maybe(rng, 25, |rng| rule(rng, scope)),
        asks: rng.u8(..40) == 0,
    };
    scopes.into_iter().map(grant).collect()
}

fn request_of(rng: &mut Rng, used: usize) -> Request {
    let passed = rng.usize(..3);
    let cents = maybe(rng, 30, |rng| (Total::Cents, rng.i32(0..20) * 10));
    let calls = maybe(rng, 20, |rng| (Total::Calls(maybe(rng, 50, held)), rng.i32(0..20)));
    Request {
        scopes: grants(rng, used),
        hands_down: grants(rng, passed),
        rows: maybe(rng, 30, |rng| rng.i32(3..10)),
        egress: maybe(rng, 25, |rng| rng.usize(..3)),
        regions: maybe(rng, 15, |rng| REGIONS.into_iter().filter(|_| rng.u8(..4) > 0).collect()),
        totals: cents.into_iter().chain(calls).collect(),
        ttl: maybe(rng, 20, |rng| rng.u32(1..30)),
    }
}

pub(super) fn request(rng: &mut Rng) -> Request {
    let used = rng.usize(..14);
    request_of(rng, used)
}

/// A request that is wide enough for its run to get somewhere.
pub(super) fn root(rng: &mut Rng) -> Request {
    let used = rng.usize(6..16);
    Request { ttl: maybe(rng, 10, |rng| rng.u32(20..50)), ..request_of(rng, used) }
}

pub(super) fn policy(rng: &mut Rng) -> Entries {
    let entry = |agent| {
        let mut request = if agent == "root" { root(rng) } else { request(rng) };
        request.totals.retain(|(total, _)| !matches!(total, Total::Calls(Some(_))));
        (agent, (request, AGENTS.into_iter().filter(|_| rng.u8(..3) > 0).collect()))
    };
    AGENTS.into_iter().chain(["root"]).map(entry).collect()
}

pub(super) fn attempt(rng: &mut Rng) -> Attempt {
    let (scope, arguments) = rng.choice(CALLED).unwrap();
    let given = |at: &usize| maybe(rng, 85, |rng| (*at, rng.usize(..ARGUMENTS[*at].values.len())));
    Attempt {
        scope,
        args: arguments.iter().filter_map(given).collect(),
        rows: maybe(rng, 50, |rng| rng.i32(-1..11)),
        egress: maybe(rng, 40, |rng| rng.usize(..3)),
        region: maybe(rng, 40, |rng| rng.choice(REGIONS).unwrap()),
        cents: maybe(rng, 60, |rng| rng.i32(-1..8) * 5),
    }
}

pub(super) fn agent(rng: &mut Rng) -> &'static str {
    rng.choice(AGENTS).unwrap()
}

pub(super) fn limits(rng: &mut Rng) -> Limits {
    Limits {
        depth: rng.usize(1..6),
        fanout: rng.usize(1..5),
        agents: rng.usize(4..16),
        strikes: maybe(rng, 15, |rng| rng.u32(10..40)),
    }
}
