//! The globs of `except`.

use std::sync::OnceLock;

use globset::GlobBuilder;

use super::path::{VARIABLE, starts_with_variable};
use super::platform::is_on_drive;
use super::regex::Regex;
use super::spelling::folded;
use crate::Text;

/// A glob over real paths. One that matches a folder matches all that the folder holds.
#[derive(Debug)]
pub(super) struct Glob {
    /// With its `!`, if it has one.
    pub(super) written: String,
    /// Made on first use: a hook process reads every glob of its run, and meets few.
    exact: OnceLock<Box<Matcher>>,
    /// What a folded path is matched with. None where `exact` serves for that too.
    loose: OnceLock<Option<Box<Matcher>>>,
}

/// A valid glob for a whole real path.
#[derive(Debug)]
struct Matcher {
    glob: String,
    /// What every path that it matches holds.
    needed: OnceLock<Vec<Text>>,
    /// Built for the first path that holds all of that.
    regex: OnceLock<Result<Box<Regex>, String>>,
}

impl PartialEq for Glob {
    fn eq(&self, other: &Glob) -> bool {
        self.written == other.written
    }
}

impl Eq for Glob {}

impl Glob {
    pub(super) fn read(written: &str) -> Result<Glob, String> {
        let pattern = written.strip_prefix('!').unwrap_or(written);
        if pattern.is_empty() || pattern.contains('\0') || pattern.starts_with('!') {
            return Err("is not a glob".into());
        }
        if pattern == "~" || pattern.starts_with("~/") {
            return Err("starts with `~`, which is not expanded: write the folder in full".into());
        }
        let glob = Glob { written: written.into(), exact: OnceLock::new(), loose: OnceLock::new() };
        // A hook reads every glob as it starts, so only one that could be malformed is parsed now.
        if is_simple(pattern) {
            return Ok(glob);
        }
        let text = in_full(pattern);
        expression(&text)?;
        let mut classes = text.split('[').skip(1).filter_map(|rest| rest.split_once(']'));
        if classes.any(|(class, _)| !class.is_ascii()) {
            return Err("has a letter beyond ASCII in `[...]`: list such letters in `{...}`".into());
        }
        // Only groups and classes can make an expression that does not parse.
        if glob.exact().glob.contains(['{', '[']) {
            glob.exact().regex()?;
        }
        Ok(glob)
    }

    fn exact(&self) -> &Matcher {
        self.exact.get_or_init(|| {
            let text = in_full(self.pattern());
            Matcher::new(if self.takes_back() { with_groups_as_names(&text) } else { text }).into()
        })
    }

    /// Whether it starts with `!`, and so takes names back out of its list.
    pub(super) fn takes_back(&self) -> bool {
        self.written.starts_with('!')
    }

    /// What is written, without a `!`.
    pub(super) fn pattern(&self) -> &str {
        self.written.strip_prefix('!').unwrap_or(&self.written)
    }

    pub(super) fn is_everything(&self) -> bool {
        matches!(self.pattern(), "*" | "**" | "**/*" | "/**")
    }

    /// Why, as a person wrote it, it would quietly except nothing.
    pub(super) fn slip(&self) -> Option<&'static str> {
        let written = self.pattern();
        let escapes_oddly = written.contains('\\')
            && written.replace("\\\\", "").split('\\').skip(1).any(|escaped| {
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
        } else if written.contains(',') && written.replace("\\,", "").contains(", ") {
            Some("holds `, `: list each glob apart, and put no space inside `{...}`")
        } else if wild_segments.any(|segment| matches!(segment, "" | "." | "..")) {
            Some("has `.`, `..` or `//` after a wildcard, which no real path does")
        } else {
            None
        }
    }

    /// Whether it matches at any depth, as `**/.env*` and `*.pem` do, or from one folder.
    pub(super) fn floats(&self) -> bool {
        floats(self.pattern())
    }

    /// Whether it matches `path` or a folder above it. If it floats, the folders in the first
    /// `floor` bytes do not count.
    pub(super) fn matches_below(&self, floor: usize, path: &str) -> bool {
        self.is_deep_enough(floor, self.exact().longest_match(path))
    }

    /// The same for a folded path, where brackets and braces may also be part of a name.
    pub(super) fn matches_folded_below(&self, floor: usize, path: &str) -> bool {
        let loose = self.loose.get_or_init(|| {
            let loose = with_groups_as_names(&folded(&self.exact().glob));
            (loose != self.exact().glob).then(|| Matcher::new(loose).into())
        });
        self.is_deep_enough(floor, loose.as_deref().unwrap_or(self.exact()).longest_match(path))
    }

    /// An expression that could not be built matches everything, so that it excepts too much.
    fn is_deep_enough(&self, floor: usize, found: Result<Option<usize>, Unbuilt>) -> bool {
        match found {
            Ok(end) => end.is_some_and(|end| end > if self.floats() { floor } else { 0 }),
            Err(Unbuilt) => true,
        }
    }

    /// Whether, as a `!` glob, it takes `path` back. It takes what a folder holds only if it says so.
    pub(super) fn names(&self, floor: usize, path: &str) -> bool {
        let Ok(end) = self.exact().longest_match(path) else { return false };
        self.is_deep_enough(floor, Ok(end)) && (self.names_contents() || end == Some(path.len()))
    }

