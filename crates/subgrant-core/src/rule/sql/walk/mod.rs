//! Goes through a statement's tree, and notes all that it does.
//!
//! Each struct that can hold an expression is taken apart with no `..`, and each enum's last arm
//! refuses. So syntax that a later sqlparser adds fails to compile, or is refused.

mod expression;
mod from;
mod query;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use sqlparser::ast::{Ident, ObjectName, Statement};

use super::SqlDialect::{Mysql, Postgres, Sqlite};
use super::name::{Name, Names};
use super::tokens::has;
use super::{Database, Footprint, Refusal, SqlKind, harmless};
use crate::reason::quoted;

/// The most tables, functions that need listing, and `WITH` queries in sight, of each.
const MAX_NAMES: usize = 200;

type Walked = Result<(), Refusal>;

/// Adds what `tree` does to `found`. Its text had the keyword `SELECT` so many times.
pub(super) fn statement(
    database: Database,
    tree: &Statement,
    selects: usize,
    found: &mut Footprint,
) -> Walked {
    let mut walk = Walk {
        database,
        found,
        ctes: Vec::new(),
        selects: 0,
        function_rows: BTreeMap::new(),
        columns: Vec::new(),
    };
    walk.statement(tree)?;
    walk.calls_written_as_columns()?;
    // The parser drops a few things that it reads, and types are not gone into.
    if walk.selects == selects {
        Ok(())
    } else {
        Err("it has a SELECT where none can be judged".into())
    }
}

struct Walk<'a> {
    database: Database,
    found: &'a mut Footprint,
    /// The names that `WITH` has given, and that are in sight here.
    ctes: Vec<&'a Ident>,
    selects: usize,
    /// For each name of a function's rows, the columns that all its aliases list.
    function_rows: BTreeMap<String, BTreeSet<String>>,
    /// Each `rows.column`.
    columns: Vec<(&'a Ident, &'a Ident)>,
}

impl<'a> Walk<'a> {
    fn statement(&mut self, statement: &'a Statement) -> Walked {
        match statement {
            Statement::Query(query) => self.query(query),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            Statement::Merge(merge) => self.merge(merge),
            // With or without ANALYZE, since a plan alone tells much about a table.
            Statement::Explain { statement, options, .. } => {
                self.exprs(options.iter().flatten().flat_map(|option| &option.arg))?;
                self.statement(statement)
            }
            Statement::ExplainTable { table_name, hive_format: None, .. } => {
                self.kind(SqlKind::Select, "DESCRIBE");
                self.table(&parts(table_name)?)
            }
            other => Err(unjudged(other)),
        }
    }

    fn kind(&mut self, kind: SqlKind, words: &'static str) {
        if !self.found.kinds.iter().any(|(known, _)| *known == kind) {
            self.found.kinds.push((kind, words));
        }
    }

    /// A name that is taken for a real table, whatever `WITH` has named.
    fn table(&mut self, name: &[&Ident]) -> Walked {
        let name = Name::new(name, Names::Tables, self.database)?;
        note(&mut self.found.tables, name, "tables")
    }

    /// A name that rows are read from.
    fn source(&mut self, name: &[&Ident]) -> Walked {
        if let [alone] = name {
            let is_dual =
                self.database.is(Mysql) && alone.quote_style.is_none() && has("dual", &alone.value);
            if is_dual || self.ctes.iter().any(|cte| self.is_same(cte, alone)) {
                return Ok(());
            }
        }
        self.table(name)
    }

    /// Whether the database surely takes two words for one name. SQL Server's collation may or may
    /// not ignore case.
    fn is_same(&self, a: &Ident, b: &Ident) -> bool {
        if a.quote_style == Some('\'') || !a.value.eq_ignore_ascii_case(&b.value) {
            return false;
        }
        let ignores_case = self.database.is(Sqlite) || self.database.is(Postgres);
        (ignores_case || a.value == b.value)
            && (!self.database.may_be(Postgres) || folded(a) == folded(b))
    }

    fn call(&mut self, name: &[&Ident]) -> Walked {
        if self.built_in(name).is_some_and(|name| harmless::is_function(self.database, name)) {
            return Ok(());
        }
        self.unlisted_call(name)
    }

    fn unlisted_call(&mut self, name: &[&Ident]) -> Walked {
        let name = Name::new(name, Names::Functions, self.database)?;
        note(&mut self.found.functions, name, "functions")
    }

    /// The function's own name, if it is written as a built-in one is.
    fn built_in<'n>(&self, name: &[&'n Ident]) -> Option<&'n str> {
        let function = match name {
            [function] => function,
            [schema, function] if self.database.is(Postgres) && folded(schema) == "pg_catalog" => {
                function
            }
            _ => return None,
        };
        function.quote_style.is_none().then_some(&function.value)
    }

    /// PostgreSQL reads `x.f` as `f(x)` if `x` has no such field.
    fn field(&mut self, field: &Ident) -> Walked {
        let folded = folded(field);
        let is_plain = !folded.contains(|c: char| c.is_ascii_uppercase());
        if is_plain
            && (harmless::is_column(&folded) || harmless::is_function(self.database, &folded))
        {
            return Ok(());
        }
        let name = Name::new(&[field], Names::Functions, self.database)?;
        note(&mut self.found.fields, name, "functions")
    }

    /// A function's row can be a plain value, so `SELECT t.pg_read_file FROM lower('a') t` reads a
    /// file. No built-in function that does harm takes a table's row.
    fn calls_written_as_columns(&mut self) -> Walked {
        if !self.database.may_be(Postgres) || self.function_rows.is_empty() {
            return Ok(());
        }
        for (rows, column) in std::mem::take(&mut self.columns) {
            let listed = self.function_rows.get(&folded(rows));
            if listed.is_some_and(|listed| !listed.contains(&folded(column))) {
                self.field(column)?;
            }
        }
        Ok(())
    }
}

fn note(names: &mut BTreeSet<Name>, name: Name, what: &str) -> Walked {
    names.insert(name);
    if names.len() > MAX_NAMES {
        Err(format!("it names more than {MAX_NAMES} {what}"))
    } else {
        Ok(())
    }
}

/// The name as PostgreSQL stores it: in lower case unless it is quoted, and cut to 63 bytes.
fn folded(name: &Ident) -> String {
    let kept = name.value.get(..name.value.floor_char_boundary(63)).unwrap_or_default();
    if name.quote_style.is_some() { kept.into() } else { kept.to_ascii_lowercase() }
}

fn parts(name: &ObjectName) -> Result<Vec<&Ident>, Refusal> {
    name.0.iter().map(|part| part.as_ident().ok_or_else(|| unjudged(name))).collect()
}

/// Refuses `syntax` if it has a clause that is not judged.
fn refuse_if(has_clause: bool, syntax: &impl Display) -> Walked {
    if has_clause { Err(unjudged(syntax)) } else { Ok(()) }
}

fn unjudged(syntax: &impl Display) -> Refusal {
    format!(
        "{} has syntax that cannot be judged: write it in plainer SQL",
        quoted(syntax.to_string().trim())
    )
}
