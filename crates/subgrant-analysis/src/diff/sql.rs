//! Example statements for a `sql` rule.

use subgrant::Value;
use subgrant_core::rule::{SqlDialect, SqlKind, SqlRule};

/// A statement that no `sql` rule passes.
pub(super) const NEVER_PASSES: &str = "DROP TABLE example";

/// Statements that show each kind, table and function that `rule` lists, and then its dialect.
pub(super) fn keeping(rule: &SqlRule) -> Vec<Value> {
    let dialect = rule.dialect();
    let tables: Vec<String> = match rule.tables() {
        Some(patterns) => patterns.iter().flat_map(|it| names(it, dialect)).collect(),
        None => names("*", dialect),
    };
    let mut found = Vec::new();
    for &kind in rule.allow() {
        found.extend(tables.iter().map(|table| statement(kind, table, "1")));
    }
    let calls = rule.functions().iter().flat_map(|pattern| names(pattern, dialect));
    let values: Vec<String> =
        calls.map(|name| format!("{name}()")).chain([own_syntax(dialect).into()]).collect();
    for value in &values {
        if rule.allow().contains(&SqlKind::Select) {
            found.push(format!("SELECT {value}"));
        } else if let Some(&kind) = rule.allow().first() {
            // A table's plain spelling and its quoted one.
            found.extend(tables.iter().take(2).map(|table| statement(kind, table, value)));
        }
    }
    found.into_iter().map(Value::from).collect()
}

fn statement(kind: SqlKind, table: &str, value: &str) -> String {
    match kind {
        SqlKind::Select => format!("SELECT * FROM {table}"),
        SqlKind::Insert => format!("INSERT INTO {table} VALUES ({value})"),
        SqlKind::Update => format!("UPDATE {table} SET id = {value}"),
        SqlKind::Delete => format!("DELETE FROM {table} WHERE id = {value}"),
    }
}

/// Names that `pattern` matches, each plain and then in quotes, which some names need.
fn names(pattern: &str, dialect: Option<SqlDialect>) -> Vec<String> {
    let quote = if dialect == Some(SqlDialect::Mysql) { '`' } else { '"' };
    let mut plain = vec![pattern.replace('*', "example")];
    if pattern.contains('*') {
        plain.push(pattern.replace('*', "other"));
    }
    if pattern == "*" {
        plain.push("other.example".into());
    }
    let mut found = Vec::new();
    for name in plain {
        let parts: Vec<String> = name.split('.').map(|it| format!("{quote}{it}{quote}")).collect();
        found.extend([name, parts.join(".")]);
    }
    found
}

/// A value that passes under this dialect alone.
fn own_syntax(dialect: Option<SqlDialect>) -> &'static str {
    match dialect {
        Some(SqlDialect::Postgres) => "$$a$$",
        Some(SqlDialect::Mysql) => "curdate() + `a`",
        Some(SqlDialect::Sqlite) => "julianday([a])",
        Some(SqlDialect::Mssql) => "len([a])",
        None => "len(ifnull(a, now()))",
    }
}
