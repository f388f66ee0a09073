//! `Authority`.

use subgrant::{Authority, Object, Value};

use crate::guard::{call, decision};
use crate::message::{Given, Handle, Operation, Outcome, answer, made};

pub(crate) const OPERATIONS: &[(&str, Operation)] = &[
    ("authority", |given| handle(Authority::from_request(&given.fields.into())?)),
    ("authorityFromWire", |mut given| handle(Authority::from_wire(given.members("wire"))?)),
    ("authorityOf", |given| handle(given.guard(0)?.authority().clone())),
    ("meet", |given| handle(given.authority(0)?.meet(given.authority(1)?))),
    ("isNarrowerThan", |given| answer(given.authority(0)?.is_narrower_than(given.authority(1)?))),
    ("coversScope", |given| answer(given.authority(0)?.covers_scope(given.text("scope")?))),
    ("describe", |given| answer(given.authority(0)?.to_string())),
    ("toWire", |given| answer(given.authority(0)?.to_wire())),
    ("permits", permits),
];

fn handle(authority: Authority) -> Outcome {
    let facts = Object::from([
        ("scopes", authority.scopes().collect::<Value>()),
        ("handsDown", authority.hands_down().collect()),
        ("ttl", authority.ttl().into()),
    ]);
    made(Handle::Authority(authority), facts)
}

fn permits(mut given: Given) -> Outcome {
    let call = call(&mut given)?;
    answer(decision(&given.authority(0)?.permits(call)))
}
