//! Parses one statement with sqlparser, within a bound on its work.

use std::any::TypeId;
use std::cell::Cell;
use std::fmt::{self, Write};

use sqlparser::ast::{self, Expr, Value};
use sqlparser::dialect::{
    Dialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect, Precedence, SQLiteDialect,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::tokens::Statement;
use super::{Refusal, SqlDialect};
use crate::reason::{inert, quoted};

/// The keywords that bring in a table or a statement.
///
/// sqlparser will take any word for a name. It reads `SELECT a xor FROM t` as `a XOR "FROM"` with
/// the alias `t`, whereas PostgreSQL reads a table. So the tokens of these words carry
/// [`KEYWORD_MARK`], which shows in the tree only where one was taken for a name.
pub(super) const CLAUSE_WORDS: &[Keyword] = &[
    Keyword::DELETE,
    Keyword::EXCEPT,
    Keyword::FOR,
    Keyword::FROM,
    Keyword::IN,
    Keyword::INSERT,
    Keyword::INTERSECT,
    Keyword::INTO,
    Keyword::JOIN,
    Keyword::MERGE,
    Keyword::ON,
    Keyword::RETURNING,
    Keyword::SELECT,
    Keyword::SET,
    Keyword::STRAIGHT_JOIN,
    Keyword::TABLE,
    Keyword::UNION,
    Keyword::UPDATE,
    Keyword::USING,
    Keyword::WHERE,
    Keyword::WITH,
];

/// No text that is read holds this character.
pub(super) const KEYWORD_MARK: char = '\0';

/// The deepest that the parser recurses. A bracket takes it one to four levels down.
const MAX_LEVELS: usize = 128;

/// How many times over the parser may go through a statement.
const MAX_PASSES: usize = 8;

/// The most tokens times nesting. The parser may try a table once for each bracket around it, and
/// the meter does not see such a try if it fails.
const MAX_NESTED_TOKENS: usize = 400_000;

/// Enough stack to parse, walk, print and drop the tree, even in a build that is not optimised.
pub(super) fn stack_for(statement: &Statement) -> usize {
    let levels = (statement.steps + 3 * statement.nesting).min(MAX_LEVELS);
    (1 << 20) + levels * (96 << 10) + statement.steps * (16 << 10)
}

/// The inner error says that this dialect has no such syntax. The outer one holds for all of them.
pub(super) fn parse(
    dialect: SqlDialect,
    statement: &Statement,
) -> Result<Result<ast::Statement, Refusal>, Refusal> {
    if statement.tokens.len() * statement.nesting > MAX_NESTED_TOKENS {
        return Err(too_nested());
    }
    let grammar = Grammar {
        dialect: match dialect {
            SqlDialect::Postgres => &PostgreSqlDialect {},
            SqlDialect::Mysql => &MySqlDialect {},
            SqlDialect::Sqlite => &SQLiteDialect {},
            SqlDialect::Mssql => &MsSqlDialect {},
        },
        fuel: Cell::new(MAX_PASSES * (statement.tokens.len() + 16)),
        place: Cell::new(0),
    };
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_LEVELS)
        .with_tokens(statement.tokens.clone());
    let parsed = whole_statement(&mut parser);
    match parsed {
        _ if grammar.fuel.get() == 0 => Err(too_nested()),
        Err(ParserError::RecursionLimitExceeded) => Err(too_nested()),
        Err(ParserError::ParserError(why) | ParserError::TokenizerError(why)) => {
            let why: String = why.chars().filter(|&c| c != KEYWORD_MARK).take(160).collect();
            Ok(Err(format!("it cannot be read as SQL ({})", inert(&why))))
        }
        Ok(tree) => Ok(check_keywords(&tree).map(|()| tree)),
    }
}

fn too_nested() -> Refusal {
    "it nests too deeply to judge: make it flatter, with WITH".into()
}

fn whole_statement(parser: &mut Parser<'_>) -> Result<ast::Statement, ParserError> {
    // Only `parse_query` reads `TABLE t`.
    let tree = if parser.peek_keyword(Keyword::TABLE) {
        ast::Statement::Query(parser.parse_query()?)
    } else {
        parser.parse_statement()?
    };
    match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(tree),
        next => parser.expected_ref("the end of the statement", next),
    }
}

