//! Quoting, expansions, comments and here-documents.
//!
//! These decide what is code and what is data, and they are where brush-parser parts from bash: it
//! reads `\$'` as opening a quote, and a lone `'` in a here-document hides the `$(` around it. So
//! they are read here, in one pass, and whatever bash and a POSIX shell would read differently is
//! refused. The grammar sees only placeholders, keywords and operators.

use std::fmt::Write;

use super::argument::Argument;
use super::{Line, Refusal, syntax, zsh};
use crate::Format;

pub(super) const MALFORMED: Refusal = "it is not a complete, well-formed command line";
pub(super) const CANNOT_JUDGE: Refusal = "it uses shell syntax that cannot be judged";
pub(super) const TOO_COMPLEX: Refusal = "it is too long or too deeply nested to judge";

/// Stands in a word's text for what an expansion or a `*` will put there.
pub(super) const UNKNOWN: char = '\0';

/// How deep substitutions may nest, and parentheses within one.
const MAX_DEPTH: usize = 8;
/// The most loops, conditions and groups in a line. It bounds the grammar's recursion.
const MAX_BLOCKS: usize = 64;
const MAX_TOKENS: usize = 20_000;

/// One word of a command.
#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub(super) written: String,
    /// What the command receives.
    pub(super) text: String,
    /// Whether it may become any number of words.
    pub(super) spreads: bool,
    /// Whether it has the form `NAME=value`.
    pub(super) assigns: bool,
    /// In a pattern, whether it holds a variable, and so matches only a word that is written alike.
    pub(super) is_verbatim: bool,
    /// What it most likely becomes, where a rough reading has followed its expansions.
    pub(super) value: Option<Argument>,
}

impl Word {
    /// How a process substitution is written among a command's words.
    pub(super) const PIPE: &str = "<(...)";

    /// Any number of words, of which nothing is known.
    pub(super) fn unknown() -> Word {
        Word { written: "$@".into(), text: UNKNOWN.into(), spreads: true, ..Word::default() }
    }

    /// The word that a program receives as `text`.
    pub(super) fn exactly(text: &str) -> Word {
        let is_plain = |letter: char| is_name_letter(letter) || "/.-+:,=@%".contains(letter);
        let written = match !text.is_empty() && text.chars().all(is_plain) {
            true => text.into(),
            false => format!("'{}'", text.replace('\'', "'\\''")),
        };
        let assigns = text.split_once('=').is_some_and(|(name, _)| is_name(name));
        Word { written, text: text.into(), assigns, ..Word::default() }
    }

    pub(super) fn plain(text: &str) -> Word {
        Word { written: text.into(), text: text.into(), ..Word::default() }
    }
}

/// Reads `line`, and counts its tokens on from `tokens`.
pub(super) fn read(format: Format, line: &str, tokens: &mut usize) -> Result<Line, Refusal> {
    let mut reader = Reader { format, rest: line, tokens: *tokens, ..Reader::default() };
    let read = reader.commands(false);
    *tokens = reader.tokens;
    read.map(|()| reader.found)
}

/// The words of `text`, if it has no operator, comment or expansion.
pub(super) fn read_plain(text: &str) -> Option<Vec<Word>> {
    read_pattern(text).filter(|words| !words.iter().any(|word| word.is_verbatim))
}

/// As [`read_plain`], but a word may hold `$HOME` or `$PATH`, which no line can set unnoticed.
pub(super) fn read_pattern(text: &str) -> Option<Vec<Word>> {
    let is_fixed = |rest: &str| {
        let after = rest.strip_prefix("HOME").or(rest.strip_prefix("PATH"));
        after.is_some_and(|after| !after.starts_with(is_name_letter))
    };
    // No shell runs a pattern, and one that format 1 loaded must still load.
    let mut reader = Reader { format: Format::One, rest: text.trim(), ..Reader::default() };
    let mut words = Vec::new();
    while let Some(next) = reader.peek() {
        if ends_word(next) || next == '#' {
            return None;
        }
        let (before, word) = (reader.expansions, reader.word().ok()?);
        let is_verbatim = reader.expansions > before;
        let is_plain = || {
            !word.written.contains(['`', '(', '*']) && word.written.split('$').skip(1).all(is_fixed)
        };
        if is_verbatim && !is_plain() {
            return None;
        }
        words.push(Word { spreads: is_verbatim && word.spreads, is_verbatim, ..word });
        reader.skip_blanks();
    }
    (!text.contains(UNKNOWN)).then_some(words)
}

