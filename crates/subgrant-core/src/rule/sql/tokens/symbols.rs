//! Parameters and operators, which are made of the same characters.

use sqlparser::tokenizer::Token;

use super::{FIRST_WORDS, MAX_WORD_BYTES, Reader, TSQL_STATEMENTS, differs, has};
use crate::reason::quoted;
use crate::rule::sql::Refusal;
use crate::rule::sql::SqlDialect::{Mssql, Mysql, Postgres, Sqlite};

/// Those of PostgreSQL, pg_trgm and pgvector that no other database has. Any other could be a
/// function under another name.
const POSTGRES_OPERATORS: &str = "~* !~ !~* ~~ ~~* !~~ !~~* #> #>> #- # @> <@ @? @@ ?| ?& ^@ -|- &< &> \
    <<= >>= <-> <#> <+> <% %>";

impl<'a> Reader<'a> {
    /// A parameter, in the style of any database or driver.
    pub(super) fn placeholder(&mut self) -> Result<Option<Token>, Refusal> {
        let Some(length) = self.placeholder_length(self.rest) else { return Ok(None) };
        let written = self.take(length);
        // SQLite reads `$a(...)` and `$a::b` as one name, whatever quotes they hold.
        let goes_on = self.rest.starts_with(|c| self.is_word_part(c) || "('\"".contains(c))
            || (self.database.may_be(Sqlite) && self.rest.starts_with("::"));
        // T-SQL would read `x:shutdown` as a label and a statement.
        let starts_statement = self.database.may_be(Mssql)
            && written
                .strip_prefix(':')
                .is_some_and(|name| has(TSQL_STATEMENTS, name) || has(FIRST_WORDS, name));
        if goes_on || starts_statement || written.len() > MAX_WORD_BYTES {
            return Err(differs(&format!("the parameter {} there", quoted(written))));
        }
        Ok(Some(Token::Placeholder(written.into())))
    }

    fn placeholder_length(&self, text: &str) -> Option<usize> {
        let run = |from: usize, is_part: fn(char) -> bool| {
            let after = text.get(from..).unwrap_or_default();
            from + after.find(|c| !is_part(c)).unwrap_or(after.len())
        };
        let name = |from| run(from, |c| c.is_ascii_alphanumeric() || c == '_');
        let digits = |from| run(from, |c| c.is_ascii_digit());
        let length = match text.as_bytes() {
            [b'?' | b'$', b'0'..=b'9', ..] => digits(1),
            [b'$', ..] if self.database.is(Sqlite) => name(1),
            [b':', ..] if !self.is_in_subscript() => name(1),
            [b'@', b'@', ..] if self.database.is(Mssql) || self.database.is(Mysql) => {
                let variable = text.get(2..name(2))?;
                return has("rowcount identity version", variable).then(|| name(2));
            }
            [b'@', ..] => name(1),
            [b'%', b's', ..] if name(1) == 2 => 2,
            [b'%', b'(', ..] if text.get(name(2)..)?.starts_with(")s") => name(2) + 2,
            _ => return None,
        };
        (length > 1).then_some(length)
    }

    pub(super) fn operator(&mut self) -> Result<Token, Refusal> {
        let run = self.operator_run();
        // PostgreSQL reads a whole run as one operator. The others take the longest that they know.
        let shortest =
            if self.database.may_be(Postgres) && !run.starts_with('?') { run.len() } else { 1 };
        for length in (shortest..=run.len().min(4)).rev() {
            if let Some(token) = run.get(..length).and_then(|text| self.known_operator(text)) {
                self.take(length);
                return Ok(token);
            }
        }
        let unknown = if run.is_empty() {
            self.next_char().unwrap_or_default().to_string()
        } else {
            run.into()
        };
        Err(format!("it has {} outside quotes, which cannot be judged", quoted(&unknown)))
    }

    /// The characters ahead that could be one operator. Five are more than any known one has.
    fn operator_run(&self) -> &'a str {
        let mut end = 0;
        for (at, c) in self.rest.char_indices().take(5) {
            let ahead = self.rest.get(at..).unwrap_or_default();
            let is_json_operator = self.rest.starts_with("@?")
                || self.rest.starts_with("@@")
                || self.rest.starts_with("<@");
            let starts_other = ahead.starts_with("--")
                || ahead.starts_with("/*")
                || (!is_json_operator && (c == '?' || self.placeholder_length(ahead).is_some()));
            if !"+-*/<>=~!@#%^&|?".contains(c) || (at > 0 && starts_other) {
                break;
            }
            end = at + 1;
        }
        let run = self.rest.get(..end).unwrap_or_default();
        // So that `a>=-1` works, PostgreSQL leaves off last signs, unless the run has a rare character.
        let unsigned = run.trim_end_matches(['+', '-']);
        if run.contains(['~', '!', '@', '#', '%', '^', '&', '|', '?']) {
            run
        } else {
            run.get(..unsigned.len().max(1)).unwrap_or_default()
        }
    }

    fn known_operator(&self, text: &str) -> Option<Token> {
        Some(match text {
            "=" => Token::Eq,
            "==" if !self.database.is(Postgres) => Token::DoubleEq,
            "<>" | "!=" => Token::Neq,
            "<" => Token::Lt,
            "<=" => Token::LtEq,
            ">" => Token::Gt,
            ">=" => Token::GtEq,
            "+" => Token::Plus,
            "-" => Token::Minus,
            "*" => Token::Mul,
            "/" => Token::Div,
            "%" => Token::Mod,
            "~" => Token::Tilde,
            "=>" if self.database.may_be(Postgres) => Token::RArrow,
            "?" => Token::Question,
            // Which operator joins two operands makes no difference to what they touch.
            "||" | "&&" | "|" | "&" | "^" | "<<" | ">>" | "->" | "->>" | "<=>" => {
                Token::StringConcat
            }
            _ if !self.database.may_be(Postgres) || !has(POSTGRES_OPERATORS, text) => return None,
            _ if text.contains('#') && !self.database.is(Postgres) => return None,
            _ => Token::CustomBinaryOperator(text.into()),
        })
    }
}
