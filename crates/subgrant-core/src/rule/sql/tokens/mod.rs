//! Splits a text into statements and tokens, as the database would.
//!
//! sqlparser's own tokenizer differs from the databases on where some strings and comments end,
//! as in `x'\'`, and each such difference could hide a statement. This one reads only what is
//! certain, and refuses the rest.

mod quoting;
mod symbols;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Word};

use super::SqlDialect::{Mssql, Mysql, Postgres, Sqlite};
use super::grammar::{CLAUSE_WORDS, KEYWORD_MARK};
use super::{Database, Refusal};
use crate::reason::quoted;

const MAX_NESTING: usize = 32;

/// The most keywords, operators and brackets, other than `(`, in one statement.
const MAX_STEPS: usize = 4_000;

const MAX_WORD_BYTES: usize = 256;

/// The words that a statement which can pass starts with.
const FIRST_WORDS: &str =
    "select with values table insert replace update delete merge explain describe desc";

/// T-SQL needs no semicolon, so there each of these starts a statement wherever it stands. `go`
/// ends a batch in its command-line clients.
const TSQL_STATEMENTS: &str = "add alter backup begin break bulk checkpoint close commit continue \
    create dbcc deallocate declare deny drop dump exec execute go goto grant if kill lineno load \
    open print raiserror readtext reconfigure restore return revert revoke rollback save setuser \
    shutdown truncate updatetext use waitfor while writetext";

/// The tokens of one statement.
#[derive(Default)]
pub(super) struct Statement {
    pub(super) tokens: Vec<Token>,
    /// How many of them could make its tree a level deeper, other than by nesting parentheses.
    pub(super) steps: usize,
    /// How deep its brackets nest.
    pub(super) nesting: usize,
    /// How many are the keyword `SELECT`.
    pub(super) selects: usize,
}

/// The statements of `text`. There is at least one.
pub(super) fn read(database: Database, text: &str) -> Result<Vec<Statement>, Refusal> {
    if text.contains('\0') {
        return Err("it holds a NUL character".into());
    }
    let mut reader =
        Reader { database, rest: text, open: Vec::new(), statement: Statement::default() };
    let mut statements = Vec::new();
    while !reader.rest.is_empty() {
        let statement = reader.statement()?;
        if !statement.tokens.is_empty() {
            statements.push(statement);
        }
    }
    if statements.is_empty() { Err("it holds no statement".into()) } else { Ok(statements) }
}

struct Reader<'a> {
    database: Database,
    rest: &'a str,
    /// The brackets that are not closed yet.
    open: Vec<Token>,
    statement: Statement,
}

impl<'a> Reader<'a> {
    fn statement(&mut self) -> Result<Statement, Refusal> {
        loop {
            self.skip_blanks()?;
            if self.rest.is_empty() || self.eat(";") {
                break;
            }
            let token = self.token()?;
            self.push(token)?;
        }
        if !self.open.is_empty() {
            return Err("it has a bracket that is not closed".into());
        }
        Ok(std::mem::take(&mut self.statement))
    }

    fn push(&mut self, token: Token) -> Result<(), Refusal> {
        match (self.statement.tokens.last(), &token) {
            // After a line break, the second string would take over the escapes of the first.
            (Some(Token::SingleQuotedString(_)), Token::SingleQuotedString(_))
                if self.database.may_be(Postgres) =>
            {
                return Err("it has two strings in a row: join them into one".into());
            }
            // To T-SQL this is an alias and its hints, which more tables may follow.
            (Some(Token::Word(word)), Token::LParen)
                if word.keyword == Keyword::RETURNING && self.database.may_be(Mssql) =>
            {
                return Err(differs("`RETURNING (`"));
            }
            (_, Token::LParen | Token::LBracket) => self.open.push(token.clone()),
            (_, Token::RParen | Token::RBracket) => drop(self.open.pop()),
            _ => {}
        }
        let statement = &mut self.statement;
        statement.nesting = statement.nesting.max(self.open.len());
        statement.steps += usize::from(is_step(&token));
        statement.selects +=
            usize::from(matches!(&token, Token::Word(word) if word.keyword == Keyword::SELECT));
        statement.tokens.push(token);
        if statement.nesting > MAX_NESTING {
            return Err(format!("its brackets nest more than {MAX_NESTING} deep"));
        }
        if statement.steps > MAX_STEPS {
            return Err(format!(
                "it has a statement of more than {MAX_STEPS} keywords and operators"
            ));
        }
        Ok(())
    }

