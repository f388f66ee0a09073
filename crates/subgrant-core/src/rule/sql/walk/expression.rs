//! Expressions, which matter for the functions and sub-queries in them.

use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, InTarget, Subscript,
    WindowFrameBound, WindowSpec, WindowType,
};

use super::{Walk, Walked, parts, refuse_if, unjudged};
use crate::rule::sql::SqlDialect::Postgres;
use crate::rule::sql::SqlKind;
use crate::rule::sql::tokens::has;

impl<'a> Walk<'a> {
    pub(super) fn exprs(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Walked {
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    pub(super) fn expr(&mut self, whole: &'a Expr) -> Walked {
        match whole {
            Expr::Identifier(_)
            | Expr::Value(_)
            | Expr::TypedString(_)
            | Expr::Wildcard(_)
            | Expr::QualifiedWildcard(..)
            | Expr::MatchAgainst { columns: _, match_value: _, opt_search_modifier: _ } => Ok(()),
            Expr::CompoundIdentifier(names) => {
                self.columns.extend(names.iter().zip(names.iter().skip(1)));
                Ok(())
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.accesses(root, access_chain),
            Expr::Function(function) => self.function(function),
            Expr::Subquery(subquery) | Expr::Exists { subquery, negated: _ } => {
                self.query(subquery)
            }
            Expr::In { expr, target, negated: _, global: false } => {
                self.expr(expr)?;
                self.in_target(whole, target)
            }
            Expr::IsFalse(expr)
            | Expr::IsNotFalse(expr)
            | Expr::IsTrue(expr)
            | Expr::IsNotTrue(expr)
            | Expr::IsNull(expr)
            | Expr::IsNotNull(expr)
            | Expr::IsUnknown(expr)
            | Expr::IsNotUnknown(expr)
            | Expr::Nested(expr)
            | Expr::IsJson { expr, kind: _, unique_keys: _, negated: _ }
            | Expr::UnaryOp { expr, op: _ }
            | Expr::Cast { expr, kind: _, data_type: _, format: None }
            | Expr::Extract { expr, field: _, syntax: _ }
            | Expr::Ceil { expr, field: _ }
            | Expr::Floor { expr, field: _ }
            | Expr::Collate { expr, collation: _ }
            | Expr::Prefixed { value: expr, prefix: _ } => self.expr(expr),
            Expr::Interval(interval) => self.expr(&interval.value),
            Expr::BinaryOp { left, op: _, right }
            | Expr::AnyOp { left, compare_op: _, right, is_some: _ }
            | Expr::AllOp { left, compare_op: _, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right)
            | Expr::RLike { expr: left, pattern: right, negated: _, regexp: _ }
            | Expr::AtTimeZone { timestamp: left, time_zone: right }
            | Expr::Position { expr: left, r#in: right } => {
                refuse_if(has_named_operator(whole), whole)?;
                self.expr(left)?;
                self.expr(right)
            }
            Expr::MemberOf(member) => self.exprs([&*member.value, &member.array]),
            Expr::Between { expr, negated: _, low, high } => self.exprs([&**expr, low, high]),
            Expr::Like { expr, pattern, escape_char, negated: _, any: _ }
            | Expr::ILike { expr, pattern, escape_char, negated: _, any: _ }
            | Expr::SimilarTo { expr, pattern, escape_char, negated: _ } => {
                self.exprs([&**expr, pattern])?;
                self.exprs(escape_char.as_deref())
            }
            Expr::Convert {
                expr,
                styles,
                is_try: _,
                data_type,
                charset: _,
                target_before_value: _,
            } => {
                // To PostgreSQL, what is taken here for a type is an argument, and so maybe a call.
                let is_custom = matches!(data_type, Some(DataType::Custom(..)));
                refuse_if(is_custom && self.database.may_be(Postgres), whole)?;
                self.expr(expr)?;
                self.exprs(styles)
            }
            Expr::Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                self.expr(expr)?;
                self.exprs(substring_from.as_deref().into_iter().chain(substring_for.as_deref()))
            }
            Expr::Trim { expr, trim_what, trim_characters, trim_where: _ } => {
                self.expr(expr)?;
                self.exprs(trim_characters.iter().flatten().chain(trim_what.as_deref()))
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.exprs([&**expr, overlay_what, overlay_from])?;
                self.exprs(overlay_for.as_deref())
            }
            Expr::Case { operand, conditions, else_result, case_token: _, end_token: _ } => {
                self.exprs(operand.as_deref())?;
                for CaseWhen { condition, result } in conditions {
                    self.exprs([condition, result])?;
                }
                self.exprs(else_result.as_deref())
            }
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                self.exprs(sets.iter().flatten())
            }
            Expr::Tuple(items) => self.exprs(items),
            Expr::Array(array) => self.exprs(&array.elem),
            other => Err(unjudged(other)),
        }
    }

    fn in_target(&mut self, whole: &Expr, target: &'a InTarget) -> Walked {
        match target {
            InTarget::List(items) => self.exprs(items),
            InTarget::Subquery(query) => self.query(query),
            // SQLite's `x IN t`.
            InTarget::Table { name, args } => {
                self.kind(SqlKind::Select, "IN with a table");
                match args {
                    None => self.source(&parts(name)?),
                    Some(args) => self.table_function(&parts(name)?, args, None),
                }
            }
            InTarget::Unnest(_) => Err(unjudged(whole)),
        }
    }

    /// `t.tags[1]`, or `(value).field`.
    fn accesses(&mut self, root: &'a Expr, chain: &'a [AccessExpr]) -> Walked {
        self.expr(root)?;
        // The last name so far, for as long as there have been only names.
        let mut rows = if let Expr::Identifier(name) = root { Some(name) } else { None };
        for access in chain {
            match (access, rows.take()) {
                (AccessExpr::Dot(Expr::Identifier(column)), Some(before)) => {
                    self.columns.push((before, column));
                    rows = Some(column);
                }
                (AccessExpr::Dot(Expr::Identifier(field)), None) => self.field(field)?,
                (AccessExpr::Dot(other), _) => return Err(unjudged(other)),
                (AccessExpr::Subscript(Subscript::Index { index }), _) => self.expr(index)?,
                (
                    AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }),
                    _,
                ) => {
                    self.exprs(lower_bound.iter().chain(upper_bound).chain(stride))?;
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, function: &'a Function) -> Walked {
        let Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment: _,
            over,
        } = function;
        refuse_if(*uses_odbc_syntax || *parameters != FunctionArguments::None, function)?;
        // After `LIKE` or an operator of its own, PostgreSQL's `ANY (...)` is parsed as a call.
        let name = parts(name)?;
        let is_quantifier = self.built_in(&name).is_some_and(|word| has("any all", word));
        if !is_quantifier {
            self.call(&name)?;
        }
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => self.query(query)?,
            FunctionArguments::List(FunctionArgumentList {
                duplicate_treatment: _,
                args,
                clauses,
            }) => {
                self.arguments(args)?;
                for clause in clauses {
                    match clause {
                        FunctionArgumentClause::OrderBy(keys) => self.order(keys)?,
                        FunctionArgumentClause::Separator(_)
                        | FunctionArgumentClause::IgnoreOrRespectNulls(_) => {}
                        _ => return Err(unjudged(function)),
                    }
                }
            }
        }
        self.order(within_group)?;
        self.exprs(filter.as_deref())?;
        match over {
            Some(WindowType::WindowSpec(spec)) => self.window(spec),
            Some(WindowType::NamedWindow(_)) | None => Ok(()),
        }
    }

