//! One word of a rough reading: as it is written, and with its expansions filled in.

use super::output::unescaped;
use super::value::{self, ANY, CLOSE, COMMA, GAP, OPEN, Values, literal, unknown};
use super::{MAX_WORDS, Reader, Refusal};
use crate::rule::shell::argument::{Argument, HOME, ONE};
use crate::rule::shell::words::{self, TOO_COMPLEX, UNKNOWN, Word, is_name_letter};

/// The longest `[...]` or `@(...)` that is taken for a wildcard.
const MAX_CLASS_BYTES: usize = 128;

/// A word, and what it may become.
pub(super) struct Piece {
    pub(super) word: Word,
    pub(super) values: Values,
    pub(super) source: Source,
    has_brace: bool,
}

/// Where the values of a word come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// They say no more than the word as it is written.
    Text,
    /// From expansions that leave no doubt.
    Expansion,
    /// From a variable, which the line may also have set in a way that is not followed.
    Variable,
}

impl Piece {
    pub(super) fn empty() -> Piece {
        Piece::of(Word::default(), "")
    }

    pub(super) fn of(word: Word, value: &str) -> Piece {
        Piece { word, values: vec![value.into()], source: Source::Text, has_brace: false }
    }
}

impl<'a> Reader<'a> {
    /// Reads a word. `is_first` says whether it may be the name of a command.
    pub(super) fn word(&mut self, closer: Option<char>, is_first: bool) -> Result<Piece, Refusal> {
        let (start, mut piece) = (self.rest, Piece::empty());
        let after_name = start.trim_start_matches(is_name_letter);
        let assigns = !start.starts_with(['=', '+'])
            && words::is_name(start.get(..start.len() - after_name.len()).unwrap_or_default())
            && (after_name.starts_with('=') || after_name.starts_with("+="));
        if assigns {
            let name = self.take_while(|letter| letter != '=');
            self.take();
            self.add_text(&mut piece, &format!("{name}="))?;
        }
        if assigns && self.eat("(") {
            self.array(&mut piece)?;
        }
        self.tilde(&mut piece)?;
        let goes_on = |letter: &char| !words::ends_word(*letter) && Some(*letter) != closer;
        while let Some(letter) = self.rest.chars().next().filter(goes_on) {
            self.take();
            // The value of an assignment is neither split nor matched with files.
            if !self.quote_or_expansion(letter, &mut piece, !assigns)? {
                self.plain(letter, &mut piece, assigns || is_first && letter == '!')?;
            }
        }
        piece.word.written = start.get(..start.len() - self.rest.len()).unwrap_or_default().into();
        piece.word.assigns = assigns;
        for value in piece.values.iter_mut().filter(|value| value.contains([OPEN, COMMA, CLOSE])) {
            *value = self.shell.without_braces(value)?;
        }
        if piece.source != Source::Variable && piece.values != [piece.word.text.as_str()] {
            let is_unclear = Argument::of(&piece.word).paths().is_none();
            let is_better = is_unclear || piece.has_brace && piece.word.spreads;
            piece.source = if is_better { Source::Expansion } else { Source::Text };
        }
        if self.shell.found.words.len() == MAX_WORDS {
            return Err(TOO_COMPLEX);
        }
        self.shell.found.words.push(piece.word.clone());
        Ok(piece)
    }

