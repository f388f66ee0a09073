//! Linear-time regular expressions. One is checked when it is read and compiled on first use, so
//! that a process pays only for the rules that its calls meet.

use std::sync::OnceLock;

use regex_automata::meta;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, Look};

use super::MAX_PATTERN_BYTES;

#[derive(Debug)]
pub(super) struct Regex {
    parsed: Hir,
    compiled: OnceLock<Option<meta::Regex>>,
}

impl Regex {
    /// An expression of the user's, which must match the whole text.
    pub(super) fn whole(source: &str) -> Result<Regex, String> {
        if source.len() > MAX_PATTERN_BYTES {
            return Err(format!("the expression is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let parsed = ParserBuilder::new().nest_limit(64).build().parse(source);
        let parsed =
            parsed.map_err(|error| format!("the expression is not valid: {}", why(&error)))?;
        Ok(Regex::of(Hir::concat(vec![Hir::look(Look::Start), parsed, Hir::look(Look::End)])))
    }

    /// An expression that a glob was turned into. A file's name may hold a line break.
    pub(super) fn from_glob(source: &str) -> Result<Regex, String> {
        let mut parser = ParserBuilder::new();
        let parsed =
            parser.nest_limit(64).utf8(false).dot_matches_new_line(true).build().parse(source);
        parsed.map(Regex::of).map_err(|error| why(&error))
    }

    fn of(parsed: Hir) -> Regex {
        Regex { parsed, compiled: OnceLock::new() }
    }

    /// Whether `text` matches, or None if the expression is too large to compile.
    pub(super) fn is_match(&self, text: &str) -> Option<bool> {
        let compile = || meta::Regex::builder().build_from_hir(&self.parsed).ok();
        self.compiled.get_or_init(compile).as_ref().map(|regex| regex.is_match(text))
    }
}

/// The cause alone: the error's own text draws the expression over several lines.
fn why(error: &regex_syntax::Error) -> String {
    match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    }
}
