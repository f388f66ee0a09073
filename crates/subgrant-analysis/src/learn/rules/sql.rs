//! A `sql` rule with the kinds of statement, the tables and the functions that were seen.

use std::collections::BTreeSet;

use subgrant::{Object, Value};
use subgrant_core::rule::{ArgRule, Condition, Key, SqlDialect, SqlKey};

use super::{Note, Rule, keyed, listing};
use crate::learn::seen::SeenField;

type Needs = Vec<(SqlKey, String)>;

/// Whether `text` is a statement on some table, and so no sentence that starts with "select".
pub(in crate::learn) fn is_sql(text: &str) -> bool {
    let mut words = text.split_whitespace().map(str::to_ascii_lowercase);
    match (words.next().as_deref(), words.next().as_deref()) {
        (Some("create" | "drop" | "alter" | "truncate"), Some("table" | "index" | "view")) => {
            words.next().is_some() && text.contains(char::is_uppercase)
        }
        (Some("select" | "with" | "insert" | "update" | "delete"), _) => dialects()
            .filter_map(|dialect| needs(dialect, text))
            .any(|needs| needs.iter().any(|(key, _)| *key == SqlKey::Tables)),
        _ => false,
    }
}

pub(super) fn rule(seen: &SeenField) -> Rule {
    let unread = |dialect| {
        seen.values()
            .filter(move |value| value.as_str().and_then(|text| needs(dialect, text)).is_none())
    };
    let dialect = dialects().min_by_key(|dialect| unread(*dialect).count()).flatten();
    let needed: Needs = seen.texts().filter_map(|text| needs(dialect, text)).flatten().collect();
    let sql = (!needed.is_empty()).then(|| written(dialect, &needed));
    let note = match dialect {
        Some(_) => Note::Review("the statements that were seen; the dialect is a guess"),
        None => Note::Review("only the kinds of statement and the tables that were seen"),
    };
    Rule::of(sql.into_iter().chain(listing(unread(dialect))), note)
}

/// No dialect comes first, since a rule without one is safe on every database.
fn dialects() -> impl Iterator<Item = Option<SqlDialect>> {
    use SqlDialect::{Mssql, Mysql, Postgres, Sqlite};
    [None, Some(Postgres), Some(Sqlite), Some(Mysql), Some(Mssql)].into_iter()
}

/// All that a rule must list for `text` to pass. None if no rule can let it.
fn needs(dialect: Option<SqlDialect>, text: &str) -> Option<Needs> {
    let empty = ArgRule::from_value(&written(dialect, &[]).into()).ok()?;
    let Some(Condition::Sql(rule)) = empty.conditions().next() else { return None };
    rule.lacks(text)
}

fn written(dialect: Option<SqlDialect>, needs: &[(SqlKey, String)]) -> Object {
    let mut members = Object::new();
    for key in [SqlKey::Allow, SqlKey::Tables, SqlKey::Functions] {
        let items: BTreeSet<&str> =
            needs.iter().filter(|it| it.0 == key).map(|it| &*it.1).collect();
        if key != SqlKey::Functions || !items.is_empty() {
            members.insert(key.as_str(), items.into_iter().collect::<Value>());
        }
    }
    if let Some(dialect) = dialect {
        members.insert(SqlKey::Dialect.as_str(), dialect.as_str());
    }
    keyed(Key::Sql, members)
}
