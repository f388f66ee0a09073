//! The nested fields that one mapping of rules names: what else it refuses, and what it needs recorded.

use std::collections::BTreeMap;

use super::{FieldPath, keys_of};
use crate::Text;
use crate::json::{Object, Value};
use crate::rule::{ArgRule, MAX_ITEMS};

/// One field, with the named fields inside it. The root stands for the arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tree {
    members: BTreeMap<Text, Tree>,
    /// It has `any`, so it may hold whatever the rules inside it do not refuse.
    is_any: bool,
    /// A rule reads all of its value.
    is_read: bool,
    /// A rule reads a field inside it.
    holds_read: bool,
    /// It has `.*: any`, so it may have other members.
    is_open: bool,
}

/// How a tree takes one member of a mapping.
enum Taken<'t> {
    Wholly,
    /// If all that it holds is named here.
    Within(&'t Tree),
    No,
}

/// A part of an argument that no name covers.
#[derive(Debug)]
pub(crate) struct Stray<'a> {
    /// The way to it, innermost first: a member's name, or an item's index.
    turns: Vec<Result<&'a str, usize>>,
    /// Its value, if it is named but is not the mapping that it should be.
    pub(crate) misshapen: Option<&'a Value>,
    /// Whether it is a list that is too long to look through.
    pub(crate) is_too_large: bool,
}

/// A place in one tree, while an argument is walked for the ledger.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t> {
    pub(crate) tree: &'t Tree,
    /// Whether unnamed members are refused here.
    pub(crate) is_closed: bool,
}

impl Tree {
    pub(crate) fn add(&mut self, field: &FieldPath, rule: &ArgRule) {
        let mut steps = field.steps().unwrap_or_default();
        let opens = field.is_wildcard() && rule.is_any();
        if opens && let Some((_, mapping)) = steps.split_last() {
            steps = mapping;
        }
        let mut tree = self;
        for step in steps {
            tree.holds_read |= !rule.is_any();
            tree = tree.members.entry(step.key.clone()).or_default();
        }
        tree.is_open |= opens;
        tree.is_any |= rule.is_any() && !opens;
        tree.is_read |= !rule.is_any();
    }

    fn member(&self, name: &str) -> Option<&Tree> {
        keys_of(name).try_fold(self, |tree, key| tree.members.get(key))
    }

    fn takes(&self, name: &str) -> Taken<'_> {
        let mut tree = self;
        for key in keys_of(name) {
            match tree.members.get(key) {
                Some(member) if member.is_any => return Taken::Wholly,
                Some(member) => tree = member,
                None if tree.is_open => return Taken::Wholly,
                None => return Taken::No,
            }
        }
        if tree.is_read { Taken::Wholly } else { Taken::Within(tree) }
    }

    /// Whether some value of the member `name` is covered.
    pub(crate) fn may_take(&self, name: &str) -> bool {
        !matches!(self.takes(name), Taken::No)
    }

    /// The first thing in the member `name` that is not covered.
    pub(crate) fn stray<'a>(&self, name: &'a str, value: &'a Value) -> Option<Stray<'a>> {
        let mut stray = match self.takes(name) {
            Taken::Wholly => return None,
            Taken::Within(tree) => tree.stray_inside(value)?,
            Taken::No => Stray { turns: Vec::new(), misshapen: None, is_too_large: false },
        };
        stray.turns.push(Ok(name));
        Some(stray)
    }

    fn stray_inside<'a>(&self, value: &'a Value) -> Option<Stray<'a>> {
        match value {
            Value::Null => None,
            Value::Object(members) => {
                let mut given = members.iter().filter(|(_, value)| !value.is_missing());
                given.find_map(|(name, value)| self.stray(name, value))
            }
            Value::Array(items) if items.len() > MAX_ITEMS => {
                Some(Stray { turns: Vec::new(), misshapen: None, is_too_large: true })
            }
            Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
                let mut stray = self.stray_inside(item)?;
                stray.turns.push(Err(index));
                Some(stray)
            }),
            _ => Some(Stray { turns: Vec::new(), misshapen: Some(value), is_too_large: false }),
        }
    }

    /// Whether `other` covers all that this does. Never wrongly true.
    pub(crate) fn is_within(&self, other: &Tree) -> bool {
        if other.is_any {
            return true;
        }
        let is_covered = |(key, own): (&Text, &Tree)| {
            other.members.get(key).map_or(other.is_open, |theirs| own.is_within(theirs))
        };
        // Our `.*` lets in anything under a name that only they have fields for.
        let leaves_open =
            |(key, theirs): (&Text, &Tree)| theirs.is_any || self.members.contains_key(key);
        !self.is_any
            && (!self.is_read || other.is_read)
            && self.members.iter().all(is_covered)
            && (!self.is_open || other.is_open && other.members.iter().all(leaves_open))
    }
}