#[derive(Default)]
struct Reader<'a> {
    format: Format,
    rest: &'a str,
    found: Line,
    depth: usize,
    tokens: usize,
    blocks: usize,
    expansions: usize,
}

/// A here-document whose body starts on the next line.
struct Awaited {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

pub(super) fn ends_word(letter: char) -> bool {
    matches!(letter, ' ' | '\t' | '\n' | '&' | '|' | ';' | '<' | '>' | '(' | ')')
}

pub(super) fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| !letter.is_ascii_digit()) && text.chars().all(is_name_letter)
}

impl<'a> Reader<'a> {
    /// Reads to the end of the text or, if `substituted`, to the `)` that closes a `$(`.
    fn commands(&mut self, substituted: bool) -> Result<(), Refusal> {
        let (mut skeleton, mut words, mut awaited) = (String::new(), Vec::new(), Vec::new());
        let (mut open, start) = (0_usize, self.found.mark());
        loop {
            self.tokens += 1;
            if self.tokens > MAX_TOKENS || self.blocks > MAX_BLOCKS || open > MAX_DEPTH {
                return Err(TOO_COMPLEX);
            }
            // A continuation is dropped before operators are read, and could join two halves of one.
            if self.rest.starts_with("\\\n") && skeleton.ends_with(['<', '>', '(']) {
                return Err(CANNOT_JUDGE);
            }
            match self.peek() {
                None if substituted => return Err(MALFORMED),
                None => break,
                Some(')') if open == 0 && substituted => {
                    self.take();
                    break;
                }
                Some('#') => _ = self.take_while(|letter| letter != '\n'),
                Some('\\') if self.eat("\\\n") => {}
                Some('(') if self.rest.starts_with("((") => return Err(CANNOT_JUDGE),
                Some('<') if self.eat("<<<") => skeleton.push_str("<<< "),
                Some('<') if self.eat("<<") => {
                    awaited.push(self.delimiter()?);
                    skeleton.push_str("<<< here ");
                }
                Some(letter) if ends_word(letter) => {
                    self.take();
                    skeleton.push(letter);
                    match letter {
                        '(' => open += 1,
                        ')' => {
                            open = open.checked_sub(1).ok_or(MALFORMED)?;
                            self.after_parenthesis()?;
                        }
                        '\n' => awaited.drain(..).try_for_each(|doc| self.body(&doc))?,
                        _ => {}
                    }
                }
                Some(_) => {
                    let before = self.expansions;
                    let word = self.word()?;
                    let expanded = self.expansions > before;
                    // Shells differ on where an awaited body starts if a substitution spans lines.
                    if expanded && !awaited.is_empty() && word.written.contains('\n') {
                        return Err(CANNOT_JUDGE);
                    }
                    self.place(word, &mut skeleton, &mut words)?;
                }
            }
        }
        if !awaited.is_empty() || open > 0 {
            return Err(MALFORMED);
        }
        // What has been found since the start is in substitutions, which run wherever this text goes.
        let end = self.found.mark();
        let visited = syntax::collect(self.format, &skeleton, &words, &mut self.found)?;
        self.found.start_in(&visited, start, end);
        Ok(())
    }

    /// A word goes on after `<(...)`, so the `#` of `ls <(ls)#; rm x` starts no comment.
    fn after_parenthesis(&self) -> Result<(), Refusal> {
        let goes_on = self.peek().is_some_and(|letter| !ends_word(letter));
        if goes_on && self.format >= Format::Two { Err(CANNOT_JUDGE) } else { Ok(()) }
    }

    /// Adds a word to the skeleton: as itself if the grammar needs it, or else as a placeholder.
    fn place(
        &mut self,
        word: Word,
        skeleton: &mut String,
        words: &mut Vec<Word>,
    ) -> Result<(), Refusal> {
        let bare = word.written.replace("\\\n", "");
        let redirects = self.rest.starts_with(['<', '>']);
        let is_descriptor = redirects && bare.bytes().all(|byte| byte.is_ascii_digit());
        // `a(` starts a function, an array or an extended glob, and `{a}>` sets a variable.
        if self.rest.starts_with('(')
            || redirects && bare.ends_with('}')
            || is_descriptor && bare.len() > 1
        {
            return Err(CANNOT_JUDGE);
        }
        if is_descriptor || syntax::KEYWORDS.contains(&bare.as_str()) {
            self.blocks += usize::from(matches!(&*bare, "if" | "for" | "while" | "until" | "{"));
            skeleton.push_str(&bare);
        } else {
            write!(skeleton, "w{}", words.len()).map_err(|_| MALFORMED)?;
            words.push(word);
        }
        Ok(())
    }

