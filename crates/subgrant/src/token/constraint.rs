//! The constraints of profile 02, and the ceilings that they stand for.

use std::collections::HashSet;
use std::sync::Arc;

use subgrant_core::Text;
use subgrant_core::authority::{Bound, CALLS, Ceiling, ConstraintType as Type, Custom};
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
        // One of a type that is not known is well formed, and denies every call.
        let Some(known) = read.known_type() else { return Some(read) };
        let is_well_formed = match known {
            Type::Max if key == "max_calls" || key.starts_with("max_calls[") => false,
            Type::Max | Type::Min | Type::MaxLifetime | Type::MaxSubtree => {
                value.as_number().is_some()
            }
            Type::OneOf | Type::NotOneOf => value.as_array()?.iter().all(is_scalar),
            Type::Prefix => value.as_str().is_some(),
            Type::Rank => read.understood().is_some(),
        };
        is_well_formed.then_some(read)
    }

    /// The constraint of the draft's that demands exactly what `ceiling` does, if there is one.
    pub(super) fn of(ceiling: &Ceiling) -> Option<Constraint> {
        if ceiling.limit().has_wide_number() {
            return None;
        }
        let (key, kind) = match &ceiling.bound {
            Bound::Max(_) => (&ceiling.key, Type::Max),
            Bound::Min(_) => (&ceiling.field, Type::Min),
            Bound::Calls(..) => (&ceiling.key, Type::MaxSubtree),
            Bound::Budget(_) => (&ceiling.field, Type::MaxSubtree),
            Bound::Rank(..) => (&ceiling.field, Type::Rank),
            Bound::Allow(_) => (&ceiling.field, Type::OneOf),
            Bound::Deny(_) => (&ceiling.field, Type::NotOneOf),
            Bound::Prefix(_) => (&ceiling.field, Type::Prefix),
            Bound::Custom(_) => return None,
        };
        let mut written = Constraint::new(key.clone(), kind.as_str(), ceiling.limit());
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
        let Some(known) = self.known_type() else { return self == parent };
        match known {
            Type::Max | Type::MaxLifetime | Type::MaxSubtree => {
                ours.as_number() <= theirs.as_number()
            }
            Type::Min => ours.as_number() >= theirs.as_number(),
            Type::OneOf => is_subset(ours, theirs),
            Type::NotOneOf => is_subset(theirs, ours),
            Type::Prefix => {
                ours.as_str().zip(theirs.as_str()).is_some_and(|(a, b)| a.starts_with(b))
            }
            Type::Rank => self.order == parent.order && place(ours) <= place(theirs),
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
        match self.known_type()? {
            Type::Max => Some(Ceiling::max(field, value.as_number()?)),
            Type::Min => Some(Ceiling::min(field, value.as_number()?)),
            // One ledger holds a token and all below it, so a lifetime total covers them too.
            Type::MaxLifetime | Type::MaxSubtree => total(key, field, value.as_number()?),
            Type::OneOf => Ceiling::allow(key, value.as_array()?.into()).ok(),
            Type::NotOneOf => Ceiling::deny(key, value.as_array()?.into()).ok(),
            Type::Prefix => Some(Ceiling::prefix(key, value.as_str()?)),
            Type::Rank => {
                let levels = self.order.as_ref()?.as_array()?.iter();
                let order: Option<Arc<[Text]>> =
                    levels.map(|l| l.as_str().map(Text::new)).collect();
                Ceiling::rank(field, value.as_str()?, order?).ok()
            }
        }
    }

    fn known_type(&self) -> Option<Type> {
        Type::from_word(&self.kind)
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