    fn token(&mut self) -> Result<Token, Refusal> {
        if let Some(placeholder) = self.placeholder()? {
            return Ok(placeholder);
        }
        let (start, database) = (self.rest, self.database);
        let first = self.next_char().unwrap_or_default();
        Ok(match first {
            '\'' => self.string('\'')?,
            '"' if database.is(Mysql) => self.string('"')?,
            '"' => self.quoted_name('"', '"')?,
            '`' if database.is(Mysql) || database.is(Sqlite) => self.quoted_name('`', '`')?,
            '[' if database.is(Mssql) || database.is(Sqlite) => self.quoted_name('[', ']')?,
            '$' if database.is(Postgres) => self.dollar_string()?,
            '[' if database.is(Postgres) => Token::LBracket,
            ']' if database.is(Postgres) => Token::RBracket,
            '`' | '[' | '$' | '#' if database.0.is_none() => {
                return Err(differs(&format!("`{first}`")));
            }
            '(' => Token::LParen,
            ')' => Token::RParen,
            ',' => Token::Comma,
            '.' if !self.rest.starts_with(|c: char| c.is_ascii_digit()) => Token::Period,
            ':' if database.may_be(Postgres) && self.eat(":") => Token::DoubleColon,
            ':' if self.is_in_subscript() => Token::Colon,
            _ => {
                self.rest = start;
                if first == '.' || first.is_ascii_digit() {
                    self.number()?
                } else if first.is_alphabetic()
                    || first == '_'
                    || (first == '#' && database.is(Mssql))
                {
                    self.word()?
                } else {
                    self.operator()?
                }
            }
        })
    }

    fn word(&mut self) -> Result<Token, Refusal> {
        let length = self.rest.find(|c| !self.is_word_part(c)).unwrap_or(self.rest.len());
        let word = self.take(length);
        if word.len() > MAX_WORD_BYTES {
            return Err(format!("it has a name of more than {MAX_WORD_BYTES} bytes"));
        }
        if self.statement.tokens.is_empty() && !has(FIRST_WORDS, word) {
            let word = quoted(&word.to_ascii_uppercase());
            return Err(format!("it holds a statement that starts with {word}"));
        }
        if has("e", word) && self.rest.starts_with('\'') && self.database.may_be(Postgres) {
            return self.escaped_string();
        }
        let string_prefixes = if self.database.is(Sqlite) { "x" } else { "x n b" };
        if has(string_prefixes, word) && self.eat("'") {
            return self.string('\'');
        }
        if has("u", word) && (self.rest.starts_with("&'") || self.rest.starts_with("&\"")) {
            return Err("it has `U&` escapes: write the characters themselves".into());
        }
        if self.database.may_be(Mssql) && has(TSQL_STATEMENTS, word) {
            let word = quoted(word);
            return Err(format!(
                "{word} starts a statement in SQL Server: quote it if it is a name"
            ));
        }
        Ok(self.keyword_or_name(word))
    }

    fn keyword_or_name(&self, word: &str) -> Token {
        let mut token = Token::make_word(word, None);
        if let Token::Word(Word { keyword, value, .. }) = &mut token {
            match keyword {
                // These have the shape of `LIKE` and `/`, and only their operands matter here.
                Keyword::GLOB | Keyword::MATCH if self.database.is(Sqlite) => {
                    *keyword = Keyword::LIKE
                }
                Keyword::DIV if self.database.is(Mysql) => return Token::Div,
                _ if CLAUSE_WORDS.contains(keyword) => value.push(KEYWORD_MARK),
                _ => {}
            }
        }
        token
    }

    /// Databases disagree on where a number ends if a letter follows, as in `1e1from`.
    fn number(&mut self) -> Result<Token, Refusal> {
        let start = self.rest;
        if self.eat("0x") {
            self.take_while(|c| c.is_ascii_hexdigit());
        } else {
            self.take_while(|c| c.is_ascii_digit());
            self.eat(".");
            self.take_while(|c| c.is_ascii_digit());
            match self.rest.as_bytes() {
                [b'e' | b'E', b'0'..=b'9', ..] => self.take(1),
                [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => self.take(2),
                _ => "",
            };
            self.take_while(|c| c.is_ascii_digit());
        }
        let number = start.get(..start.len() - self.rest.len()).unwrap_or_default();
        if number.len() > MAX_WORD_BYTES {
            return Err(format!("it has a number of more than {MAX_WORD_BYTES} digits"));
        }
        if self.rest.starts_with(|c| self.is_word_part(c) || c == '.' || c == '\'') {
            return Err(format!("the number {} needs a space after it", quoted(number)));
        }
        Ok(Token::Number(number.into(), false))
    }

    fn is_word_part(&self, c: char) -> bool {
        c.is_alphanumeric()
            || c == '_'
            || c == '$'
            || (self.database.is(Mssql) && (c == '#' || c == '@'))
    }

    fn is_in_subscript(&self) -> bool {
        self.open.last() == Some(&Token::LBracket)
    }

    fn eat(&mut self, start: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(start) else { return false };
        self.rest = rest;
        true
    }

    fn next_char(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.take(next.len_utf8());
        Some(next)
    }

    fn take_while(&mut self, goes_on: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !goes_on(c)).unwrap_or(self.rest.len()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }
}

/// Values, names and commas only make a tree wider, so a long `VALUES` or `IN` list is not counted.
fn is_step(token: &Token) -> bool {
    match token {
        Token::Word(word) => !matches!(
            word.keyword,
            Keyword::NoKeyword | Keyword::NULL | Keyword::TRUE | Keyword::FALSE | Keyword::DEFAULT
        ),
        Token::Number(..)
        | Token::SingleQuotedString(_)
        | Token::Placeholder(_)
        | Token::Comma
        | Token::Period
        | Token::LParen
        | Token::RParen => false,
        _ => true,
    }
}

/// Whether `word` is in a list that spaces divide, in any case.
pub(super) fn has(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

fn differs(what: &str) -> Refusal {
    format!("it has {what}, which databases read differently: write it without that")
}
