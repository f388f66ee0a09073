//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.
//!
//! What is written to is always taken for a real table, since `WITH` does not hide it.

use sqlparser::ast::{
    Assignment, ConflictTarget, Delete, DoUpdate, FromTable, Ident, Insert, Merge, MergeAction,
    MergeClause, MergeInsertExpr, MergeInsertKind, MergeUpdateExpr, MergeUpdateKind, ObjectName,
    OnConflict, OnConflictAction, OnInsert, OutputClause, Query, SelectItem, SetExpr,
    SqliteOnConflict, TableFactor, TableObject, TableWithJoins, Update, UpdateTableFromKind,
};

use super::{MAX_NAMES, Walk, Walked, parts, refuse_if, unjudged};
use crate::rule::sql::SqlDialect::{Mssql, Mysql};
use crate::rule::sql::SqlKind;

impl<'a> Walk<'a> {
    pub(super) fn insert(&mut self, insert: &'a Insert) -> Walked {
        let Insert {
            insert_token: _,
            optimizer_hints,
            or,
            ignore: _,
            into: _,
            table: TableObject::TableName(table),
            table_alias: _,
            columns: _,
            by_name: false,
            overwrite: false,
            source,
            assignments,
            partitioned: None,
            after_columns,
            overriding: _,
            has_table_keyword: false,
            on,
            returning,
            output,
            replace_into,
            priority: _,
            insert_alias: _,
            settings: None,
            format_clause: None,
            multi_table_insert_type: None,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause: None,
        } = insert
        else {
            return Err(unjudged(insert));
        };
        let is_plain = optimizer_hints.is_empty()
            && after_columns.is_empty()
            && multi_table_into_clauses.is_empty()
            && multi_table_when_clauses.is_empty();
        refuse_if(!is_plain, insert)?;
        self.kind(SqlKind::Insert, "INSERT");
        if *replace_into || *or == Some(SqliteOnConflict::Replace) {
            self.kind(SqlKind::Delete, "REPLACE");
        }
        self.table(&parts(table)?)?;
        if let Some(source) = source {
            self.new_rows(source)?;
        }
        self.assignments(assignments)?;
        let mut shown = Shown::NewRows;
        match on {
            None => {}
            Some(OnInsert::DuplicateKeyUpdate(assignments)) => {
                self.kind(SqlKind::Update, "ON DUPLICATE KEY UPDATE");
                self.assignments(assignments)?;
                shown = Shown::StoredRows;
            }
            Some(OnInsert::OnConflict(OnConflict { conflict_target, action })) => {
                match conflict_target {
                    Some(ConflictTarget::Columns { columns: _, predicate }) => {
                        self.exprs(predicate)?
                    }
                    Some(ConflictTarget::OnConstraint(_)) | None => {}
                }
                match action {
                    OnConflictAction::DoNothing => {}
                    OnConflictAction::DoUpdate(DoUpdate { assignments, selection }) => {
                        self.kind(SqlKind::Update, "ON CONFLICT DO UPDATE");
                        self.assignments(assignments)?;
                        self.exprs(selection)?;
                        shown = Shown::StoredRows;
                    }
                }
            }
            Some(other) => return Err(unjudged(other)),
        }
        self.returned(shown, returning.as_deref(), output.as_ref())
    }

