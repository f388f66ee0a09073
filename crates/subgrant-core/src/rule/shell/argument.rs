//! What a word becomes by the time that a program receives it.

use super::words::{UNKNOWN, Word, is_name_letter};

// No line holds these characters or `UNKNOWN`, so a quoted `?` or `~` needs no escape beside them.
/// Stands for the one character that a `?` or `[...]` matches.
pub(super) const ONE: char = '\u{1}';
/// Stands for the home folder.
pub(super) const HOME: char = '\u{7f}';
/// Stands for the folder that the line starts in, as `$PWD` does before any `cd`.
pub(super) const START: &str = "\u{7f}+";

/// The most words that the braces of one may stand for.
const MAX_CHOICES: usize = 64;
const MAX_BRACED_BYTES: usize = 4096;

/// One word, after quotes, `~`, braces and wildcards.
#[derive(Clone, Debug)]
pub(super) struct Argument {
    /// Its text, with `UNKNOWN` for each run of characters that is not known.
    pub(super) text: String,
    pub(super) form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    /// One word, which is the text.
    Literal,
    /// These words, or the files that they match.
    Matches(Vec<String>),
    /// One word, with a part that only the shell will know.
    Variable,
    /// Any words at all.
    Spread,
}

impl Argument {
    pub(super) fn literal(text: &str) -> Argument {
        Argument { text: text.into(), form: Form::Literal }
    }

    pub(super) fn of(word: &Word) -> Argument {
        if let Some(value) = &word.value {
            return value.clone();
        }
        if word.written == Word::PIPE {
            // The program is given a pipe, which is no more a file than this is.
            return Argument::literal("/dev/null");
        }
        let form = if word.spreads { Form::Spread } else { Form::Variable };
        known(word).unwrap_or_else(|| Argument { text: word.text.clone(), form })
    }

    /// A path in which `*` and `?` are wildcards, for a program that expands them itself.
    pub(super) fn glob(glob: &str) -> Argument {
        let path = glob.replace('*', "\0").replace('?', &ONE.to_string());
        Argument { text: path.replace(ONE, "\0"), form: Form::Matches(vec![path]) }
    }

    /// Its text, if that is all that it can be.
    pub(super) fn known(&self) -> Option<&str> {
        (self.form == Form::Literal).then_some(&self.text)
    }

    pub(super) fn is_one_word(&self) -> bool {
        matches!(self.form, Form::Literal | Form::Variable)
    }

    /// Whether a program could take it for an option that the line does not show.
    pub(super) fn may_hide_option(&self) -> bool {
        self.form == Form::Spread || self.text.starts_with(UNKNOWN)
    }

    /// The paths that it names, wildcards and all. None if only the shell will know.
    pub(super) fn paths(&self) -> Option<&[String]> {
        match &self.form {
            Form::Literal => Some(std::slice::from_ref(&self.text)),
            Form::Matches(paths) => Some(paths),
            Form::Variable | Form::Spread => None,
        }
    }

    /// Its text for a message.
    pub(super) fn shown(&self) -> String {
        self.text.replace(UNKNOWN, "*").replace(HOME, "~")
    }
}

fn known(word: &Word) -> Option<Argument> {
    let (path, explained) = unquoted(&word.written)?;
    // The reader marked each expansion. One that was not met here has a value that is not known.
    if word.text.matches(UNKNOWN).count() != explained {
        return None;
    }
    if word.spreads && path.contains('{') {
        if word.written.contains(['\'', '"', '\\', '[']) || path.len() > MAX_BRACED_BYTES {
            return None;
        }
        let choices = choices(&path)?;
        let start = path.split(['{', ONE]).next().unwrap_or_default();
        return Some(Argument { text: format!("{start}{UNKNOWN}"), form: Form::Matches(choices) });
    }
    if !path.contains([UNKNOWN, ONE]) {
        return Some(Argument { text: path, form: Form::Literal });
    }
    let text = path.replace(ONE, "\0");
    let mut paths = Vec::new();
    if word.written.contains('[') {
        // With no match the shell leaves a class as text, as in `app/[id]`.
        let rest = word.text.strip_prefix(['~', UNKNOWN]).filter(|_| path.starts_with(HOME));
        let as_text = rest.map_or_else(|| word.text.clone(), |rest| format!("{HOME}{rest}"));
        paths.push(as_text.replace(UNKNOWN, "*"));
    }
    paths.push(path);
    Some(Argument { text, form: Form::Matches(paths) })
}

