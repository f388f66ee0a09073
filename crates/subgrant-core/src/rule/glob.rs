//! The globs of `except`.

use std::sync::OnceLock;

use globset::GlobBuilder;

use super::path::{VARIABLE, starts_with_variable};
use super::regex::Regex;
use super::spelling::folded;

/// A glob over real paths. One that matches a folder matches all that the folder holds.
#[derive(Debug)]
pub(super) struct Glob {
    pub(super) written: String,
    /// Parsed on first use: a hook process reads every glob of its run, and meets few.
    source: String,
    regex: OnceLock<Result<Regex, String>>,
    /// What a folded path is matched with. None where `regex` serves for that too.
    loose: OnceLock<Option<Result<Regex, String>>>,
}

impl PartialEq for Glob {
    fn eq(&self, other: &Glob) -> bool {
        self.written == other.written
    }
}

impl Eq for Glob {}

impl Glob {
    pub(super) fn read(written: &str) -> Result<Glob, String> {
        if written.is_empty() || written.contains('\0') {
            return Err("is not a glob".into());
        }
        if written == "~" || written.starts_with("~/") {
            return Err("starts with `~`, which is not expanded: write the folder in full".into());
        }
        if written.starts_with('!') {
            return Err(
                "starts with `!`, and `except` has no negation: write `\\!` for a name".into()
            );
        }
        let text = in_full(written);
        let source = expression(&text)?;
        let mut classes = text.split('[').skip(1).filter_map(|rest| rest.split_once(']'));
        if classes.any(|(class, _)| !class.is_ascii()) {
            return Err("has a letter beyond ASCII in `[...]`: list such letters in `{...}`".into());
        }
        let (regex, loose) = Default::default();
        let read = Glob { written: written.into(), source, regex, loose };
        // Only groups and classes can make an expression that does not parse.
        if text.contains(['{', '[']) {
            read.regex()?;
        }
        Ok(read)
    }

    fn regex(&self) -> Result<&Regex, &String> {
        self.regex.get_or_init(|| Regex::from_glob(&by_character(&self.source))).as_ref()
    }

    fn loose_regex(&self) -> Result<&Regex, &String> {
        let loose = self.loose.get_or_init(|| {
            let exact = in_full(&self.written);
            let loose = with_groups_as_names(&folded(&exact));
            (loose != exact).then(|| Regex::from_glob(&by_character(&expression(&loose)?)))
        });
        loose.as_ref().map_or_else(|| self.regex(), Result::as_ref)
    }

    /// Why, as a person wrote it, it would quietly except nothing.
    pub(super) fn slip(&self) -> Option<&'static str> {
        let written = self.written.as_str();
        let escapes_oddly = written.replace("\\\\", "").split('\\').skip(1).any(|escaped| {
            !escaped.starts_with(['?', '[', ']', '{', '}', '!', '$', '%', ',', ' '])
        });
        let mut wild_segments = self.split().1.trim_end_matches('/').split('/').skip(1);
        if starts_with_variable(written) {
            Some(VARIABLE)
        } else if escapes_oddly {
            Some(
                "has a `\\` that is no escape: folders are parted by `/`, and a `*` in a name is `[*]`",
            )
        } else if written.trim() != written || written.contains("{ ") {
            Some("has white space that would be part of a name")
        } else if written.replace("\\,", "").contains(", ") {
            Some("holds `, `: list each glob apart, and put no space inside `{...}`")
        } else if wild_segments.any(|segment| matches!(segment, "" | "." | "..")) {
            Some("has `.`, `..` or `//` after a wildcard, which no real path does")
        } else {
            None
        }
    }

    /// Whether it matches at any depth, as `**/.env*` and `*.pem` do, or from one folder.
    pub(super) fn floats(&self) -> bool {
        floats(&self.written)
    }

    /// Whether it matches `path`, or a folder above `path` whose name is longer than `floor` bytes.
    pub(super) fn matches_below(&self, floor: usize, path: &str) -> bool {
        matches_below(self.regex().ok(), floor, path)
    }

    /// The same for a folded path, where brackets and braces may also be part of a name.
    pub(super) fn matches_folded_below(&self, floor: usize, path: &str) -> bool {
        matches_below(self.loose_regex().ok(), floor, path)
    }

    /// Its leading segments that hold no wildcard, and the rest.
    pub(super) fn split(&self) -> (&str, &str) {
        let written = self.written.as_str();
        let Some(wild) = written.find(['*', '?', '[', '{', '\\']) else { return (written, "") };
        let before = written.get(..wild).unwrap_or_default();
        written.split_at(before.rfind('/').map_or(0, |slash| slash + 1))
    }

    /// The glob for `rest`, taken from the real path `folder`.
    pub(super) fn from_folder(folder: &str, rest: &str) -> Result<Glob, String> {
        let mut written = escaped(folder);
        if !rest.is_empty() {
            written = [written.trim_end_matches('/'), rest].join("/");
        }
        Glob::read(&written)
    }
}

