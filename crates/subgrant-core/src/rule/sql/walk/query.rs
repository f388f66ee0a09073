//! Queries: `WITH`, `SELECT`, set operations, and what orders and limits them.

use sqlparser::ast::{
    Cte, Distinct, Expr, GroupByExpr, GroupByWithModifier, LimitClause, NamedWindowExpr, OrderBy,
    OrderByExpr, OrderByKind, OrderBySort, Query, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, TopQuantity, Values, WildcardAdditionalOptions, With,
};

use super::{MAX_NAMES, Walk, Walked, refuse_if, unjudged};
use crate::rule::sql::SqlDialect::{Mssql, Postgres, Sqlite};
use crate::rule::sql::SqlKind;

impl<'a> Walk<'a> {
    pub(super) fn query(&mut self, query: &'a Query) -> Walked {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause: _,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_if(
            settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty(),
            query,
        )?;
        let outer_ctes = self.ctes.len();
        if let Some(with) = with {
            self.with(with)?;
        }
        self.body(body)?;
        match order_by {
            None => {}
            Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => {
                self.order(keys)?
            }
            Some(other) => return Err(unjudged(other)),
        }
        if let Some(limit) = limit_clause {
            self.limit(limit)?;
        }
        self.exprs(fetch.iter().flat_map(|fetch| &fetch.quantity))?;
        if !locks.is_empty() {
            self.kind(SqlKind::Update, "a lock on rows (FOR UPDATE or FOR SHARE)");
        }
        self.ctes.truncate(outer_ctes);
        Ok(())
    }

    /// Where a query's name is not in sight, the same word is a real table, as the second is in
    /// `WITH secrets AS (SELECT * FROM secrets)`.
    fn with(&mut self, with: &'a With) -> Walked {
        let With { with_token: _, recursive, cte_tables } = with;
        if self.ctes.len() + cte_tables.len() > MAX_NAMES {
            return Err(format!("it has more than {MAX_NAMES} WITH queries"));
        }
        let sees_all = self.database.is(Sqlite) || (*recursive && self.database.is(Postgres));
        let sees_itself = *recursive || self.database.is(Mssql);
        let outer = self.ctes.len();
        let names: Vec<_> = cte_tables.iter().map(|cte| &cte.alias.name).collect();
        for (place, cte) in cte_tables.iter().enumerate() {
            let Cte { alias: _, query, from, materialized: _, closing_paren_token: _ } = cte;
            refuse_if(from.is_some(), cte)?;
            let in_sight = if sees_all { names.len() } else { place + usize::from(sees_itself) };
            self.ctes.extend(names.iter().take(in_sight));
            self.query(query)?;
            self.ctes.truncate(outer);
        }
        self.ctes.extend(names);
        Ok(())
    }

    fn body(&mut self, body: &'a SetExpr) -> Walked {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
                self.body(left)?;
                self.body(right)
            }
            SetExpr::Values(values) => {
                self.kind(SqlKind::Select, "VALUES as a query");
                self.values(values)
            }
            SetExpr::Table(table) => {
                self.kind(SqlKind::Select, "TABLE");
                self.source(&table.schema_name.iter().chain(&table.table_name).collect::<Vec<_>>())
            }
            SetExpr::Insert(write)
            | SetExpr::Update(write)
            | SetExpr::Delete(write)
            | SetExpr::Merge(write) => self.statement(write),
        }
    }

    pub(super) fn values(&mut self, values: &'a Values) -> Walked {
        self.exprs(values.rows.iter().flat_map(|row| &row.content))
    }

    fn select(&mut self, select: &'a Select) -> Walked {
        let Select {
            select_token: _,
            optimizer_hints,
            distinct,
            select_modifiers: _,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        if into.is_some() {
            return Err("it holds SELECT INTO, which makes a table or a file".into());
        }
        let is_plain = optimizer_hints.is_empty()
            && exclude.is_none()
            && lateral_views.is_empty()
            && prewhere.is_none()
            && connect_by.is_empty()
            && cluster_by.is_empty()
            && distribute_by.is_empty()
            && sort_by.is_empty()
            && qualify.is_none()
            && value_table_mode.is_none()
            && *flavor == SelectFlavor::Standard;
        refuse_if(!is_plain, select)?;
        self.selects += 1;
        self.kind(SqlKind::Select, "SELECT");
        match distinct {
            Some(Distinct::On(keys)) => self.exprs(keys)?,
            Some(Distinct::All | Distinct::Distinct) | None => {}
        }
        match top.as_ref().and_then(|top| top.quantity.as_ref()) {
            Some(TopQuantity::Expr(count)) => {
                // Elsewhere `top(1) x` calls a function of that name.
                refuse_if(!self.database.is(Mssql), select)?;
                self.expr(count)?;
            }
            Some(TopQuantity::Constant(_)) | None => {}
        }
        self.items(projection)?;
        self.from(from)?;
        self.exprs(selection.iter().chain(having))?;
        self.group_by(group_by)?;
        for window in named_window {
            match &window.1 {
                NamedWindowExpr::WindowSpec(spec) => self.window(spec)?,
                NamedWindowExpr::NamedWindow(_) => {}
            }
        }
        Ok(())
    }

    pub(super) fn items(&mut self, items: &'a [SelectItem]) -> Walked {
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ } => {
                    self.expr(expr)?
                }
                SelectItem::Wildcard(options)
                | SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(_),
                    options,
                ) if *options == WildcardAdditionalOptions::default() => {}
                other => return Err(unjudged(other)),
            }
        }
        Ok(())
    }

    fn group_by(&mut self, group_by: &'a GroupByExpr) -> Walked {
        let GroupByExpr::Expressions(keys, modifiers) = group_by else {
            return Err(unjudged(group_by));
        };
        refuse_if(modifiers.iter().any(|with| *with != GroupByWithModifier::Rollup), group_by)?;
        self.exprs(keys)
    }

    pub(super) fn order(&mut self, keys: &'a [OrderByExpr]) -> Walked {
        for key in keys {
            let OrderByExpr { expr, options, with_fill } = key;
            let is_plain =
                matches!(options.sort, None | Some(OrderBySort::Asc | OrderBySort::Desc));
            refuse_if(!is_plain || with_fill.is_some(), key)?;
            self.expr(expr)?;
        }
        Ok(())
    }

    fn limit(&mut self, clause: &'a LimitClause) -> Walked {
        match clause {
            LimitClause::LimitOffset { limit, offset, limit_by } if limit_by.is_empty() => {
                self.exprs(limit.iter().chain(offset.iter().map(|offset| &offset.value)))
            }
            // Only values, as T-SQL reads `FROM a limit (nolock), b` as two tables.
            LimitClause::OffsetCommaLimit { offset: Expr::Value(_), limit: Expr::Value(_) } => {
                Ok(())
            }
            other => Err(unjudged(other)),
        }
    }
}
