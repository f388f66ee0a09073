//! What rows come from: tables, joins, sub-queries and functions.

use std::collections::BTreeSet;

use sqlparser::ast::{
    Expr, FunctionArg, Ident, Join, JoinConstraint, JoinOperator, PivotValueSource, TableAlias,
    TableFactor, TableFunctionArgs, TableSample, TableSampleKind, TableWithJoins,
};

use super::{Walk, Walked, folded, parts, refuse_if, unjudged};
use crate::rule::sql::SqlDialect::Postgres;
use crate::rule::sql::tokens::has;
use crate::rule::sql::{SqlKind, harmless};

/// PostgreSQL calls these with no parentheses, in `FROM` too.
const BARE_FUNCTIONS: &str = "current_catalog current_date current_role current_schema current_time \
    current_timestamp current_user localtime localtimestamp session_user system_user user";

const READING_HINTS: &str =
    "forcescan forceseek noexpand nolock nowait readcommitted readpast readuncommitted";

const LOCKING_HINTS: &str =
    "holdlock paglock repeatableread rowlock serializable tablock tablockx updlock xlock";

impl<'a> Walk<'a> {
    pub(super) fn from(&mut self, list: &'a [TableWithJoins]) -> Walked {
        for TableWithJoins { relation, joins } in list {
            self.factor(relation)?;
            self.joins(joins)?;
        }
        Ok(())
    }

    pub(super) fn joins(&mut self, joins: &'a [Join]) -> Walked {
        for join in joins {
            let Join { relation, global, join_operator } = join;
            refuse_if(*global, join)?;
            self.factor(relation)?;
            let constraint = match join_operator {
                JoinOperator::Join(on)
                | JoinOperator::Inner(on)
                | JoinOperator::Left(on)
                | JoinOperator::LeftOuter(on)
                | JoinOperator::Right(on)
                | JoinOperator::RightOuter(on)
                | JoinOperator::FullOuter(on)
                | JoinOperator::CrossJoin(on)
                | JoinOperator::StraightJoin(on) => on,
                JoinOperator::CrossApply | JoinOperator::OuterApply => continue,
                _ => return Err(unjudged(join)),
            };
            match constraint {
                JoinConstraint::On(condition) => self.expr(condition)?,
                JoinConstraint::Using(_)
                | JoinConstraint::UsingAlias(..)
                | JoinConstraint::Natural
                | JoinConstraint::None => {}
            }
        }
        Ok(())
    }

    pub(super) fn factor(&mut self, factor: &'a TableFactor) -> Walked {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version: None,
                with_ordinality: _,
                partitions: _,
                json_path: None,
                sample,
                index_directives: _,
                inheritance: _,
            } => {
                self.hints(with_hints)?;
                if let Some(
                    TableSampleKind::BeforeTableAlias(sample)
                    | TableSampleKind::AfterTableAlias(sample),
                ) = sample
                {
                    self.sample(sample)?;
                }
                match args {
                    None => self.named_rows(&parts(name)?, alias.as_ref()),
                    Some(TableFunctionArgs { args, settings: None }) => {
                        self.table_function(&parts(name)?, args, alias.as_ref())
                    }
                    Some(_) => Err(unjudged(factor)),
                }
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality: _, alias } => {
                self.table_function(&parts(name)?, args, alias.as_ref())
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality: _,
            } => {
                self.name_function_rows(&Ident::new("unnest"), alias.as_ref());
                self.exprs(array_exprs)
            }
            TableFactor::Derived { lateral: _, subquery, alias: _, sample: None } => {
                self.query(subquery)
            }
            TableFactor::NestedJoin { table_with_joins, alias: _ } => {
                self.from(std::slice::from_ref(table_with_joins))
            }
            TableFactor::JsonTable { json_expr, json_path: _, columns: _, alias: _ } => {
                self.expr(json_expr)
            }
            TableFactor::OpenJsonTable { json_expr, json_path: _, columns: _, alias: _ }
                if !self.database.may_be(Postgres) =>
            {
                self.expr(json_expr)
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source: PivotValueSource::List(values),
                default_on_null: None,
                alias: _,
            } => {
                self.factor(table)?;
                self.exprs(aggregate_functions.iter().chain(values).map(|named| &named.expr))?;
                self.exprs(value_column)
            }
            other => Err(unjudged(other)),
        }
    }

    fn named_rows(&mut self, name: &[&Ident], alias: Option<&TableAlias>) -> Walked {
        if let [word] = name
            && word.quote_style.is_none()
            && has(BARE_FUNCTIONS, &word.value)
        {
            self.name_function_rows(word, alias);
        }
        self.source(name)
    }

    pub(super) fn table_function(
        &mut self,
        name: &[&Ident],
        args: &'a [FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Walked {
        if !self.built_in(name).is_some_and(|name| harmless::is_table_function(self.database, name))
        {
            self.unlisted_call(name)?;
            // SQLite reads `t()`, and T-SQL `t (NOLOCK)`, as the table `t`.
            if !self.database.is(Postgres) {
                self.table(name)?;
            }
        }
        if let Some(function) = name.last() {
            self.name_function_rows(function, alias);
        }
        self.arguments(args)
    }

    /// Scopes are not told apart, so a column counts as listed only if every such alias lists it.
    fn name_function_rows(&mut self, function: &Ident, alias: Option<&TableAlias>) {
        let rows = folded(alias.map_or(function, |alias| &alias.name));
        let columns = alias.iter().flat_map(|alias| &alias.columns);
        let mut listed: BTreeSet<String> = columns.map(|column| folded(&column.name)).collect();
        if let Some(earlier) = self.function_rows.get(&rows) {
            listed.retain(|column| earlier.contains(column));
        }
        self.function_rows.insert(rows, listed);
    }

    /// T-SQL's `WITH (NOLOCK)`.
    fn hints(&mut self, hints: &[Expr]) -> Walked {
        for hint in hints {
            match hint {
                Expr::Identifier(word) if has(READING_HINTS, &word.value) => {}
                Expr::Identifier(word) if has(LOCKING_HINTS, &word.value) => {
                    self.kind(SqlKind::Update, "a hint that takes locks");
                }
                other => return Err(unjudged(other)),
            }
        }
        Ok(())
    }

    fn sample(&self, sample: &TableSample) -> Walked {
        let TableSample { modifier: _, name: _, quantity, seed: _, bucket, offset } = sample;
        let count = quantity.as_ref().map(|quantity| &quantity.value);
        refuse_if(
            !matches!(count, Some(Expr::Value(_))) || bucket.is_some() || offset.is_some(),
            sample,
        )
    }
}
