//! Finding the values that a path leads to.

use super::{FieldPath, Step, keys_of};
use crate::Text;
use crate::json::{Object, Value};
use crate::rule::{MAX_ITEMS, MAX_LIST_DEPTH};

/// How a path is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Search {
    /// The most items of lists that may lie on the way.
    pub most_items: usize,
    /// Whether the argument may be a single value of its own, as `page` is beside `page.size`.
    pub may_be_single: bool,
}

impl Default for Search {
    fn default() -> Search {
        Search { most_items: MAX_ITEMS, may_be_single: true }
    }
}

/// Why a path cannot be followed.
#[derive(Debug)]
pub enum Lost<'a> {
    /// Something on the way has no fields.
    NotAMapping {
        /// Where it stands, as in `order.items[3]`.
        place: String,
        /// What it is.
        value: &'a Value,
    },
    /// The lists on the way are too long, or nest too deep.
    TooLarge,
}

/// All that a path leads to: one value for each item of the lists on the way, and never none.
#[derive(Debug)]
pub struct Found<'a> {
    /// Each value, or None where the field is left out, with its last turn.
    values: Vec<(Option<&'a Value>, Trail)>,
    /// Each turn that was taken, with the one before it. A place is spelled only for a denial.
    turns: Vec<(Turn<'a>, Trail)>,
    items_left: usize,
}

/// A position in [`Found::turns`], or None for the arguments themselves.
type Trail = Option<usize>;

#[derive(Clone, Copy, Debug)]
enum Turn<'a> {
    Member(&'a str),
    Item(usize),
    /// What is left of the path where a field is missing.
    Rest(&'a [Step]),
}

impl FieldPath {
    /// Follows the path into `args`. `defaults` stand in for arguments that are left out.
    pub fn find<'a>(
        &'a self,
        args: &'a Object,
        defaults: &'a Object,
        search: Search,
    ) -> Result<Found<'a>, Lost<'a>> {
        let (values, turns) = Default::default();
        let mut found = Found { values, turns, items_left: search.most_items };
        let Some(steps) = self.steps() else {
            let trail = found.turn(None, Turn::Member(self));
            found.values.push((args.get(self).or_else(|| defaults.get(self)), trail));
            return Ok(found);
        };
        let unset = defaults.iter().filter(|(name, _)| args.get(name).is_none());
        // In `{page: 2, page.size: 10}`, the number is another argument, not a misshapen mapping.
        let is_given_flat = args.get(self).is_some_and(|value| !value.is_missing());
        let is_own_argument = |name: &Text, value: &Value| {
            let is_number = matches!(value, Value::Bool(_) | Value::Number(_));
            steps.len() > 1
                && name == self.argument()
                && (search.may_be_single && is_single(value) || is_number && is_given_flat)
        };
        let members = args
            .starting_with(first_key(steps))
            .chain(unset)
            .filter(|(n, value)| !is_own_argument(n, value));
        found.in_mapping(members, steps, None)?;
        Ok(found)
    }
}

/// Whether no tool could find fields in `value`. Some parse text that looks like JSON.
fn is_single(value: &Value) -> bool {
    match value {
        Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => !text.contains('{'),
        Value::Null | Value::Array(_) | Value::Object(_) | Value::Opaque => false,
    }
}

/// What the name of each member on the way starts with.
fn first_key(steps: &[Step]) -> &str {
    steps.first().map_or("", |step| &step.key)
}

/// What is left of `steps` inside the member `name`, if the path goes through that.
fn after<'a>(name: &str, steps: &'a [Step]) -> Option<&'a [Step]> {
    let (first, mut rest) = steps.split_first()?;
    if name.strip_prefix(first.key.as_str())?.is_empty() {
        return Some(rest);
    }
    rest = steps;
    for key in keys_of(name) {
        (_, rest) = rest.split_first().filter(|(step, _)| step.key == key)?;
    }
    Some(rest)
}

impl<'a> Found<'a> {
    /// Each value, or None where the field is left out.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Option<&'a Value>> + Clone {
        self.values.iter().map(|(value, _)| *value)
    }

    /// Where the `nth` value stands, as in `order.items[3].qty`.
    pub fn place(&self, nth: usize) -> String {
        self.spell(self.values.get(nth).and_then(|(_, trail)| *trail))
    }

    fn spell(&self, trail: Trail) -> String {
        let Some((turn, before)) = trail.and_then(|at| self.turns.get(at)) else {
            return String::new();
        };
        let mut place = self.spell(*before);
        let names = match turn {
            Turn::Item(index) => return format!("{place}[{index}]"),
            Turn::Member(name) => vec![name.to_string()],
            Turn::Rest(steps) => steps.iter().map(Step::written).collect(),
        };
        for name in names {
            if !place.is_empty() {
                place.push('.');
            }
            place.push_str(&name);
        }
        place
    }

    fn turn(&mut self, before: Trail, turn: Turn<'a>) -> Trail {
        self.turns.push((turn, before));
        Some(self.turns.len() - 1)
    }

    fn note_missing(&mut self, steps: &'a [Step], trail: Trail) {
        let trail = self.turn(trail, Turn::Rest(steps));
        self.values.push((None, trail));
    }

    fn spend(&mut self, items: usize) -> Result<(), Lost<'a>> {
        self.items_left = self.items_left.checked_sub(items).ok_or(Lost::TooLarge)?;
        Ok(())
    }

    fn in_mapping(
        &mut self,
        members: impl Iterator<Item = (&'a Text, &'a Value)>,
        steps: &'a [Step],
        trail: Trail,
    ) -> Result<(), Lost<'a>> {
        let mut is_given = false;
        for (name, value) in members {
            let Some(rest) = after(name, steps).filter(|_| !value.is_missing()) else { continue };
            // Each further spelling of one field costs as much as an item.
            self.spend(usize::from(is_given))?;
            is_given = true;
            let trail = self.turn(trail, Turn::Member(name));
            self.in_value(value, rest, trail, MAX_LIST_DEPTH)?;
        }
        if !is_given {
            self.note_missing(steps, trail);
        }
        Ok(())
    }

    fn in_value(
        &mut self,
        value: &'a Value,
        steps: &'a [Step],
        trail: Trail,
        depth: usize,
    ) -> Result<(), Lost<'a>> {
        match value {
            _ if steps.is_empty() => self.values.push((Some(value), trail)),
            _ if value.is_missing() => self.note_missing(steps, trail),
            Value::Object(members) => {
                self.in_mapping(members.starting_with(first_key(steps)), steps, trail)?
            }
            Value::Array(items) => {
                let depth = depth.checked_sub(1).ok_or(Lost::TooLarge)?;
                self.spend(items.len())?;
                for (index, item) in items.iter().enumerate() {
                    let trail = self.turn(trail, Turn::Item(index));
                    self.in_value(item, steps, trail, depth)?;
                }
            }
            _ => return Err(Lost::NotAMapping { place: self.spell(trail), value }),
        }
        Ok(())
    }
}

impl Step {
    fn written(&self) -> String {
        format!("{}{}", self.key, if self.is_list { "[]" } else { "" })
    }
}