impl Stray<'_> {
    /// Where it stands, as in `order.items[3].note`.
    pub(crate) fn place(&self) -> String {
        self.spell(|index| format!("[{index}]"))
    }

    /// The path that would name it, as in `order.items[].note`.
    pub(crate) fn field(&self) -> String {
        self.spell(|_| "[]".into())
    }

    fn spell(&self, item: impl Fn(usize) -> String) -> String {
        let mut text = String::new();
        for (at, turn) in self.turns.iter().rev().enumerate() {
            match turn {
                Ok(name) if at == 0 => text.push_str(name),
                Ok(name) => text.extend([".", name]),
                Err(index) => text.push_str(&item(*index)),
            }
        }
        text
    }
}

impl Cursor<'_> {
    /// What the trees need of the member `name`, or None if they need at most its name.
    ///
    /// The decision is made on this, and the ledger records it. So a card's number is not recorded
    /// because a rule reads the total beside it.
    pub(crate) fn needed(cursors: &[Cursor<'_>], name: &str, value: &Value) -> Option<Value> {
        let mut inner = Vec::new();
        for cursor in cursors {
            let Some(tree) = cursor.tree.member(name) else { continue };
            if tree.is_read {
                return Some(value.clone());
            }
            let is_closed = cursor.is_closed && matches!(cursor.tree.takes(name), Taken::Within(_));
            if is_closed || tree.holds_read {
                inner.push(Cursor { tree, is_closed });
            }
        }
        (!inner.is_empty()).then(|| Cursor::needed_inside(&inner, value))
    }

    fn needed_inside(cursors: &[Cursor<'_>], value: &Value) -> Value {
        match value {
            // Every rule refuses a longer list unread, so its length is all that matters.
            Value::Array(items) if items.len() > MAX_ITEMS => {
                vec![Value::Null; MAX_ITEMS + 1].into()
            }
            Value::Array(items) => {
                items.iter().map(|item| Cursor::needed_inside(cursors, item)).collect()
            }
            Value::Object(members) => Cursor::needed_members(cursors, members).into(),
            other => other.clone(),
        }
    }

    /// A member of which only the name matters is kept as `{}`.
    fn needed_members(cursors: &[Cursor<'_>], members: &Object) -> Object {
        // One refused name is enough for each tree, however many there are.
        let mut content: Vec<&Tree> =
            cursors.iter().filter(|cursor| cursor.is_closed).map(|cursor| cursor.tree).collect();
        let mut kept = Vec::new();
        for (name, value) in members.iter().filter(|(_, value)| !value.is_missing()) {
            let before = content.len();
            content.retain(|tree| tree.may_take(name));
            if let Some(needed) = Cursor::needed(cursors, name, value) {
                kept.push((name.clone(), needed));
            } else if content.len() < before
                || content.iter().any(|tree| tree.member(name).is_some())
            {
                kept.push((name.clone(), Object::new().into()));
            }
        }
        kept.into_iter().collect()
    }
}
