//! Scopes: the names of what an agent may do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Invalid, Text};

/// A literal (`crm.read`), a wildcard (`crm.*`), or an opaque name that covers only itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Text")]
pub struct Scope(Text);

impl Scope {
    /// Parses a scope.
    pub fn new(text: &str) -> Result<Scope, Invalid> {
        let is_opaque = |b: u8| b.is_ascii_graphic() && !matches!(b, b'"' | b'*' | b'\\');
        if is_dotted(text) || (!text.is_empty() && text.bytes().all(is_opaque)) {
            return Ok(Scope(text.into()));
        }
        Err(Invalid(format!(
            "{text:?} is not a scope: write lower-case words joined by dots, such as \"crm.read\", \
             with `*` only as the last word"
        )))
    }

    /// The scope as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this ends in `.*`.
    pub fn is_wildcard(&self) -> bool {
        self.0.ends_with('*')
    }

    /// Whether this is neither a literal nor a wildcard.
    pub fn is_opaque(&self) -> bool {
        !is_dotted(&self.0)
    }

    /// Whether holding this scope grants `requested`.
    pub fn covers(&self, requested: &str) -> bool {
        covers(&self.0, requested)
    }

    /// Whether some call falls under both this scope and `other`.
    pub fn overlaps(&self, other: &str) -> bool {
        covers(&self.0, other) || covers(other, &self.0)
    }
}

fn covers(held: &str, requested: &str) -> bool {
    match held.strip_suffix('*') {
        Some(stem) => requested.starts_with(stem) && is_dotted(requested),
        None => held == requested,
    }
}

/// Whether `text` is a literal or a wildcard scope.
fn is_dotted(text: &str) -> bool {
    let is_word = |word: &[u8]| {
        word.first().is_some_and(u8::is_ascii_lowercase)
            && word.iter().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    let words = text.strip_suffix(".*").unwrap_or(text).as_bytes();
    text.as_bytes().contains(&b'.') && words.split(|b| *b == b'.').all(is_word)
}

impl TryFrom<Text> for Scope {
    type Error = Invalid;

    fn try_from(text: Text) -> Result<Scope, Invalid> {
        Scope::new(&text)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A sorted set of scopes, whose lookups take logarithmic time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScopeSet {
    all: Vec<Scope>,
    /// Each wildcard without its `*`, sorted.
    stems: Vec<Text>,
}

impl ScopeSet {
    /// Whether any member covers `requested`.
    pub fn covers(&self, requested: &str) -> bool {
        self.all.binary_search_by(|scope| scope.as_str().cmp(requested)).is_ok()
            || self.has_wildcard_over(requested)
    }

    /// Whether some call falls under both a member and `scope`.
    pub fn overlaps(&self, scope: &Scope) -> bool {
        self.covers(scope.as_str())
            || (scope.is_wildcard() && self.iter().any(|member| scope.covers(member.as_str())))
    }

    /// The scopes that both sets grant, without any that another covers.
    pub fn meet(&self, other: &ScopeSet) -> ScopeSet {
        let ours = self.iter().filter(|scope| other.covers(scope.as_str()));
        let theirs = other.iter().filter(|scope| self.covers(scope.as_str()));
        let mut both: ScopeSet = ours.chain(theirs).cloned().collect();
        if !both.stems.is_empty() {
            both = both.iter().filter(|s| !both.has_wildcard_over(s.as_str())).cloned().collect();
        }
        both
    }

    /// The members, in code point order.
    pub fn iter(&self) -> std::slice::Iter<'_, Scope> {
        self.all.iter()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether a wildcard other than `requested` itself covers it.
    fn has_wildcard_over(&self, requested: &str) -> bool {
        let is_stem = |stem: &str| self.stems.binary_search_by(|s| s.as_str().cmp(stem)).is_ok();
        let above = requested.strip_suffix(".*").unwrap_or(requested);
        let mut dots = above.bytes().enumerate().filter(|(_, byte)| *byte == b'.');
        !self.stems.is_empty()
            && dots.any(|(at, _)| above.get(..=at).is_some_and(is_stem))
            && is_dotted(requested)
    }
}

impl FromIterator<Scope> for ScopeSet {
    fn from_iter<I: IntoIterator<Item = Scope>>(scopes: I) -> ScopeSet {
        let mut all: Vec<Scope> = scopes.into_iter().collect();
        all.sort();
        all.dedup();
        let mut stems: Vec<Text> =
            all.iter().filter_map(|scope| scope.0.strip_suffix('*')).map(Text::from).collect();
        stems.sort();
        ScopeSet { all, stems }
    }
}

impl fmt::Display for ScopeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.iter().map(Scope::as_str).collect::<Vec<_>>().join(", "))
    }
}