    fn word(&mut self) -> Result<Word, Refusal> {
        let (start, mut word) = (self.rest, Word::default());
        let mut unquoted = String::new();
        let (mut open_braces, mut has_stray_brace, mut starts_with_equals) =
            (0_usize, false, false);
        while let Some(letter) = self.peek().filter(|letter| !ends_word(*letter)) {
            self.take();
            match letter {
                '\\' => {
                    word.text.extend(Some(self.take().ok_or(MALFORMED)?).filter(|l| *l != '\n'))
                }
                '\'' => word.text.push_str(self.take_through('\'')?),
                '"' => self.quoted(&mut word, true)?,
                '$' => self.dollar(&mut word, false)?,
                '`' => self.backquoted(&mut word, false)?,
                '*' => word.text.push(UNKNOWN),
                _ => {
                    match letter {
                        '{' => open_braces += 1,
                        '}' if open_braces > 0 => open_braces -= 1,
                        '}' => has_stray_brace = true,
                        '=' if word.text.is_empty() => starts_with_equals = true,
                        _ => {}
                    }
                    word.text.push(letter);
                    unquoted.push(letter);
                }
            }
        }
        word.written = start.get(..start.len() - self.rest.len()).unwrap_or_default().into();
        let joined = word.written.replace("\\\n", "");
        if self.format >= Format::Two {
            // A `}` alone is left to the grammar, which knows whether it stands for a command.
            if has_stray_brace && joined.ends_with('}') && joined != "}" {
                return Err(zsh::CLOSING_BRACE);
            }
            if starts_with_equals {
                zsh::after_equals(&word.text)?;
            }
        }
        let name = joined.split_once('=').map(|(name, _)| name.strip_suffix('+').unwrap_or(name));
        word.assigns = name.is_some_and(is_name);
        let braced = unquoted.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
        word.spreads |=
            braced.is_some_and(|(inside, _)| inside.contains(',') || inside.contains(".."));
        Ok(word)
    }