    /// Reads what `letter` opens. False if it opens nothing.
    fn quote_or_expansion(
        &mut self,
        letter: char,
        piece: &mut Piece,
        splits: bool,
    ) -> Result<bool, Refusal> {
        match letter {
            '\\' => {
                let escaped = self.take().filter(|escaped| *escaped != '\n');
                self.add_text(piece, &String::from_iter(escaped))?;
            }
            '\'' => {
                let text = self.take_while(|letter| letter != '\'');
                self.take();
                self.add_text(piece, text)?;
            }
            '"' => self.quoted(piece, Some('"'))?,
            '$' if self.eat("'") => {
                let text = self.through_escaped_quote();
                self.add_values(piece, &[literal(&unescaped(&text))], Source::Expansion)?;
            }
            // `$"a"` is `"a"`, in the user's language.
            '$' if self.rest.starts_with('"') => {
                self.add_values(piece, &[String::new()], Source::Expansion)?;
            }
            '$' | '`' => self.expansion(letter, piece, splits)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Adds a letter that stands outside quotes, where it may be a wildcard unless `is_text`.
    fn plain(&mut self, letter: char, piece: &mut Piece, is_text: bool) -> Result<(), Refusal> {
        piece.word.text.push(if letter == '*' { UNKNOWN } else { letter });
        piece.has_brace |= letter == '{';
        piece.word.spreads |= piece.has_brace && (letter == ',' || piece.word.text.ends_with(".."));
        let value = match letter {
            _ if is_text => literal(&letter.to_string()),
            '@' | '+' | '?' | '*' | '!' if self.rest.starts_with('(') => {
                piece.word.text.push(UNKNOWN);
                self.extended_glob(letter)
            }
            '*' => ANY.into(),
            '?' => ONE.into(),
            '[' => match self.class()? {
                Some(class) => {
                    piece.word.text.push_str(class);
                    ONE.into()
                }
                None => letter.into(),
            },
            '{' => OPEN.into(),
            ',' if piece.has_brace => COMMA.into(),
            '}' => CLOSE.into(),
            _ => literal(&letter.to_string()),
        };
        self.shell.append(&mut piece.values, &[value])
    }

    /// Takes the rest of a `[a-z]` or a `[[:alpha:]]`, if that is what a `[` has opened.
    fn class(&mut self) -> Result<Option<&'a str>, Refusal> {
        let is_member = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.!^:[]".contains(byte);
        let length = self.rest.bytes().take(MAX_CLASS_BYTES).take_while(is_member).count();
        self.shell.spend(length)?;
        let run = self.rest.split_at(length).0;
        let ends = |(at, _): &(usize, &str)| *at > 0 && !run.split_at(*at).0.ends_with(':');
        let Some((end, _)) = run.match_indices(']').find(ends) else { return Ok(None) };
        let (class, rest) = self.rest.split_at(end + 1);
        self.rest = rest;
        Ok(Some(class))
    }

    /// Takes the `(a|b)` that follows `sign`, and gives it as braces or as a wildcard.
    fn extended_glob(&mut self, sign: char) -> String {
        let is_member = |letter: &char| !")$`; \n".contains(*letter);
        let group: String =
            self.rest.chars().skip(1).take(MAX_CLASS_BYTES).take_while(is_member).collect();
        if !self.eat(&format!("({group})")) {
            return sign.into();
        }
        let choices = value::unquoted(&literal(&group)).replace('|', &COMMA.to_string());
        match sign {
            '!' => ANY.into(),
            '?' | '*' => format!("{OPEN}{COMMA}{choices}{CLOSE}"),
            _ if choices.contains(COMMA) => format!("{OPEN}{choices}{CLOSE}"),
            _ => choices,
        }
    }

    /// Reads a `~`, `~+`, `~-` or `~user`. Any user is taken for the one who runs the line.
    fn tilde(&mut self, piece: &mut Piece) -> Result<(), Refusal> {
        let Some(rest) = self.rest.strip_prefix('~') else { return Ok(()) };
        let after =
            rest.trim_start_matches(|letter| is_name_letter(letter) || "+-".contains(letter));
        let user = rest.get(..rest.len() - after.len()).unwrap_or_default();
        let (values, source) = match user {
            _ if after.starts_with(|next| !"/:".contains(next) && !words::ends_word(next)) => {
                return Ok(());
            }
            "" => self.shell.variable("HOME")?,
            "+" => self.shell.variable("PWD")?,
            "-" => self.shell.variable("OLDPWD")?,
            _ => (vec![HOME.into()], Source::Expansion),
        };
        self.rest = after;
        piece.word.text.extend(["~", user]);
        piece.source = piece.source.max(source);
        self.shell.append(&mut piece.values, &values)
    }

    /// Reads the items of an array, through its `)`.
    fn array(&mut self, piece: &mut Piece) -> Result<(), Refusal> {
        self.shell.descend()?;
        loop {
            self.take_while(char::is_whitespace);
            if self.rest.starts_with('#') {
                self.take_while(|letter| letter != '\n');
            } else if self.rest.chars().next().is_none_or(words::ends_word) {
                break;
            } else {
                let item = self.word(None, false)?;
                self.shell.append(&mut piece.values, &[GAP.into()])?;
                self.shell.append(&mut piece.values, &item.values)?;
            }
        }
        self.eat(")");
        self.shell.depth -= 1;
        Ok(())
    }

    /// Reads through `closer`, or to the end of the text.
    pub(super) fn quoted(
        &mut self,
        piece: &mut Piece,
        closer: Option<char>,
    ) -> Result<(), Refusal> {
        loop {
            let text = self.take_while(|letter| Some(letter) != closer && !"\\$`".contains(letter));
            self.add_text(piece, text)?;
            match self.take() {
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    let escaped = self.take();
                    self.add_text(piece, &String::from_iter(escaped))?;
                }
                Some('\\') => self.add_text(piece, "\\")?,
                Some(sign @ ('$' | '`')) => self.expansion(sign, piece, false)?,
                _ => return Ok(()),
            }
        }
    }