/// Refuses a tree in which one of [`CLAUSE_WORDS`] became a name.
fn check_keywords(tree: &ast::Statement) -> Result<(), Refusal> {
    let mut search = MarkSearch(String::new());
    write!(search, "{tree}").map_err(|_| {
        format!(
            "it has the keyword {} where a name belongs: quote names that are keywords",
            quoted(&search.0)
        )
    })
}

/// Fails at the first marked word that is written to it, and keeps that word.
struct MarkSearch(String);

impl Write for MarkSearch {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Some((word, _)) = text.split_once(KEYWORD_MARK) else { return Ok(()) };
        self.0 = word.into();
        Err(fmt::Error)
    }
}

/// One of sqlparser's dialects, with only the syntax that is judged, and with a meter.
///
/// The parser backtracks, so some nested forms take time that doubles with each level. The meter
/// counts the tokens that it moves over, and so gives the same verdict on every machine.
#[derive(Debug)]
struct Grammar {
    dialect: &'static dyn Dialect,
    fuel: Cell<usize>,
    place: Cell<usize>,
}

impl Grammar {
    /// Charges for the way that the parser has come since it was last charged.
    fn is_spent(&self, parser: &Parser<'_>) -> bool {
        let moved = self.place.replace(parser.index()).abs_diff(parser.index());
        self.fuel.set(self.fuel.get().saturating_sub(moved + 1));
        self.fuel.get() == 0
    }
}

/// Answers these yes-or-no questions as the real dialect does.
macro_rules! as_the_dialect {
    ($($question:ident)*) => {
        $(fn $question(&self) -> bool { self.dialect.$question() })*
    };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        self.dialect.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        self.dialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        self.dialect.is_identifier_part(c)
    }

    fn parse_statement(
        &self,
        parser: &mut Parser<'_>,
    ) -> Option<Result<ast::Statement, ParserError>> {
        if self.is_spent(parser) {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // SQLite's hook reads `REPLACE INTO`. Those of the others read only what is refused.
        let is_sqlite = self.dialect.is::<SQLiteDialect>();
        if is_sqlite { self.dialect.parse_statement(parser) } else { None }
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        if self.is_spent(parser) {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        // `?` is an operator in PostgreSQL, but a parameter wherever a value belongs.
        parser
            .consume_token(&Token::Question)
            .then(|| Ok(Expr::value(Value::Placeholder("?".into()))))
    }

    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Result<u8, ParserError>> {
        if self.is_spent(parser) {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        self.dialect.get_next_precedence(parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        self.dialect.prec_value(precedence)
    }

    fn is_reserved_for_identifier(&self, word: Keyword) -> bool {
        self.dialect.is_reserved_for_identifier(word)
    }

    fn is_interval_qualifier(&self, word: Keyword) -> bool {
        self.dialect.is_interval_qualifier(word)
    }

    fn is_custom_type_typed_string(&self, word: Keyword, qualified: bool) -> bool {
        self.dialect.is_custom_type_typed_string(word, qualified)
    }

    fn is_select_item_alias(
        &self,
        explicit: bool,
        word: &Keyword,
        parser: &mut Parser<'_>,
    ) -> bool {
        self.dialect.is_select_item_alias(explicit, word, parser)
    }

    fn is_table_factor_alias(
        &self,
        explicit: bool,
        word: &Keyword,
        parser: &mut Parser<'_>,
    ) -> bool {
        self.dialect.is_table_factor_alias(explicit, word, parser)
    }

    fn is_table_factor(&self, word: &Keyword, parser: &mut Parser<'_>) -> bool {
        self.dialect.is_table_factor(word, parser)
    }

    as_the_dialect! {
        allow_extract_custom allow_extract_single_quotes convert_type_before_value
        require_interval_qualifier supports_array_typedef_with_brackets supports_binary_kw_as_cast
        supports_boolean_literals supports_comma_separated_trim supports_cross_join_constraint
        supports_cte_materialization supports_data_type_signed_suffix supports_empty_projections
        supports_eq_alias_assignment supports_explain_with_utility_options
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier
        supports_in_empty_list supports_in_table_expression supports_indexed_by supports_insert_set
        supports_insert_table_alias supports_interval_options supports_is_operator
        supports_limit_comma supports_match_against supports_notnull_operator
        supports_parens_around_table_factor supports_select_modifiers supports_singular_value_keyword
        supports_table_hints supports_table_inheritance_markers supports_table_partitions
        supports_try_convert supports_update_order_by
    }
}