    pub(super) fn arguments(&mut self, args: &'a [FunctionArg]) -> Walked {
        for whole in args {
            let (FunctionArg::Unnamed(arg) | FunctionArg::Named { arg, name: _, operator: _ }) =
                whole
            else {
                return Err(unjudged(whole));
            };
            match arg {
                FunctionArgExpr::Expr(expr) => self.expr(expr)?,
                FunctionArgExpr::Wildcard | FunctionArgExpr::QualifiedWildcard(_) => {}
                FunctionArgExpr::WildcardWithOptions(_) => return Err(unjudged(whole)),
            }
        }
        Ok(())
    }

    pub(super) fn window(&mut self, spec: &'a WindowSpec) -> Walked {
        let WindowSpec { window_name: _, partition_by, order_by, window_frame } = spec;
        self.exprs(partition_by)?;
        self.order(order_by)?;
        let Some(frame) = window_frame else { return Ok(()) };
        for bound in [&frame.start_bound].into_iter().chain(&frame.end_bound) {
            match bound {
                WindowFrameBound::Preceding(rows) | WindowFrameBound::Following(rows) => {
                    self.exprs(rows.as_deref())?
                }
                WindowFrameBound::CurrentRow => {}
            }
        }
        Ok(())
    }
}

/// `OPERATOR(schema.+)` calls whatever function that schema gives it.
fn has_named_operator(expr: &Expr) -> bool {
    let (Expr::BinaryOp { op, .. }
    | Expr::AnyOp { compare_op: op, .. }
    | Expr::AllOp { compare_op: op, .. }) = expr
    else {
        return false;
    };
    matches!(op, BinaryOperator::PGCustomBinaryOperator(_))
}