    /// The rest of a `$'...'`, with its escapes as they are written.
    fn through_escaped_quote(&mut self) -> String {
        let mut text = String::new();
        while let Some(letter) = self.take().filter(|letter| *letter != '\'') {
            text.push(letter);
            if letter == '\\' {
                text.extend(self.take());
            }
        }
        text
    }

    /// Reads what follows a `$` or a backquote.
    fn expansion(&mut self, sign: char, piece: &mut Piece, splits: bool) -> Result<(), Refusal> {
        let (mut values, source) = if sign == '`' || self.eat("(") {
            let printed = self.nested(if sign == '`' { '`' } else { ')' })?;
            let trimmed = printed.iter().map(|text| text.trim_end_matches('\n').to_owned());
            // What it prints may come from a variable.
            let is_sure = self.shell.variables.is_empty();
            (trimmed.collect(), if is_sure { Source::Expansion } else { Source::Variable })
        } else if self.eat("{") {
            self.braced()?
        } else {
            match self.parameter() {
                "" => return self.add_text(piece, "$"),
                name => self.shell.variable(name)?,
            }
        };
        // A script sets `DIR=""` first, and uses `$DIR/a` only once that has a real value.
        let starts_path =
            piece.word.text.is_empty() && self.rest.trim_start_matches('"').starts_with('/');
        for value in values.iter_mut().filter(|value| starts_path && value.is_empty()) {
            value.push(UNKNOWN);
        }
        if splits {
            piece.word.spreads = true;
            values = values.iter().map(|value| value::unquoted(value)).collect();
        }
        self.add_values(piece, &values, source)
    }

    /// Takes the name of a variable, or the one sign of a special parameter.
    fn parameter(&mut self) -> &'a str {
        let is_special = |letter: char| letter.is_ascii_digit() || "?$!#-@*".contains(letter);
        match self.rest.split_at_checked(1).filter(|(sign, _)| sign.starts_with(is_special)) {
            Some((sign, rest)) => {
                self.rest = rest;
                sign
            }
            None => self.take_while(is_name_letter),
        }
    }

    /// Reads what follows a `${`.
    fn braced(&mut self) -> Result<(Values, Source), Refusal> {
        self.shell.descend()?;
        let is_indirect = self.eat("!");
        let name = self.parameter();
        let mut rest = Piece::empty();
        while let Some(letter) = self.take().filter(|letter| *letter != '}') {
            if !self.quote_or_expansion(letter, &mut rest, false)? {
                self.add_text(&mut rest, &letter.to_string())?;
            }
        }
        self.shell.depth -= 1;
        let (mut values, source) = self.shell.variable(name)?;
        if is_indirect {
            values = self.shell.variable(values.first().map_or("", String::as_str))?.0;
        }
        let mut changed = Vec::new();
        for operator in &rest.values {
            changed.extend(self.shell.operate(name, &values, operator)?);
        }
        Ok((changed, source.max(rest.source).max(Source::Expansion)))
    }

    fn add_text(&mut self, piece: &mut Piece, text: &str) -> Result<(), Refusal> {
        piece.word.text.push_str(text);
        self.shell.append(&mut piece.values, &[literal(text)])
    }

    fn add_values(
        &mut self,
        piece: &mut Piece,
        values: &[String],
        source: Source,
    ) -> Result<(), Refusal> {
        piece.word.text.push(UNKNOWN);
        if values != unknown() {
            piece.source = piece.source.max(source);
        }
        self.shell.append(&mut piece.values, values)
    }
}