    fn names_contents(&self) -> bool {
        self.written.ends_with('/') || self.written.ends_with("/**")
    }

    /// Its leading segments that hold no wildcard, and the rest.
    pub(super) fn split(&self) -> (&str, &str) {
        let written = self.pattern();
        let Some(wild) = written.find(['*', '?', '[', '{', '\\']) else { return (written, "") };
        let before = written.get(..wild).unwrap_or_default();
        written.split_at(before.rfind('/').map_or(0, |slash| slash + 1))
    }

    /// The same glob, with the real path `folder` for its leading segments.
    pub(super) fn placed_in(&self, folder: &str) -> Result<Glob, String> {
        let rest = match self.split().1 {
            "" if self.takes_back() && self.names_contents() => "**",
            // `C:/` alone would read as a folder's name, at any depth.
            "" if is_on_drive(folder) && folder.ends_with('/') => "**",
            rest => rest,
        };
        let mut written = escaped(folder);
        if !rest.is_empty() {
            written = [written.trim_end_matches('/'), rest].join("/");
        }
        if self.takes_back() {
            written.insert(0, '!');
        }
        Glob::read(&written)
    }
}

/// A glob's expression is too large to run.
struct Unbuilt;

impl Matcher {
    fn new(glob: String) -> Matcher {
        Matcher { glob, needed: OnceLock::new(), regex: OnceLock::new() }
    }

    /// An expression that ends with any name of a path, so that one pass tries each folder.
    fn regex(&self) -> Result<&Regex, &String> {
        let build = || {
            let whole = by_character(&expression(&self.glob)?);
            Regex::from_glob(&format!("{}(?:/|$)", whole.strip_suffix('$').unwrap_or(&whole)))
                .map(Box::new)
        };
        self.regex.get_or_init(build).as_deref()
    }

    /// The length of the longest start of `path` that it matches, by whole names.
    fn longest_match(&self, path: &str) -> Result<Option<usize>, Unbuilt> {
        // Most paths lack some of its plain text, and then no expression need be compiled.
        if !self
            .needed
            .get_or_init(|| plain_parts(&self.glob))
            .iter()
            .all(|it| path.contains(&**it))
        {
            return Ok(None);
        }
        let end = self.regex().ok().and_then(|regex| regex.longest_match(path)).ok_or(Unbuilt)?;
        Ok(end.map(|end| if end == path.len() { end } else { end.saturating_sub(1) }))
    }
}

/// Whether it has no class or escape, and closes each `{` before the next. Such a glob is valid.
fn is_simple(glob: &str) -> bool {
    let mut marks = glob.bytes().filter(|byte| matches!(byte, b'{' | b'}' | b'[' | b'\\'));
    loop {
        match (marks.next(), marks.next()) {
            (None, _) => return true,
            (Some(b'{'), Some(b'}')) => {}
            _ => return false,
        }
    }
}

/// The pieces of a valid glob that stand for themselves, outside its groups, with the last first.
fn plain_parts(glob: &str) -> Vec<Text> {
    let (mut parts, mut part, mut depth) = (Vec::new(), Text::default(), 0_usize);
    let mut letters = glob.chars();
    // A class has rules of its own for where it ends, so nothing after one is used.
    while let Some(letter) = letters.next().filter(|letter| *letter != '[') {
        match letter {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            '\\' => _ = letters.next(),
            '*' | '?' | '/' => {}
            _ if depth > 0 => {}
            _ => {
                part.push(letter);
                continue;
            }
        }
        parts.push(std::mem::take(&mut part));
    }
    parts.into_iter().chain([part]).rev().filter(|part| !part.is_empty()).collect()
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
    if !glob.contains(['[', '{']) {
        return glob.into();
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to `most` of these pieces.
    fn texts(pieces: &[&str], most: usize) -> Vec<String> {
        let longer = |all: &Vec<String>| {
            let joined = |text: &String| pieces.iter().map(|it| format!("{text}{it}")).collect();
            Some(all.iter().flat_map::<Vec<_>, _>(joined).collect())
        };
        std::iter::successors(Some(vec![String::new()]), longer).take(most + 1).flatten().collect()
    }

    #[test]
    fn the_short_cuts_agree_with_the_expression() {
        let paths = texts(&["a", "é", "/", ",", "{", "]"], 3);
        let pieces = ["a", "é", "/", "*", "?", "{", "}", ",", "[", "]", "\\", "{a,é}"];
        let mut matches = 0;
        for glob in texts(&pieces, 3) {
            let matcher = Matcher::new(glob.clone());
            if is_simple(&glob) {
                assert!(matcher.regex().is_ok(), "{glob}");
                assert!(Matcher::new(with_groups_as_names(&glob)).regex().is_ok(), "{glob}");
            }
            let Ok(regex) = matcher.regex() else { continue };
            for path in paths.iter().filter(|path| regex.is_match(path) == Some(true)) {
                matches += 1;
                assert!(plain_parts(&glob).iter().all(|it| path.contains(&**it)), "{glob} {path}");
            }
        }
        assert!(matches > 1000, "{matches}");
    }
}
