//! The names of tables and functions, and the patterns that list them.

use std::fmt;

use sqlparser::ast::Ident;

use super::{Database, Refusal, SqlDialect};
use crate::reason::quoted;

/// What a name is of. Databases ignore case in more places for functions than for tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Names {
    Tables,
    Functions,
}

/// A name with its schema, if one was written. Two spellings of one name compare equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(Vec<String>);

impl Name {
    pub(super) fn new(parts: &[&Ident], names: Names, database: Database) -> Result<Name, Refusal> {
        let mut spelled = Vec::new();
        for part in parts {
            // SQLite takes a string where it expects a name, but the tokens keep no string's text.
            if part.quote_style == Some('\'') {
                return Err("it has a string where a name belongs".into());
            }
            let folds = part.quote_style.is_none() && database.is(SqlDialect::Postgres);
            let ignores_case = folds || ignores_case(names, database);
            spelled.push(if ignores_case {
                part.value.to_ascii_lowercase()
            } else {
                part.value.clone()
            });
        }
        Ok(Name(spelled))
    }

    /// The pattern that matches this name and no other, if there is one.
    pub(super) fn as_pattern(&self) -> Option<String> {
        let is_plain = |part: &String| is_part(part) && !part.contains('.');
        self.0.iter().all(is_plain).then(|| self.0.join("."))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(&self.0.join(".")))
    }
}

/// PostgreSQL keeps the case of a quoted name, and MySQL on Linux that of every table.
fn ignores_case(names: Names, database: Database) -> bool {
    match database.0 {
        Some(SqlDialect::Sqlite | SqlDialect::Mssql) => true,
        Some(SqlDialect::Mysql) | None => names == Names::Functions,
        Some(SqlDialect::Postgres) => false,
    }
}

/// An item of `tables` or `functions`.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum NamePattern {
    /// `*` alone: every name, in every schema.
    Any,
    /// Names of just so many parts. Which schema a bare name is in depends on the connection.
    Parts(Vec<PartPattern>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum PartPattern {
    Exactly(String),
    StartsWith(String),
}

impl NamePattern {
    pub(super) fn read(
        text: &str,
        names: Names,
        database: Database,
    ) -> Result<NamePattern, String> {
        if text == "*" {
            return Ok(NamePattern::Any);
        }
        let text =
            if ignores_case(names, database) { text.to_ascii_lowercase() } else { text.into() };
        let parts: Option<Vec<PartPattern>> = text.split('.').map(PartPattern::read).collect();
        parts.map(NamePattern::Parts).ok_or_else(|| {
            "is not one name without quotes, such as `orders`, `shop.orders`, `shop.*` or `log_*`".into()
        })
    }

    pub(super) fn matches(&self, name: &Name) -> bool {
        let NamePattern::Parts(parts) = self else { return true };
        parts.len() == name.0.len()
            && parts.iter().zip(&name.0).all(|(own, part)| own.matches(part))
    }

    /// Whether it matches every name that `other` does.
    pub(super) fn covers(&self, other: &NamePattern) -> bool {
        match (self, other) {
            (NamePattern::Any, _) => true,
            (NamePattern::Parts(_), NamePattern::Any) => false,
            (NamePattern::Parts(own), NamePattern::Parts(their)) => {
                own.len() == their.len()
                    && own.iter().zip(their).all(|(own, their)| own.covers(their))
            }
        }
    }
}

impl PartPattern {
    fn read(text: &str) -> Option<PartPattern> {
        match text.strip_suffix('*') {
            Some(start) if start.is_empty() || is_part(start) => {
                Some(PartPattern::StartsWith(start.into()))
            }
            _ => is_part(text).then(|| PartPattern::Exactly(text.into())),
        }
    }

    fn matches(&self, part: &str) -> bool {
        match self {
            PartPattern::Exactly(whole) => part == whole,
            PartPattern::StartsWith(start) => part.starts_with(start),
        }
    }

    fn covers(&self, other: &PartPattern) -> bool {
        match (self, other) {
            (_, PartPattern::Exactly(whole)) => self.matches(whole),
            (PartPattern::StartsWith(_), PartPattern::StartsWith(start)) => self.matches(start),
            (PartPattern::Exactly(_), PartPattern::StartsWith(_)) => false,
        }
    }
}

/// False for what was surely meant as quoting, a wildcard, a negation or a list, and so would match
/// no real name.
fn is_part(text: &str) -> bool {
    let is_syntax = |c: char| c.is_control() || "*%?!,\"'`[](){}".contains(c);
    !text.is_empty() && text.trim() == text && !text.contains(is_syntax)
}