/// The word without its quotes, and how many stars and `$HOME`s it has.
fn unquoted(written: &str) -> Option<(String, usize)> {
    let (mut path, mut explained) = (String::new(), 0);
    let mut in_quotes = written.starts_with("\"$");
    let mut rest = if in_quotes { written.get(1..)? } else { written };
    let after_home = rest.strip_prefix("$HOME").filter(|after| !after.starts_with(is_name_letter));
    if let Some(after) = after_home.or_else(|| rest.strip_prefix("${HOME}")) {
        (path, explained, rest) = (HOME.into(), 1, after);
    } else if let Some(after) = rest.strip_prefix('~') {
        (path, rest) = (HOME.into(), after);
        if !rest.is_empty() && !rest.starts_with('/') {
            return None;
        }
    }
    // A continuation could stand inside a variable's name, or before a `~`.
    if written.contains("\\\n") && written.contains(['$', '~']) {
        return None;
    }
    let mut letters = rest.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => in_quotes = !in_quotes,
            '\\' if in_quotes && !letters.as_str().starts_with(['$', '`', '"', '\\', '\n']) => {
                path.push(letter);
            }
            '\\' => path.extend(letters.next().filter(|escaped| *escaped != '\n')),
            '`' => return None,
            '$' if letters
                .as_str()
                .starts_with(|next| is_name_letter(next) || "({*".contains(next)) =>
            {
                return None;
            }
            _ if in_quotes => path.push(letter),
            '\'' => {
                let (inside, after) = letters.as_str().split_once('\'')?;
                path.push_str(inside);
                letters = after.chars();
            }
            '*' => {
                path.push(UNKNOWN);
                explained += 1;
            }
            '?' => path.push(ONE),
            '[' if !letters.as_str().is_empty() => {
                // A class is taken to match any character, so no locale can make it match more.
                let (class, after) = letters.as_str().split_once(']')?;
                let is_member = |member: char| member.is_alphanumeric() || "-_.!^".contains(member);
                if matches!(class, "" | "!" | "^") || !class.chars().all(is_member) {
                    return None;
                }
                path.push(ONE);
                letters = after.chars();
            }
            // Zsh expands a `~` that follows empty quotes.
            '~' if path.is_empty() => return None,
            _ => path.push(letter),
        }
    }
    let is_beside_home =
        path.strip_prefix(HOME).is_some_and(|r| !r.is_empty() && !r.starts_with('/'));
    (!is_beside_home).then_some((path, explained))
}

/// What `path` becomes once each `{a,b}` in it is chosen, and itself, as a POSIX shell leaves it.
fn choices(path: &str) -> Option<Vec<String>> {
    let is_option = path.starts_with('-');
    let (mut waiting, mut chosen) = (vec![path.to_owned()], vec![path.to_owned()]);
    while let Some(path) = waiting.pop() {
        // The last `{` opens a group that has no other inside it.
        match path.rsplit_once('{') {
            Some((before, rest)) => {
                let (group, after) =
                    rest.split_once('}').filter(|(group, _)| group.contains(','))?;
                waiting.extend(group.split(',').map(|one| format!("{before}{one}{after}")));
            }
            None if path.starts_with(['~', '=']) || path.starts_with('-') != is_option => {
                return None;
            }
            None => chosen.push(path),
        }
        if waiting.len() + chosen.len() > MAX_CHOICES {
            return None;
        }
    }
    Some(chosen)
}
