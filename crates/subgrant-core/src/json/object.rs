use std::cmp::Ordering;

use super::Value;
use crate::Text;

/// A JSON object, with its members kept in canonical order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object(Vec<(Text, Value)>);

impl Object {
    /// An object with no members.
    pub const fn new() -> Object {
        Object(Vec::new())
    }

    /// An object of these members, or the first name that is repeated among them.
    #[doc(hidden)]
    pub fn from_members(mut members: Vec<(Text, Value)>) -> Result<Object, Text> {
        if !members.is_sorted_by(|a, b| by_utf16(&a.0, &b.0).is_lt()) {
            members.sort_unstable_by(|a, b| by_utf16(&a.0, &b.0));
            if let Some([(name, _), _]) = members.array_windows().find(|[a, b]| a.0 == b.0) {
                return Err(name.clone());
            }
        }
        Ok(Object(members))
    }

    /// The member called `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        let member = if self.0.len() <= 24 {
            self.0.iter().find(|(key, _)| key == name)
        } else {
            self.0.get(self.position(name).ok()?)
        };
        member.map(|(_, value)| value)
    }

    /// Sets a member, replacing any of the same name.
    pub fn insert(&mut self, name: impl Into<Text>, value: impl Into<Value>) {
        let member = (name.into(), value.into());
        match self.position(&member.0) {
            Ok(at) => self.0.splice(at..=at, [member]).for_each(drop),
            Err(at) => self.0.insert(at, member),
        }
    }

    /// Takes a member out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        Some(self.0.remove(self.position(name).ok()?).1)
    }

    /// The members, in canonical order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Text, &Value)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    /// The members whose names start with `start`, found without a look at the others.
    pub(crate) fn starting_with(&self, start: &str) -> impl Iterator<Item = (&Text, &Value)> {
        let first = self.0.partition_point(|(name, _)| by_utf16(name, start).is_lt());
        let rest = self.0.iter().skip(first).map(|(name, value)| (name, value));
        rest.take_while(move |(name, _)| name.starts_with(start))
    }

    /// The members' names.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Text> {
        self.0.iter().map(|(name, _)| name)
    }

    /// The members' values.
    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.0.iter().map(|(_, value)| value)
    }

    /// How many members there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds an integer beyond ±(2^53 - 1).
    #[doc(hidden)]
    pub fn has_wide_number(&self) -> bool {
        self.values().any(Value::has_wide_number)
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(key, _)| by_utf16(key, name))
    }
}

/// RFC 8785 sorts by UTF-16 code units. That differs from byte order only where a character beyond
/// U+FFFF (lead byte F0 and up) meets one in U+E000..=U+FFFF (lead byte EE or EF).
pub(crate) fn by_utf16(a: &str, b: &str) -> Ordering {
    match a.bytes().zip(b.bytes()).find(|(x, y)| x != y) {
        None => a.len().cmp(&b.len()),
        Some((0xEE | 0xEF, 0xF0..)) => Ordering::Greater,
        Some((0xF0.., 0xEE | 0xEF)) => Ordering::Less,
        Some((x, y)) => x.cmp(&y),
    }
}

/// Where a name is repeated, its last value stands.
impl<K: Into<Text>, V: Into<Value>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Object {
        let mut members: Vec<(Text, Value)> =
            members.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        members.sort_by(|a, b| by_utf16(&a.0, &b.0));
        members.dedup_by(|later, earlier| {
            let repeated = later.0 == earlier.0;
            if repeated {
                std::mem::swap(later, earlier);
            }
            repeated
        });
        Object(members)
    }
}

impl<K: Into<Text>, V: Into<Value>, const N: usize> From<[(K, V); N]> for Object {
    fn from(members: [(K, V); N]) -> Object {
        members.into_iter().collect()
    }
}

impl IntoIterator for Object {
    type Item = (Text, Value);
    type IntoIter = std::vec::IntoIter<(Text, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
