//! A token's `authorization_details`, and the authority that they come to.
//!
//! What the draft has no type for travels in one constraint of our own for each hop, keyed by the
//! hop's depth. Every later token repeats it unchanged, as the draft demands of an unknown type, so
//! no verifier has to understand it to see that it was dropped.

use subgrant_core::Invalid;
use subgrant_core::authority::{Authority, Ceiling, Parts};
use subgrant_core::reason::quoted;
use subgrant_core::scope::{Scope, ScopeSet};

use super::Profile;
use super::constraint::Constraint;
use crate::{Number, Object, Value};

const TYPE: &str = "agent_delegation";
const OWN_KIND: &str = "subgrant_authority";

fn own_key(depth: usize) -> String {
    format!("subgrant/{depth}")
}

/// Whether `claims` have a number beyond ±(2^53-1) where the draft's readers would round it.
/// Only our own constraint may hold one.
pub(super) fn has_stray_wide_number(claims: &Object) -> bool {
    fn is_stray(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(is_stray),
            Value::Object(members) => {
                members.iter().any(|(name, it)| name != OWN_KIND && is_stray(it))
            }
            other => other.has_wide_number(),
        }
    }
    claims.values().any(is_stray)
}

/// The one detail of a token, known to be well formed.
#[derive(Debug)]
pub(super) struct Detail {
    scopes: ScopeSet,
    /// Profile 02's, sorted by name.
    constraints: Vec<Constraint>,
    /// Profile 01's, sorted by key.
    ceilings: Vec<Ceiling>,
}

/// The hop above: what it wrote, and what it holds.
pub(super) type Parent<'a> = Option<(&'a Detail, &'a Authority)>;

impl Detail {
    /// The error completes a sentence about the token.
    pub(super) fn read(claims: &Object, profile: Profile) -> Result<Detail, &'static str> {
        let details = claims.get("authorization_details").and_then(Value::as_array);
        let Some([Value::Object(detail)]) = details else {
            return Err("must have exactly one of `authorization_details`");
        };
        let is_closed =
            detail.keys().all(|name| matches!(&**name, "type" | "scopes" | "constraints"));
        if !is_closed || detail.get("type").and_then(Value::as_str) != Some(TYPE) {
            return Err("has a detail of another type, or with a member that it does not take");
        }
        let is_old = profile == Profile::V01;
        let list = |name, optional: bool| match detail.get(name) {
            Some(Value::Array(items)) => Ok(items.as_slice()),
            None if optional => Ok(&[][..]),
            _ => Err("needs its `scopes` and `constraints` to be lists"),
        };
        let scope = |scope: &Value| {
            Scope::new(scope.as_str()?).ok().filter(|scope| !(is_old && scope.is_opaque()))
        };
        let scopes: Option<ScopeSet> = list("scopes", is_old)?.iter().map(scope).collect();
        let scopes = scopes.ok_or("has a scope that is not valid")?;

