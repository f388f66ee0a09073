//! Where comments, strings and quoted names end.

use sqlparser::tokenizer::Token;

use super::{MAX_WORD_BYTES, Reader, differs};
use crate::rule::sql::Refusal;
use crate::rule::sql::SqlDialect::{Mysql, Postgres, Sqlite};

impl Reader<'_> {
    pub(super) fn skip_blanks(&mut self) -> Result<(), Refusal> {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
            if self.eat("--") {
                let has_space = self.rest.chars().next().is_none_or(|c| c.is_ascii_whitespace());
                if !has_space && self.database.may_be(Mysql) {
                    return Err(
                        "it has `--` with no space after it, which to MySQL is no comment".into()
                    );
                }
                self.line_comment()?;
            } else if self.database.is(Mysql) && self.eat("#") {
                self.line_comment()?;
            } else if self.eat("/*") {
                self.block_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn line_comment(&mut self) -> Result<(), Refusal> {
        let comment = self.take_while(|c| c != '\n').trim_end_matches('\r');
        if comment.contains(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']) {
            return Err(differs("a line break other than a newline in a comment"));
        }
        Ok(())
    }

    fn block_comment(&mut self) -> Result<(), Refusal> {
        let is_run = ["!", "M!", "m!", "+"].iter().any(|start| self.rest.starts_with(start));
        if is_run && self.database.may_be(Mysql) {
            return Err("it has a comment that MySQL runs, such as `/*!` or `/*+`".into());
        }
        let mut depth = 1;
        while depth > 0 {
            if self.eat("*/") {
                depth -= 1;
            } else if !self.database.is(Sqlite) && self.eat("/*") {
                if self.database.may_be(Mysql) {
                    return Err(differs("a comment inside a comment"));
                }
                depth += 1;
            } else {
                self.next_char().ok_or("it has a comment that is not closed")?;
            }
        }
        Ok(())
    }

    /// No rule reads a string, so its text is left out.
    pub(super) fn string(&mut self, quote: char) -> Result<Token, Refusal> {
        self.quoted_text(quote)?;
        Ok(Token::SingleQuotedString("...".into()))
    }

    pub(super) fn quoted_name(&mut self, open: char, close: char) -> Result<Token, Refusal> {
        let name = self.quoted_text(close)?;
        if name.is_empty() || name.len() > MAX_WORD_BYTES {
            return Err(format!(
                "it has a quoted name that is empty, or more than {MAX_WORD_BYTES} bytes"
            ));
        }
        Ok(Token::make_word(&name, Some(open)))
    }

    /// The text up to `close`, in which that character stands for itself when it is doubled.
    fn quoted_text(&mut self, close: char) -> Result<String, Refusal> {
        let mut text = String::new();
        loop {
            let piece = self.take_while(|c| c != close);
            text.push_str(piece);
            self.next_char().ok_or("it has a quote that is not closed")?;
            // Whether a backslash escapes depends on MySQL's mode.
            let backslashes = piece.len() - piece.trim_end_matches('\\').len();
            if backslashes % 2 == 1 && close != '`' && self.database.may_be(Mysql) {
                return Err(
                    "it has a backslash before a quote, which databases read differently: \
                    double the quote instead"
                        .into(),
                );
            }
            if !self.rest.starts_with(close) || (close == ']' && self.database.is(Sqlite)) {
                return Ok(text);
            }
            text.extend(self.next_char());
        }
    }

    /// PostgreSQL's `E'...'`.
    pub(super) fn escaped_string(&mut self) -> Result<Token, Refusal> {
        if !self.database.is(Postgres) {
            return Err(differs("`E'...'`"));
        }
        self.eat("'");
        loop {
            match self.next_char().ok_or("it has a quote that is not closed")? {
                '\\' => drop(self.next_char()),
                '\'' if !self.eat("'") => return Ok(Token::SingleQuotedString("...".into())),
                _ => {}
            }
        }
    }

    /// PostgreSQL's `$tag$...$tag$`, after its first `$`.
    pub(super) fn dollar_string(&mut self) -> Result<Token, Refusal> {
        let tag = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        let after =
            self.rest.strip_prefix('$').and_then(|rest| rest.split_once(&format!("${tag}$")));
        self.rest = after.ok_or("it has a `$` that starts no parameter or closed string")?.1;
        Ok(Token::SingleQuotedString("...".into()))
    }
}
