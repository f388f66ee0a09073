//! The part of a rule that reads a path, be that on this machine or on another.

use super::exceptions::Exceptions;
use super::remote::{Depth, RemotePaths};
use super::{Condition, Key, Miss, PathFacts, PathRule, RuleError};
use crate::Format;
use crate::json::{Object, Value};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Paths {
    Local(PathRule),
    Remote(RemotePaths),
}

impl Paths {
    pub(super) fn read(members: &Object) -> Result<Option<Paths>, RuleError> {
        match RemotePaths::read(members)? {
            Some(remote) => Ok(Some(Paths::Remote(remote))),
            None => Ok(PathRule::read(members)?.map(Paths::Local)),
        }
    }

    #[inline]
    pub(super) fn local(&self) -> Option<&PathRule> {
        if let Paths::Local(local) = self { Some(local) } else { None }
    }

    pub(super) fn remote(&self) -> Option<&RemotePaths> {
        if let Paths::Remote(remote) = self { Some(remote) } else { None }
    }

    pub(super) fn write(&self, members: &mut Object) {
        match self {
            Paths::Local(local) => local.write(members),
            Paths::Remote(remote) => remote.write(members),
        }
    }

    pub(super) fn conditions(&self) -> impl Iterator<Item = Condition<'_>> {
        let local = self.local().into_iter().flat_map(PathRule::conditions);
        local.chain(self.remote().map(Condition::Remote))
    }

    pub(super) fn exceptions(&self) -> &Exceptions {
        match self {
            Paths::Local(local) => local.exceptions(),
            Paths::Remote(remote) => remote.exceptions(),
        }
    }

    pub(super) fn check(
        &self,
        format: Format,
        value: &Value,
        facts: &PathFacts,
    ) -> Result<(), Miss> {
        match self {
            Paths::Local(local) => local.check(format, value, facts),
            Paths::Remote(remote) if facts.is_search() => remote.check(value, Depth::Below),
            Paths::Remote(remote) => remote.check(value, Depth::Itself),
        }
    }

    pub(super) fn demand(&self) -> (Key, Value, String) {
        match self {
            Paths::Local(local) => local.demand(),
            Paths::Remote(remote) => remote.demand(),
        }
    }

    pub(super) fn implies(&self, other: &Paths) -> bool {
        match (self, other) {
            (Paths::Local(ours), Paths::Local(theirs)) => ours.implies(theirs),
            (Paths::Remote(ours), Paths::Remote(theirs)) => ours.implies(theirs),
            (Paths::Local(_), Paths::Remote(_)) | (Paths::Remote(_), Paths::Local(_)) => false,
        }
    }

    pub(super) fn never_passes(&self) -> bool {
        match self {
            Paths::Local(local) => local.never_passes(),
            Paths::Remote(remote) => remote.never_passes(),
        }
    }
}
