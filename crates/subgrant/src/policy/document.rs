//! A YAML or JSON document whose values know where they were written.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use subgrant_core::Text;
use subgrant_core::error::policy::{Fault, PolicyError, Position, Problem};
use subgrant_core::json::Value;

use super::yaml;

/// The largest file that is read.
pub(super) const MAX_BYTES: usize = 8 << 20;
/// The deepest nesting of lists and mappings.
pub(super) const MAX_NESTING: usize = 32;
/// The most values, once aliases are expanded.
pub(super) const MAX_VALUES: usize = 1_000_000;

/// A parsed file, text or value.
#[derive(Clone, Debug)]
pub struct Document {
    /// What messages call it.
    pub name: String,
    /// The outermost value.
    pub top: Node,
    /// Empty for a document that was given as a value.
    text: Arc<str>,
}

/// A value and its place.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where it starts.
    pub at: Position,
    /// What it is.
    pub kind: Kind,
}

/// The shapes of a value. Lists and mappings are shared, so an alias costs nothing.
#[derive(Clone, Debug)]
pub enum Kind {
    /// A single value, and how it was spelt if it is a number or a boolean.
    Scalar(Value, Text),
    /// A list.
    List(Arc<[Node]>),
    /// A mapping, in the order written.
    Map(Arc<[Member]>),
}

/// One key of a mapping.
#[derive(Clone, Debug)]
pub struct Member {
    /// The key, as spelt.
    pub key: Text,
    /// Where the key is.
    pub at: Position,
    /// Its value.
    pub value: Node,
}

impl Document {
    /// Reads a file.
    pub fn read(path: &Path) -> Result<Document, PolicyError> {
        Document::parse(path.display().to_string(), &Document::text_of(path)?)
    }

    /// What a file says, not yet parsed.
    pub(super) fn text_of(path: &Path) -> Result<String, PolicyError> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        let most = MAX_BYTES as u64 + 1;
        std::fs::File::open(path)
            .and_then(|file| file.take(most).read_to_end(&mut bytes))
            .map_err(|error| PolicyError::unreadable(&name, &error))?;
        if bytes.len() > MAX_BYTES {
            return Err(too_large(&name));
        }
        String::from_utf8(bytes).map_err(|error| {
            PolicyError::whole(&name, format!("the file is not UTF-8 ({error}): save it as UTF-8"))
        })
    }

    /// Parses YAML or JSON.
    pub fn parse(name: String, text: &str) -> Result<Document, PolicyError> {
        if text.len() > MAX_BYTES {
            return Err(too_large(&name));
        }
        // The parser would take a NUL for the end, and drop every rule after it.
        if text.contains('\0') {
            return Err(PolicyError::whole(&name, "the file holds a NUL byte: save it as UTF-8"));
        }
        let text: Arc<str> = text.strip_prefix('\u{feff}').unwrap_or(text).into();
        let parsed = yaml::parse(&text);
        let mut document = Document { name, top: Node::null(Position::default()), text };
        document.top = parsed.map_err(|problems| document.refuse(problems))?;
        Ok(document)
    }

    /// Wraps a value, under the limits that a file has.
    pub fn of(name: String, value: &Value) -> Result<Document, PolicyError> {
        let top = Node::of(value, 0, &mut 0).map_err(|why| PolicyError::whole(&name, why))?;
        Ok(Document { name, top, text: Arc::default() })
    }

    /// One value of this document, as a document of its own.
    pub fn part(&self, top: &Node) -> Document {
        Document { name: self.name.clone(), top: top.clone(), text: self.text.clone() }
    }

    /// The error that lists these problems.
    pub fn refuse(&self, problems: Vec<Problem>) -> PolicyError {
        PolicyError::refused(self.locate(problems))
    }

    /// The problems in the order written, each with its place spelt out.
    pub fn locate(&self, mut problems: Vec<Problem>) -> Vec<Fault> {
        problems.sort();
        problems.dedup();
        let lines: Vec<&str> = self.text.lines().collect();
        let locate = |Problem { at, message }| {
            let written = (at.line > 0).then_some(at);
            let line = written.and_then(|at| lines.get(at.line as usize - 1));
            let mut key = Vec::new();
            if written.is_none() {
                self.top.path_to(at, &mut key);
            }
            Fault::new(&self.name, written, line.copied(), key.join("."), message)
        };
        problems.into_iter().map(locate).collect()
    }
}