/// An expression that could not be built matches everything, so that it excepts too much.
fn matches_below(regex: Option<&Regex>, floor: usize, path: &str) -> bool {
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    let mut names = ends.filter(|end| *end > floor).filter_map(|end| path.get(..end));
    names.any(|name| regex.and_then(|regex| regex.is_match(name)).unwrap_or(true))
}

/// The glob that a whole real path is matched with.
fn in_full(written: &str) -> String {
    let stem = stem(written);
    if floats(written) { format!("**/{stem}") } else { stem.into() }
}

fn expression(glob: &str) -> Result<String, String> {
    let glob = GlobBuilder::new(glob)
        .literal_separator(true)
        .backslash_escape(true)
        .empty_alternates(true)
        .build()
        .map_err(|error| format!("is not a glob: {}", error.kind()))?;
    Ok(glob.regex().into())
}

fn escaped(name: &str) -> String {
    let mut glob = String::new();
    for letter in name.chars() {
        glob.extend("*?[]{}\\".contains(letter).then_some('\\'));
        glob.push(letter);
    }
    glob
}

/// Makes each `[...]` and `{...}` of a valid glob also match its own text.
///
/// Whoever writes `app/[id]/**` most likely means the folder that is called so.
fn with_groups_as_names(glob: &str) -> String {
    let or_its_text = |start: usize, end: usize| {
        let group = glob.get(start..=end).unwrap_or_default();
        format!(",{}}}", escaped(group).replace(',', "\\,"))
    };
    let (mut out, mut open_braces) = (String::new(), Vec::new());
    let mut letters = glob.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        if matches!(letter, '[' | '{') {
            out.push('{');
        }
        out.push(letter);
        match letter {
            '\\' => out.extend(letters.next().map(|(_, letter)| letter)),
            '{' => open_braces.push(at),
            '}' => out.extend(open_braces.pop().map(|start| or_its_text(start, at))),
            '[' => {
                // The first member of a class, after any `!`, may itself be `]`.
                letters.next_if(|(_, letter)| matches!(letter, '!' | '^'));
                letters.next();
                let end = letters.find(|(_, letter)| *letter == ']').map_or(at, |(end, _)| end);
                out.push_str(glob.get(at + 1..=end).unwrap_or_default());
                out.push_str(&or_its_text(at, end));
            }
            _ => {}
        }
    }
    out
}

/// globset's `?` and `[!...]` match one byte, and ours one character. A `*` is left to match bytes,
/// which comes to the same and is far cheaper to compile.
fn by_character(regex: &str) -> String {
    let (mut out, mut negated_at, mut letters) = (String::new(), None, regex.chars().peekable());
    while let Some(letter) = letters.next() {
        out.push(letter);
        match (letter, letters.peek()) {
            ('\\', _) => out.extend(letters.next()),
            ('[', Some('^')) => negated_at = Some(out.len() - 1),
            (']', next) => {
                if let Some(start) = negated_at.take().filter(|_| next != Some(&'*')) {
                    out.insert_str(start, "(?u:");
                    out.push(')');
                }
            }
            _ => {}
        }
    }
    out
}

fn floats(written: &str) -> bool {
    let name = written.trim_end_matches('/');
    written.starts_with("**/") || !(name.contains('/') || matches!(name, "" | "." | ".."))
}

/// The glob without a last `/**` or `/`, since a folder stands for what it holds.
fn stem(written: &str) -> &str {
    match written.trim_end_matches('/').trim_end_matches("/**") {
        "" => "/*",
        stem => stem,
    }
}
