//! The fields of a result that `vouches` names: `.`, `id`, `[].email` and `users.*.id`.

use serde::{Deserialize, Serialize};

use crate::field::MAX_STEPS;
use crate::json::Value;
use crate::reason::quoted;
use crate::{Invalid, Text};

/// The path to a field of a result. Each list on the way, or at the end, stands for its items.
///
/// Unlike a path into arguments, it takes a name with a dot for no path, since here it is leading
/// to less that is safe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Text", into = "Text")]
pub struct ResultField {
    text: Text,
    /// The members to go through, where `*` is each one.
    names: Vec<Text>,
}

impl ResultField {
    /// Reads a path.
    pub fn parse(text: &str) -> Result<ResultField, Invalid> {
        let bad = |why: &str| Err(Invalid(format!("the field {} {why}", quoted(text))));
        let path = text.trim_start_matches("[]");
        let path = path.strip_prefix('.').unwrap_or(path);
        let mut names = Vec::new();
        for written in path.split('.').filter(|_| !path.is_empty() || text.is_empty()) {
            let name = written.trim_end_matches("[]");
            if name.is_empty() {
                return bad("lacks a name: write `.` for the result itself");
            } else if name.contains(['[', ']']) {
                return bad("has something between its brackets: write `a[].b` for each item");
            } else if name.contains('*') && name != "*" {
                return bad("has a `*` inside a name: it stands alone, for each member");
            }
            names.push(name.into());
        }
        if names.len() > MAX_STEPS {
            return bad(&format!("has more than {MAX_STEPS} names"));
        }
        Ok(ResultField { text: text.into(), names })
    }

    /// The path as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The names on the way, without the lists.
    pub fn names(&self) -> &[Text] {
        &self.names
    }

    /// Whether it leads to all that `other` does, in any result.
    pub fn covers(&self, other: &ResultField) -> bool {
        self.names.len() == other.names.len()
            && self.names.iter().zip(&other.names).all(|(own, name)| own == "*" || own == name)
    }

    /// Whether, in some result, it could lead to `other` or to something below that.
    pub fn may_lead_through(&self, other: &ResultField) -> bool {
        let may_agree = |(own, name): (&Text, &Text)| own == name || own == "*" || name == "*";
        self.names.len() >= other.names.len() && self.names.iter().zip(&other.names).all(may_agree)
    }

    /// Adds each value that the path leads to in `result`.
    pub(super) fn collect<'a>(&self, result: &'a Value, found: &mut Vec<&'a Value>) {
        follow(result, &self.names, found);
    }
}

fn follow<'a>(value: &'a Value, names: &[Text], found: &mut Vec<&'a Value>) {
    match (value, names.split_first()) {
        (Value::Array(items), _) => items.iter().for_each(|item| follow(item, names, found)),
        (_, None) => found.push(value),
        (Value::Object(members), Some((name, rest))) if name == "*" => {
            members.values().for_each(|member| follow(member, rest, found));
        }
        (_, Some((name, rest))) => {
            if let Some(member) = value.get(name) {
                follow(member, rest, found);
            }
        }
    }
}

impl TryFrom<Text> for ResultField {
    type Error = Invalid;

    fn try_from(text: Text) -> Result<ResultField, Invalid> {
        ResultField::parse(&text)
    }
}

impl From<ResultField> for Text {
    fn from(field: ResultField) -> Text {
        field.text
    }
}