        const MALFORMED: &str = "has a constraint that is malformed or repeated";
        let (mut constraints, mut ceilings) = (Vec::new(), Vec::new());
        for written in list("constraints", true)? {
            match profile {
                Profile::V01 => ceilings.push(Ceiling::from_wire(written).or(Err(MALFORMED))?),
                Profile::V02 => constraints.push(Constraint::read(written).ok_or(MALFORMED)?),
            }
        }
        constraints.sort_by(|a, b| a.name().cmp(&b.name()));
        ceilings.sort_by(|a, b| a.key.cmp(&b.key));
        if constraints.array_windows().any(|[a, b]| a.name() == b.name())
            || ceilings.array_windows().any(|[a, b]| a.key == b.key)
        {
            return Err(MALFORMED);
        }
        Ok(Detail { scopes, constraints, ceilings })
    }

    /// The first way in which it holds more than `parent`.
    pub(super) fn widening(&self, parent: &Detail) -> Option<String> {
        if let Some(scope) = self.scopes.iter().find(|scope| !parent.scopes.covers(scope.as_str()))
        {
            return Some(format!("holds {}, which its parent does not", quoted(scope.as_str())));
        }
        let loses =
            |theirs: &&Constraint| !self.partner(theirs).is_some_and(|c| c.is_within(theirs));
        let loses_old = |theirs: &&Ceiling| !self.ceilings.iter().any(|own| own.implies(theirs));
        let lost = parent.constraints.iter().find(loses).map(|constraint| &constraint.key);
        let lost = lost.or_else(|| Some(&parent.ceilings.iter().find(loses_old)?.key))?;
        Some(format!("drops or loosens its parent's constraint {}", quoted(lost)))
    }

    /// What the token at `depth` holds, given that it is within its parent.
    pub(super) fn authority(
        &self,
        depth: usize,
        ttl: Option<Number>,
        parent: Parent<'_>,
    ) -> Result<Authority, Invalid> {
        let (scopes, ceilings) = (self.scopes.clone(), self.ceilings.clone());
        let mut parts = Parts { scopes, ceilings, ttl, ..Parts::default() };
        for constraint in &self.constraints {
            // The meet brings down what is only repeated.
            if parent.is_some_and(|(above, _)| above.partner(constraint) == Some(constraint)) {
                continue;
            }
            match own_authority(constraint, depth) {
                Some(own) => {
                    let own = own.parts();
                    parts.scopes = own.scopes.meet(&self.scopes);
                    parts.hands_down = own.hands_down.meet(&self.scopes);
                    parts.blocks.clone_from(&own.blocks);
                    parts.ceilings.extend_from_slice(&own.ceilings);
                }
                None => parts.ceilings.push(constraint.ceiling()),
            }
        }
        let request = Authority::new(parts)?;
        Ok(parent.map(|(_, above)| above.meet(&request)).unwrap_or(request))
    }

    /// The `authorization_details` of a token at `depth` that holds `authority`, with nothing lost.
    pub(super) fn write(
        authority: &Authority,
        depth: usize,
        parent: Parent<'_>,
    ) -> Result<Value, Invalid> {
        let mut constraints =
            parent.map(|(above, _)| above.constraints.clone()).unwrap_or_default();
        let above = parent.map(|(_, above)| above.clone()).unwrap_or_default();
        let mut own = Parts { ceilings: Vec::new(), ttl: None, ..authority.parts().clone() };
        let inherited: Vec<_> = above.passed_down().collect();
        own.blocks.retain(|block| !inherited.contains(block));

        for ceiling in &authority.parts().ceilings {
            let is_inherited = above.parts().ceilings.iter().any(|theirs| theirs.implies(ceiling));
            if !is_inherited && !Constraint::of(ceiling).is_some_and(|c| add(&mut constraints, c)) {
                own.ceilings.push(ceiling.clone());
            }
        }
        if !(own.hands_down.is_empty() && own.blocks.is_empty() && own.ceilings.is_empty()) {
            let mut wire = Authority::new(own)?.to_wire().as_object().cloned().unwrap_or_default();
            wire.remove("ttl");
            if !add(&mut constraints, Constraint::new(own_key(depth), OWN_KIND, wire.into())) {
                return Err(Invalid::new("its parent has taken the key that its rules need"));
            }
        }
        constraints.sort_by(|a, b| a.name().cmp(&b.name()));

        let held: ScopeSet = authority.held().cloned().collect();
        let detail = Object::from([
            ("constraints", constraints.iter().map(Constraint::to_value).collect()),
            ("scopes", held.iter().map(Scope::as_str).collect()),
            ("type", Value::from(TYPE)),
        ]);
        Ok(vec![detail].into())
    }

    fn partner(&self, other: &Constraint) -> Option<&Constraint> {
        let at = self.constraints.binary_search_by(|own| own.name().cmp(&other.name()));
        self.constraints.get(at.ok()?)
    }
}

/// Makes `constraints` demand `new` too. False if another of its name stands in the way.
fn add(constraints: &mut Vec<Constraint>, new: Constraint) -> bool {
    match constraints.iter_mut().find(|old| old.name() == new.name()) {
        None => constraints.push(new),
        Some(old) if new.is_within(old) => *old = new,
        Some(old) => return old.is_within(&new),
    }
    true
}

/// What our own constraint says of the token at `depth`, if it is that and can be read whole.
fn own_authority(constraint: &Constraint, depth: usize) -> Option<Authority> {
    if constraint.kind != OWN_KIND || constraint.key != own_key(depth) {
        return None;
    }
    let own =
        Authority::from_wire(&constraint.value).ok().filter(|own| own.parts().ttl.is_none())?;
    // A folder that is not fixed would mean whatever the receiver's working directory is.
    own.anchored(&|_| Err(String::new())).ok()
}