fn too_large(name: &str) -> PolicyError {
    PolicyError::whole(
        name,
        format!("the file is larger than the limit of {} MiB", MAX_BYTES >> 20),
    )
}

impl Node {
    pub(super) fn null(at: Position) -> Node {
        Node { at, kind: Kind::Scalar(Value::Null, Text::default()) }
    }

    fn of(value: &Value, depth: usize, count: &mut u32) -> Result<Node, String> {
        *count += 1;
        let at = Position { line: 0, column: *count };
        if depth > MAX_NESTING {
            return Err(format!("it nests deeper than the limit of {MAX_NESTING} levels"));
        }
        if *count as usize > MAX_VALUES {
            return Err(format!("it holds more than the limit of {MAX_VALUES} values"));
        }
        let mut child = |value| Node::of(value, depth + 1, count);
        let kind = match value {
            Value::Array(items) => Kind::List(items.iter().map(child).collect::<Result<_, _>>()?),
            Value::Object(members) => {
                let members = members.iter().map(|(key, value)| {
                    child(value).map(|value| Member { key: key.clone(), at: value.at, value })
                });
                Kind::Map(members.collect::<Result<_, _>>()?)
            }
            Value::Number(_) | Value::Bool(_) => {
                Kind::Scalar(value.clone(), value.to_string().into())
            }
            _ => Kind::Scalar(value.clone(), Text::default()),
        };
        Ok(Node { at, kind })
    }

    /// The value without its places.
    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value, _) => value.clone(),
            Kind::List(items) => items.iter().map(Node::to_value).collect(),
            Kind::Map(members) => {
                Value::Object(members.iter().map(|m| (m.key.clone(), m.value.to_value())).collect())
            }
        }
    }

    /// The value, if this is a single one.
    pub fn scalar(&self) -> Option<&Value> {
        if let Kind::Scalar(value, _) = &self.kind { Some(value) } else { None }
    }

    /// Whether nothing was written here.
    pub fn is_null(&self) -> bool {
        self.scalar() == Some(&Value::Null)
    }

    /// The text as spelt, so that `7` and `true` can be names.
    pub fn spelling(&self) -> Option<&Text> {
        match &self.kind {
            Kind::Scalar(Value::String(text), _) => Some(text),
            Kind::Scalar(Value::Number(_) | Value::Bool(_), spelt) => Some(spelt),
            _ => None,
        }
    }

    /// The members, or none if this is not a mapping.
    pub fn members(&self) -> &[Member] {
        if let Kind::Map(members) = &self.kind { members } else { &[] }
    }

    /// The items of a list. Anything else but null is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The member called `key`.
    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.key == key)
    }

    /// The value of the member called `key`.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.value)
    }

    /// The place of the last key of `path` that exists. A list is searched by index or name.
    pub fn place_of(&self, path: &[&str]) -> Position {
        let step = |node: &'_ Node, key: &str| -> Option<(Position, Node)> {
            if let (Kind::List(items), Ok(index)) = (&node.kind, key.parse::<usize>()) {
                return items.get(index).map(|item| (item.at, item.clone()));
            }
            node.items().iter().find_map(|item| match item.member(key) {
                Some(member) => Some((member.at, member.value.clone())),
                None => {
                    item.spelling().filter(|text| *text == key).map(|_| (item.at, item.clone()))
                }
            })
        };
        let mut found = (self.at, self.clone());
        for key in path {
            let Some(next) = step(&found.1, key) else { break };
            found = next;
        }
        found.0
    }

    fn path_to(&self, at: Position, path: &mut Vec<String>) {
        // Values are numbered in order, so the last child that starts in time holds the place.
        let next = match &self.kind {
            Kind::Scalar(..) => None,
            Kind::List(items) => {
                items.iter().enumerate().rfind(|(_, n)| n.at <= at).map(|(i, n)| (i.to_string(), n))
            }
            Kind::Map(members) => {
                members.iter().rfind(|m| m.at <= at).map(|m| (m.key.to_string(), &m.value))
            }
        };
        if let Some((key, node)) = next {
            path.push(key);
            node.path_to(at, path);
        }
    }
}