    /// A bare `VALUES` is part of the insert, and so needs no `select`.
    fn new_rows(&mut self, source: &'a Query) -> Walked {
        let Query {
            with: None,
            body,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = source
        else {
            return self.query(source);
        };
        match &**body {
            SetExpr::Values(values) if locks.is_empty() && pipe_operators.is_empty() => {
                self.values(values)
            }
            _ => self.query(source),
        }
    }

    pub(super) fn update(&mut self, update: &'a Update) -> Walked {
        let Update {
            update_token: _,
            optimizer_hints,
            table: TableWithJoins { relation, joins },
            on_cluster: None,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings: None,
        } = update
        else {
            return Err(unjudged(update));
        };
        refuse_if(!optimizer_hints.is_empty(), update)?;
        self.kind(SqlKind::Update, "UPDATE");
        if *or == Some(SqliteOnConflict::Replace) {
            self.kind(SqlKind::Delete, "OR REPLACE");
        }
        let from: &[TableWithJoins] = match from {
            None => &[],
            Some(UpdateTableFromKind::AfterSet(from)) => from,
            Some(UpdateTableFromKind::BeforeSet(_)) => return Err(unjudged(update)),
        };
        let aliases = if self.database.is(Mssql) { aliases(from) } else { Vec::new() };
        self.target(relation, &aliases)?;
        self.joins(joins)?;
        self.from(from)?;
        self.assignments(assignments)?;
        self.exprs(selection.iter().chain(limit))?;
        self.order(order_by)?;
        self.returned(Shown::StoredRows, returning.as_deref(), output.as_ref())
    }

    pub(super) fn delete(&mut self, delete: &'a Delete) -> Walked {
        let Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from: FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from),
            on_cluster: None,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings: None,
        } = delete
        else {
            return Err(unjudged(delete));
        };
        refuse_if(!optimizer_hints.is_empty(), delete)?;
        self.kind(SqlKind::Delete, "DELETE");
        let using = using.as_deref().unwrap_or_default();
        if tables.is_empty() {
            let aliases = if self.database.is(Mysql) { aliases(using) } else { Vec::new() };
            for TableWithJoins { relation, joins } in from {
                self.target(relation, &aliases)?;
                self.joins(joins)?;
            }
        } else {
            // `DELETE o FROM orders o JOIN ...`
            let aliases = aliases(from);
            for table in tables {
                self.table_or_alias(table, &aliases)?;
            }
            self.from(from)?;
        }
        self.from(using)?;
        self.exprs(selection.iter().chain(limit))?;
        self.order(order_by)?;
        self.returned(Shown::StoredRows, returning.as_deref(), output.as_ref())
    }

    pub(super) fn merge(&mut self, merge: &'a Merge) -> Walked {
        let Merge { merge_token: _, optimizer_hints, into: _, table, source, on, clauses, output } =
            merge;
        refuse_if(!optimizer_hints.is_empty(), merge)?;
        self.kind(SqlKind::Select, "MERGE");
        self.target(table, &[])?;
        self.factor(source)?;
        self.expr(on)?;
        for clause in clauses {
            let MergeClause { when_token: _, clause_kind: _, predicate, action } = clause;
            self.exprs(predicate)?;
            match action {
                MergeAction::Insert(MergeInsertExpr {
                    insert_token: _,
                    columns: _,
                    kind_token: _,
                    kind: MergeInsertKind::Values(values),
                    insert_predicate: None,
                }) => {
                    self.kind(SqlKind::Insert, "MERGE with INSERT");
                    self.values(values)?;
                }
                MergeAction::Update(MergeUpdateExpr {
                    update_token: _,
                    kind: MergeUpdateKind::Set(assignments),
                    update_predicate: None,
                    delete_predicate: None,
                }) => {
                    self.kind(SqlKind::Update, "MERGE with UPDATE");
                    self.assignments(assignments)?;
                }
                MergeAction::Delete { delete_token: _ } => {
                    self.kind(SqlKind::Delete, "MERGE with DELETE")
                }
                MergeAction::DoNothing { do_token: _, nothing_token: _ } => {}
                _ => return Err(unjudged(clause)),
            }
        }
        self.returned(Shown::StoredRows, None, output.as_ref())
    }

    /// The table that is written to, which may be given by one of `aliases`.
    fn target(&mut self, target: &'a TableFactor, aliases: &[&'a Ident]) -> Walked {
        let TableFactor::Table { name, args: None, alias, .. } = target else {
            return Err(unjudged(target));
        };
        let aliases = if alias.is_none() { aliases } else { &[] };
        self.table_or_alias(name, aliases)?;
        // The rest of it is judged as in `FROM`, with an alias let through as a `WITH` name is.
        let outer = self.ctes.len();
        self.ctes.extend(aliases);
        self.factor(target)?;
        self.ctes.truncate(outer);
        Ok(())
    }

    fn table_or_alias(&mut self, name: &ObjectName, aliases: &[&Ident]) -> Walked {
        match parts(name)?.as_slice() {
            [alone] if aliases.iter().any(|alias| self.is_same(alias, alone)) => Ok(()),
            name => self.table(name),
        }
    }

    fn assignments(&mut self, assignments: &'a [Assignment]) -> Walked {
        self.exprs(assignments.iter().map(|Assignment { target: _, value }| value))
    }

    /// `RETURNING`, and T-SQL's `OUTPUT`.
    fn returned(
        &mut self,
        shown: Shown,
        returning: Option<&'a [SelectItem]>,
        output: Option<&'a OutputClause>,
    ) -> Walked {
        if shown == Shown::StoredRows && (returning.is_some() || output.is_some()) {
            self.kind(SqlKind::Select, "RETURNING or OUTPUT of stored rows");
        }
        self.items(returning.unwrap_or_default())?;
        match output {
            None => Ok(()),
            Some(OutputClause::Returning { returning_token: _, select_items }) => {
                self.items(select_items)
            }
            Some(OutputClause::Output { output_token: _, select_items, into_table: None })
                if self.database.is(Mssql) =>
            {
                self.items(select_items)
            }
            Some(other) => Err(unjudged(other)),
        }
    }
}

/// What `RETURNING` shows. Without `select`, a caller may see only what it has just given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shown {
    NewRows,
    StoredRows,
}

/// The aliases of the tables in `sources`, as far as the limit on names.
fn aliases(sources: &[TableWithJoins]) -> Vec<&Ident> {
    let mut found = Vec::new();
    for TableWithJoins { relation, joins } in sources {
        for factor in [relation].into_iter().chain(joins.iter().map(|join| &join.relation)) {
            if let TableFactor::Table { alias: Some(alias), .. } = factor {
                found.push(&alias.name);
            }
        }
    }
    found.truncate(MAX_NAMES);
    found
}