    /// Reads the inside of double quotes or, if not `closed`, the body of a here-document.
    fn quoted(&mut self, word: &mut Word, closed: bool) -> Result<(), Refusal> {
        loop {
            match self.take() {
                None => return if closed { Err(MALFORMED) } else { Ok(()) },
                Some('"') if closed => return Ok(()),
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.text.extend(self.take())
                }
                Some('$') => self.dollar(word, true)?,
                Some('`') => self.backquoted(word, true)?,
                Some(letter) => word.text.push(letter),
            }
        }
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, word: &mut Word, in_quotes: bool) -> Result<(), Refusal> {
        let is_special = |letter: char| letter.is_ascii_digit() || "?$!#-@*".contains(letter);
        let (start, reads_zsh) = (self.rest, self.format >= Format::Two);
        let is_letter = if reads_zsh { zsh::is_wide_name_letter } else { is_name_letter };
        if reads_zsh {
            zsh::after_dollar(start)?;
        }
        match self.peek() {
            Some('(') if self.eat("((") => {
                // Only constants: arithmetic evaluates what a variable holds, substitutions and all.
                self.take_while(|letter| letter.is_ascii_digit() || " +-*/%".contains(letter));
                self.expect("))")?;
            }
            Some('(') => {
                self.take();
                if self.rest.starts_with("\\\n") {
                    return Err(CANNOT_JUDGE);
                }
                self.nested(|reader| reader.commands(true))?;
            }
            Some('{') => {
                self.take();
                if self.take_while(is_name_letter).is_empty() {
                    return Err(CANNOT_JUDGE);
                }
                if [":-", "-", "##", "#", "%%", "%"].iter().any(|operator| self.eat(operator)) {
                    self.take_while(|letter| is_name_letter(letter) || "./*-:".contains(letter));
                }
                self.expect("}")?;
            }
            Some('\'') if !in_quotes => {
                self.take();
                // A POSIX shell ends `$'...'` at an escaped quote, and bash does not.
                if self.take_through('\'')?.ends_with('\\') {
                    return Err(CANNOT_JUDGE);
                }
            }
            Some('"') if !in_quotes => return Err(CANNOT_JUDGE),
            Some('[') => return Err(CANNOT_JUDGE),
            Some('\\') if self.rest.starts_with("\\\n") => return Err(CANNOT_JUDGE),
            // To zsh `$10` is the tenth argument, and to the others it is `${1}0`.
            Some('0'..='9') if reads_zsh => _ = self.take_while(|letter| letter.is_ascii_digit()),
            Some(letter) if is_special(letter) => {
                self.take();
                // Bash finds the end of a quote as though the second `$` of `$$(` opened something.
                if letter == '$' && self.rest.starts_with(['(', '{', '[', '\'', '\\']) {
                    return Err(CANNOT_JUDGE);
                }
            }
            Some(letter) if is_letter(letter) => _ = self.take_while(is_letter),
            _ => {
                word.text.push('$');
                return Ok(());
            }
        }
        if reads_zsh && !start.starts_with(['(', '{', '\'']) {
            zsh::after_parameter(self.rest)?;
        }
        self.expanded(word, in_quotes && !start.starts_with('@') || start.starts_with('\''));
        Ok(())
    }

    fn backquoted(&mut self, word: &mut Word, in_quotes: bool) -> Result<(), Refusal> {
        let inside = self.take_through('`')?;
        if inside.contains('\\') || in_quotes && inside.contains('"') {
            return Err(CANNOT_JUDGE);
        }
        self.within(inside, |reader| reader.commands(false))?;
        self.expanded(word, in_quotes);
        Ok(())
    }

    fn expanded(&mut self, word: &mut Word, stays_one_word: bool) {
        self.expansions += 1;
        word.text.push(UNKNOWN);
        word.spreads |= !stays_one_word;
    }

    /// Reads what follows a `<<`.
    fn delimiter(&mut self) -> Result<Awaited, Refusal> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let Word { written, text, .. } = self.word()?;
        let is_letter = |letter: char| letter.is_alphanumeric() || "_-.+!@%:= ".contains(letter);
        if text.is_empty() || !text.chars().all(is_letter) || written.contains('\n') {
            return Err(CANNOT_JUDGE);
        }
        Ok(Awaited { expands: written == text, delimiter: text, strips_tabs })
    }

    fn body(&mut self, awaited: &Awaited) -> Result<(), Refusal> {
        let (start, mut length) = (self.rest, 0);
        loop {
            let line = self.take_while(|letter| letter != '\n');
            let is_last = !self.eat("\n");
            let text = if awaited.strips_tabs { line.trim_start_matches('\t') } else { line };
            match text.strip_prefix(&awaited.delimiter) {
                Some("") => break,
                // Inside a substitution, bash takes `EOF)` for the delimiter.
                Some(rest) if self.depth > 0 && rest.contains([')', '`']) => {
                    return Err(CANNOT_JUDGE);
                }
                _ if is_last => return Err(MALFORMED),
                // A continuation could join a delimiter together, or hide one.
                _ if awaited.expands && line.ends_with('\\') => return Err(CANNOT_JUDGE),
                _ => length += line.len() + 1,
            }
        }
        if !awaited.expands {
            return Ok(());
        }
        let body = start.get(..length).unwrap_or_default();
        self.within(body, |reader| reader.quoted(&mut Word::default(), false))
    }

    fn nested(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if self.depth == MAX_DEPTH {
            return Err(TOO_COMPLEX);
        }
        self.depth += 1;
        read(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Reads `text` in place of the rest of the line.
    fn within(
        &mut self,
        text: &'a str,
        read: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let after = std::mem::replace(&mut self.rest, text);
        self.nested(read)?;
        self.rest = after;
        Ok(())
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn take(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let next = letters.next();
        self.rest = letters.as_str();
        next
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<(), Refusal> {
        if self.eat(text) { Ok(()) } else { Err(CANNOT_JUDGE) }
    }

    fn take_while(&mut self, keeps: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|l| !keeps(l)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// The text before the next `end`, which is taken too.
    fn take_through(&mut self, end: char) -> Result<&'a str, Refusal> {
        let (taken, rest) = self.rest.split_once(end).ok_or(MALFORMED)?;
        self.rest = rest;
        Ok(taken)
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
    }
}
