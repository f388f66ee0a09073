//! Linear-time regular expressions. One is checked when it is read and compiled on first use, so
//! that a process pays only for the rules that its calls meet.

use std::sync::OnceLock;

use regex_automata::meta;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use super::MAX_PATTERN_BYTES;

/// The largest expression, by [`size`]. `\w` counts about 800, so `\w{1,1000}` fits.
const MAX_SIZE: usize = 1_000_000;

/// Above this [`size`] the lazy DFA, with its reversed copy, costs more to build than it saves.
const MAX_DFA_SIZE: usize = 20_000;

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
        if size(&parsed) > MAX_SIZE {
            let fix = "repeat with `+` or `*`, and bound the text with `max_length`";
            return Err(format!("the expression is too large once its counts are expanded: {fix}"));
        }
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
        let compile = || {
            let config = meta::Config::new().nfa_size_limit(Some(256 << 20));
            let config = config.hybrid(size(&self.parsed) <= MAX_DFA_SIZE);
            meta::Regex::builder().configure(config).build_from_hir(&self.parsed).ok()
        };
        self.compiled.get_or_init(compile).as_ref().map(|regex| regex.is_match(text))
    }
}

/// Roughly how many states and transitions `hir` compiles to, found without compiling it.
fn size(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Unicode(class)) => {
            class.ranges().len() + if class.is_ascii() { 1 } else { 16 }
        }
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            size(&repeated.sub).saturating_mul(copies as usize)
        }
        other => other.subs().iter().map(size).fold(1, usize::saturating_add),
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
