//! The constraints of profile 02, and the ceilings that they stand for.

use std::collections::HashSet;
use std::sync::Arc;

use subgrant_core::Text;
use subgrant_core::authority::{Bound, CALLS, Ceiling, Custom};
use subgrant_core::scope::Scope;

use crate::{Number, Object, Value};

/// A constraint as it is written, known to be well formed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Constraint {
    pub(super) key: Text,
    /// The name of its type member.
    pub(super) kind: Text,
    pub(super) value: Value,
    /// The levels of a `rank`.
    order: Option<Value>,
}

impl Constraint {
    pub(super) fn new(key: impl Into<Text>, kind: &str, value: Value) -> Constraint {
        Constraint { key: key.into(), kind: kind.into(), value, order: None }
    }

    /// None if it is malformed.
    pub(super) fn read(written: &Value) -> Option<Constraint> {
        let (members, key) = (written.as_object()?, written.get("key")?.as_str()?);
        let order = members.get("rank").and(members.get("order"));
        let mut rest = members
            .iter()
            .filter(|(name, _)| *name != "key" && (order.is_none() || *name != "order"));
        let ((kind, value), None) = (rest.next()?, rest.next()) else { return None };
        let read =
            Constraint { order: order.cloned(), ..Constraint::new(key, kind, value.clone()) };
        let is_scalar = |item: &Value| item.as_array().is_none() && item.as_object().is_none();
        let is_well_formed = match kind.as_str() {
            "max" if key == "max_calls" || key.starts_with("max_calls[") => false,
            "max" | "min" | "max_lifetime" | "max_subtree" => value.as_number().is_some(),
            "one_of" | "not_one_of" => value.as_array()?.iter().all(is_scalar),
            "prefix" => value.as_str().is_some(),
            "rank" => read.understood().is_some(),
            _ => true,
        };
        is_well_formed.then_some(read)
    }

    /// The constraint of the draft's that demands exactly what `ceiling` does, if there is one.
    pub(super) fn of(ceiling: &Ceiling) -> Option<Constraint> {
        let (key, kind) = match &ceiling.bound {
            Bound::Max(_) => (&ceiling.key, "max"),
            Bound::Min(_) => (&ceiling.field, "min"),
            Bound::Calls(..) => (&ceiling.key, "max_subtree"),
            Bound::Budget(_) => (&ceiling.field, "max_subtree"),
            Bound::Rank(..) => (&ceiling.field, "rank"),
            Bound::Allow(_) => (&ceiling.field, "one_of"),
            Bound::Deny(_) => (&ceiling.field, "not_one_of"),
            Bound::Prefix(_) => (&ceiling.field, "prefix"),
            Bound::Custom(_) => return None,
        };
        let mut written = Constraint::new(key.clone(), kind, ceiling.limit());
        if let Bound::Rank(_, order) = &ceiling.bound {
            written.order = Some(order.iter().collect());
        }
        // Some keys stand for another field.
        let meant = Constraint::read(&written.to_value())?.understood()?;
        (meant.field == ceiling.field && meant.bound == ceiling.bound).then_some(written)
    }

    pub(super) fn to_value(&self) -> Value {
        let mut members = Object::from([("key", &self.key)]);
        members.insert(self.kind.clone(), self.value.clone());
        self.order.iter().for_each(|order| members.insert("order", order.clone()));
        members.into()
    }

    /// What pairs it with a parent's or a child's.
    pub(super) fn name(&self) -> (&str, &str) {
        (&self.key, &self.kind)
    }

    /// Whether it is at least as strict as `parent`, which has the same name.
    pub(super) fn is_within(&self, parent: &Constraint) -> bool {
        let (ours, theirs) = (&self.value, &parent.value);
        let members = |list: &Value| -> HashSet<String> {
            list.as_array().unwrap_or_default().iter().map(Value::to_string).collect()
        };
        let is_subset = |some, all| some == all || members(some).is_subset(&members(all));
        let place = |level| self.order.as_ref()?.as_array()?.iter().position(|each| each == level);
        match self.kind.as_str() {
            "max" | "max_lifetime" | "max_subtree" => ours.as_number() <= theirs.as_number(),
            "min" => ours.as_number() >= theirs.as_number(),
            "one_of" => is_subset(ours, theirs),
            "not_one_of" => is_subset(theirs, ours),
            "prefix" => ours.as_str().zip(theirs.as_str()).is_some_and(|(a, b)| a.starts_with(b)),
            "rank" => self.order == parent.order && place(ours) <= place(theirs),
            _ => self == parent,
        }
    }

    /// The ceiling that enforces it. One that is not understood denies every call.
    pub(super) fn ceiling(&self) -> Ceiling {
        self.understood().unwrap_or_else(|| {
            // As text, so that it can be taken for no other ceiling and nests no deeper.
            let (key, written) = (self.key.as_str(), self.to_value().to_string());
            let wire = [("constraint", &*written), ("key", key), ("type", "unknown_constraint")];
            let bound = Bound::Custom(Custom { wire: wire.into(), code: None });
            Ceiling { key: key.into(), field: key.into(), bound }
        })
    }

    fn understood(&self) -> Option<Ceiling> {
        let (key, value) = (self.key.as_str(), &self.value);
        let is_alias = |field: &&str| matches!(*field, "rows" | "spend" | CALLS) || is_count(field);
        let field = key.strip_prefix("max_").filter(is_alias).unwrap_or(key);
        match self.kind.as_str() {
            "max" => Some(Ceiling::max(field, value.as_number()?)),
            "min" => Some(Ceiling::min(field, value.as_number()?)),
            // One ledger holds a token and all below it, so a lifetime total covers them too.
            "max_lifetime" | "max_subtree" => total(key, field, value.as_number()?),
            "one_of" => Ceiling::allow(key, value.as_array()?.into()).ok(),
            "not_one_of" => Ceiling::deny(key, value.as_array()?.into()).ok(),
            "prefix" => Some(Ceiling::prefix(key, value.as_str()?)),
            "rank" => {
                let levels = self.order.as_ref()?.as_array()?.iter();
                let order: Option<Arc<[Text]>> =
                    levels.map(|l| l.as_str().map(Text::new)).collect();
                Ceiling::rank(field, value.as_str()?, order?).ok()
            }
            _ => None,
        }
    }
}

fn is_count(field: &str) -> bool {
    field.starts_with("calls[")
}

fn total(key: &str, field: &str, limit: Number) -> Option<Ceiling> {
    if key == "max_calls" {
        Some(Ceiling::calls(limit, None))
    } else if is_count(field) {
        let scope = field.strip_prefix("calls[")?.strip_suffix(']')?;
        Some(Ceiling::calls(limit, Some(Scope::new(scope).ok()?)))
    } else {
        Ceiling::budget(field, limit).ok()
    }
}
