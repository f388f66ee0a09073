//! Finding the credentials inside a command line, a URL, a header or prose, in one pass.
//!
//! Quotes are never trusted to end a credential. The text may be a command in which they mean
//! something else, and all that lay between them would be hidden.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::name::{Sign, is_among, sign_of};
use super::word::{Look, MOST_BYTES, is_destination, is_known_key, is_whole_credential};
use crate::Text;
use crate::json::{Object, Value};

const QUOTES: [char; 3] = ['"', '\'', '\\'];
const BLANKS: [char; 2] = [' ', '\t'];
const MOST_JOINED: usize = 16;
/// What stands between `Authorization:` and the credential.
const SCHEMES: &[&str] = &["apikey", "basic", "bearer", "bot", "token"];

/// The variables that a call expands. `TOKEN=src; rm -r $TOKEN` must not hide its `src`.
pub(crate) struct Variables<'a> {
    text: &'a str,
    args: Option<&'a Object>,
    names: OnceCell<BTreeSet<Text>>,
}

impl<'a> Variables<'a> {
    pub(crate) fn in_text(text: &'a str) -> Variables<'a> {
        Variables { text, args: None, names: OnceCell::new() }
    }

    #[inline]
    pub(crate) fn in_args(args: &'a Object) -> Variables<'a> {
        Variables { text: "", args: Some(args), names: OnceCell::new() }
    }

    /// Whether `value`, as that of the variable `name`, could decide what the call does.
    pub(crate) fn may_steer(&self, name: &str, value: &str) -> bool {
        let names = self.names.get_or_init(|| {
            let mut names = BTreeSet::from_iter(expanded(self.text));
            let mut waiting = Vec::from_iter(self.args.into_iter().flat_map(Object::values));
            while let Some(value) = waiting.pop() {
                match value {
                    Value::String(text) => names.extend(expanded(text)),
                    Value::Array(items) => waiting.extend(items),
                    Value::Object(members) => waiting.extend(members.values()),
                    _ => {}
                }
            }
            names.into_iter().map(Text::from).collect()
        });
        names.contains(name) && (value.contains(' ') || !Look::Random.fits(value))
    }
}

fn expanded(text: &str) -> impl Iterator<Item = &str> {
    let after_signs = text.split('$').skip(1).map(|rest| rest.trim_start_matches(['{', '!']));
    after_signs.map(|rest| leading(rest, |c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Where each credential in `text` lies, in order.
#[inline]
pub(crate) fn find(text: &str, variables: &Variables<'_>) -> Vec<Range<usize>> {
    // One short word, as most arguments are, is too short for a key and has no name before it.
    if text.len() < 20 && !text.bytes().any(|byte| matches!(byte, b' ' | b'\t' | b'=' | b':')) {
        return Vec::new();
    }
    let mut scan =
        Scan { text, variables, command: Command::default(), is_in_key_file: false, joined: 0 };
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(word) = scan.next_word(at) {
        let span = scan.credential_at(word.clone());
        scan.command.take_in(scan.part(word.clone()));
        at = span.as_ref().map_or(word.end, |span| span.end.max(word.end));
        found.extend(span);
    }
    found
}

struct Scan<'a> {
    text: &'a str,
    variables: &'a Variables<'a>,
    command: Command<'a>,
    /// Whether a private key's first line has been passed, and its last has not.
    is_in_key_file: bool,
    /// How many words have followed each other with only inert letters between them.
    joined: usize,
}

/// The words since the last `;`, `|`, `&` or line break.
#[derive(Default)]
struct Command<'a> {
    first: &'a str,
    previous: &'a str,
    has_login: bool,
    has_mysql: bool,
    has_curl: bool,
    /// After `--`, what looks like a flag is an operand, and so is the word after it.
    has_only_operands: bool,
}

impl<'a> Command<'a> {
    fn take_in(&mut self, word: &'a str) {
        if self.first.is_empty() || self.first == "sudo" {
            self.first = word;
        }
        self.previous = word;
        self.has_login |= word == "login";
        self.has_mysql |= word.starts_with("mysql") || word.starts_with("mariadb");
        self.has_curl |= word == "curl";
        self.has_only_operands |= word == "--";
    }

    /// Whether the word after the short flag `flag` is a password.
    fn takes_password(&self, flag: &str) -> bool {
        match (self.first, flag) {
            ("sshpass", "-p") => self.previous == "sshpass",
            ("docker" | "podman" | "helm" | "az", "-p") => self.has_login,
            ("redis-cli", "-a") => true,
            _ => false,
        }
    }

    /// What a flag's value must look like. In `env -u --token reboot`, `--token` is no flag.
    fn look_after_flag(&self) -> Look {
        let may_be_value = self.previous.starts_with('-') || self.has_only_operands;
        if may_be_value { Look::Random } else { Look::Any }
    }
}

impl<'a> Scan<'a> {
    fn part(&self, span: Range<usize>) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }

    fn after(&self, at: usize) -> &'a str {
        self.text.get(at..).unwrap_or_default()
    }

    /// The first `length` bytes of `rest`, which runs to the end of the text.
    fn span(&self, rest: &str, length: usize) -> Range<usize> {
        let start = self.text.len() - rest.len();
        start..start + length
    }

    fn next_word(&mut self, from: usize) -> Option<Range<usize>> {
        let mut start = from;
        for byte in self.after(from).bytes().take_while(|byte| !is_in_word(*byte)) {
            if matches!(byte, b';' | b'|' | b'&' | b'\n') {
                self.command = Command::default();
            }
            if byte.is_ascii() && !is_inert(byte.into()) && !b"#*?$".contains(&byte) {
                self.joined = 0;
            }
            start += 1;
        }
        let length = self.after(start).bytes().take_while(|byte| is_in_word(*byte)).count();
        self.joined += 1;
        (length > 0).then_some(start..start + length)
    }

    /// The credential that `span` is, or that it introduces.
    fn credential_at(&mut self, span: Range<usize>) -> Option<Range<usize>> {
        let (word, rest) = (self.part(span.clone()), self.after(span.end));
        let before = self.part(0..span.start);
        // Each word may look ahead to the end of its run, which would take quadratic time.
        if self.joined > MOST_JOINED {
            return None;
        }
        if word.ends_with("-----") || word.starts_with("-----") {
            self.is_in_key_file = word == "KEY-----" && opens_key_file(before);
            return None;
        }
        if self.is_in_key_file
            && let Some(line) = self.key_line(before)
        {
            return Some(line);
        }
        if let Some(authority) = rest.strip_prefix("://") {
            return self.password_before_host(authority);
        }
        if let Some(key) = self.key(before, word) {
            return Some(key);
        }
        if word.starts_with('-') { self.flag_value(word, rest) } else { self.named(span, rest) }
    }

    /// The line of a private key that starts after `before`. A short one could be a command.
    fn key_line(&self, before: &str) -> Option<Range<usize>> {
        let lead = before.bytes().rev().take(4).take_while(|b| matches!(b, b'+' | b'/')).count();
        // In JSON or a quoted string, the `n` of a line break runs on into the line.
        let start = before.len() - lead + usize::from(lead == 0 && before.ends_with('\\'));
        let line = leading(self.after(start), |c| c.is_ascii_alphanumeric() || "+/=".contains(c));
        let is_key = line.len() >= 40 && Look::Random.fits(line) || line.ends_with('=');
        is_key.then_some(start..start + line.len())
    }

    /// A provider's key or a JSON Web Token, unless it is part of an address, a host or a path.
    fn key(&self, before: &str, word: &str) -> Option<Range<usize>> {
        let from_here = self.after(before.len());
        let dotted = || leading(from_here, |c| c == '.' || c.try_into().is_ok_and(is_in_word));
        let key = if word.starts_with("eyJ") || word == "ya29" {
            let token = dotted().trim_end_matches('.');
            let is_token = token.len() >= 30 && token.contains('.') && !is_destination(token);
            is_token.then_some(token)?
        } else {
            is_known_key(word).then_some(word)?
        };
        let rest = self.after(before.len() + key.len());
        let is_user = before.ends_with("://") && rest.starts_with('@');
        let goes_on = rest.starts_with(['@', '/'])
            || rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
        (is_user || !goes_on && !before.ends_with(['/', '@', '.']))
            .then(|| self.span(from_here, key.len()))
    }

    /// The password of `user:password@host`.
    fn password_before_host(&self, authority: &'a str) -> Option<Range<usize>> {
        let user = leading(authority, |c| c != ':' && is_inert(c) && c != '/');
        let rest = authority.get(user.len()..)?.strip_prefix(':')?;
        let (password, _) = inert(rest, "*").split('/').next()?.rsplit_once('@')?;
        // URL parsers differ on which `@` ends it, so a host between two stays in sight.
        let password = match password.split_once('@') {
            Some((first, more)) if more.contains('.') => first,
            _ => password,
        };
        (!password.is_empty()).then(|| self.span(rest, password.len()))
    }

    fn flag_value(&self, flag: &'a str, rest: &'a str) -> Option<Range<usize>> {
        if self.command.has_mysql && flag.starts_with("-p") {
            let attached = self.after(self.text.len() - rest.len() - flag.len() + 2);
            return self.value(attached, Look::Any);
        }
        let spaced = rest.starts_with(BLANKS).then(|| rest.trim_start_matches(BLANKS));
        if self.command.has_curl && matches!(flag, "-u" | "--user") {
            let pair = spaced.or(rest.strip_prefix('='))?.trim_start_matches(QUOTES);
            let user = leading(pair, |c| c != ':' && is_inert(c));
            return self.value(pair.get(user.len()..)?.strip_prefix(':')?, Look::Any);
        }
        if self.command.takes_password(flag) {
            return self.value(spaced?, Look::Any);
        }
        // Switches such as these take no value, so the next word is an operand.
        let is_switch = ["--no-", "--ask-", "--with-"].iter().any(|it| flag.starts_with(it));
        let look = least_look(sign_of(flag).filter(|_| !is_switch)?)?;
        match rest.strip_prefix('=') {
            Some(value) => self.value(value, look),
            None => self.value(spaced?, look.max(self.command.look_after_flag())),
        }
    }

    /// The value of `name=value`, `"name": "value"`, `Name: Bearer value` or "name is value".
    fn named(&self, span: Range<usize>, rest: &'a str) -> Option<Range<usize>> {
        if !rest.starts_with(['=', ':', ' ', '"', '\'', '\\']) {
            return None;
        }
        let (name, before) = (self.part(span.clone()), self.part(0..span.start));
        if before.ends_with(['?', '&']) && is_signature(name) {
            return self.value(rest.strip_prefix('=')?, Look::Random);
        }
        let is_identified =
            is_among(name, &["by"]) && is_among(self.command.previous, &["identified"]);
        let sign = if is_identified { Sign::Sure } else { sign_of(name)? };

        let after_name = rest.trim_start_matches(QUOTES);
        let (value, is_attached) = match after_name.trim_start_matches(BLANKS) {
            // In a shell, `NAME= word` runs the word.
            _ if after_name.starts_with('=') => (after_name.get(1..)?, true),
            joined if joined.starts_with(['=', ':']) => {
                (joined.get(1..)?.trim_start_matches(BLANKS), false)
            }
            _ if after_name.len() < rest.len() => return None,
            prose if prose.starts_with("is ") => (prose.get(3..)?, false),
            // As in SQL's `PASSWORD 'x'`.
            quoted if quoted.starts_with('\'') && sign == Sign::Sure => (quoted, false),
            bare if is_among(name, &["bearer"]) => return self.value(bare, Look::Random),
            _ => return None,
        };
        let Some(mut look) = least_look(sign) else {
            let digits = self.value(value, Look::Any)?;
            return is_whole_credential(sign, self.part(digits.clone())).then_some(digits);
        };
        if !is_attached && !value.starts_with(QUOTES) {
            look = look.max(Look::Odd);
        }
        let scheme = value.trim_start_matches(QUOTES).split_at_checked(scheme_length(value));
        let found = match scheme.filter(|(scheme, _)| !scheme.is_empty()) {
            Some((_, token)) if !is_attached || value.starts_with(QUOTES) => {
                self.value(token, Look::Odd)?
            }
            _ => self.value(value, look)?,
        };
        let word = self.part(found.clone());
        // In code, `password=password` passes a variable on.
        (!word.eq_ignore_ascii_case(name) && !self.variables.may_steer(name, word)).then_some(found)
    }

    /// The word at the start of `rest`, if it can be masked.
    fn value(&self, rest: &'a str, look: Look) -> Option<Range<usize>> {
        let unquoted = rest.trim_start_matches(QUOTES);
        // Outside quotes, these would be a wildcard or start a comment.
        let word = inert(unquoted, if unquoted.len() < rest.len() { "#*?" } else { "" });
        let is_code = unquoted.get(word.len()..)?.starts_with(['(', '[']);
        if is_code || word.starts_with(['-', '=', '@', '$', '*']) || is_destination(word) {
            return None;
        }
        let is_random = Look::Random.fits(word);
        let word = match word.split_once('/') {
            Some((first, _)) if word.contains('.') || !is_random => first,
            _ => word,
        };
        let word = word.split_once("--").filter(|_| !is_random).map_or(word, |(first, _)| first);
        let word = word.trim_end_matches(['.', ':', '?', '@']);
        look.fits(word).then(|| self.span(unquoted, word.len()))
    }
}

fn least_look(sign: Sign) -> Option<Look> {
    match sign {
        Sign::Sure => Some(Look::Any),
        Sign::Likely => Some(Look::Odd),
        Sign::Digits => None,
    }
}

/// The length of the `Bearer ` or the like that `value` starts with, or else 0.
fn scheme_length(value: &str) -> usize {
    let value = value.trim_start_matches(QUOTES);
    let scheme = leading(value, |c| c.is_ascii_alphabetic());
    let has_space = value.get(scheme.len()..).is_some_and(|rest| rest.starts_with(' '));
    if has_space && is_among(scheme, SCHEMES) { scheme.len() + 1 } else { 0 }
}

/// Whether a query's parameter of this name is what makes a signed URL work.
fn is_signature(name: &str) -> bool {
    is_among(name, &["sig", "signature", "x-amz-signature", "x-goog-signature"])
}

fn opens_key_file(before: &str) -> bool {
    let kind = before.strip_suffix("PRIVATE ").unwrap_or_default();
    let kinds = ["", "RSA ", "EC ", "DSA ", "OPENSSH ", "ENCRYPTED "];
    kinds.iter().any(|it| kind.strip_suffix(it).is_some_and(|start| start.ends_with("-BEGIN ")))
}

#[inline]
fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Whether no shell, query or list gives `letter` a meaning in the middle of a word.
fn is_inert(letter: char) -> bool {
    letter.is_alphanumeric() || "-_.+/=%~!@^:".contains(letter)
}

/// The start of `text` that is inert or among `more`, with each `$` that expands nothing.
fn inert<'t>(text: &'t str, more: &str) -> &'t str {
    let word = leading(text, |c| is_inert(c) || c == '$' || more.contains(c));
    let expands = |(at, _): &(usize, &str)| {
        let next = text.get(at + 1..).unwrap_or_default();
        !word.get(..*at).is_some_and(|before| before.ends_with('$'))
            && next.starts_with(|c: char| c.is_ascii_alphabetic() || "_{('\"".contains(c))
    };
    word.match_indices('$').find(expands).map_or(word, |(at, _)| word.split_at(at).0)
}

/// The start of `text` whose letters pass `test`. Nothing, if that is too long for a credential.
fn leading(text: &str, test: impl Fn(char) -> bool) -> &str {
    let looked_at = text.split_at(text.floor_char_boundary(MOST_BYTES)).0;
    match looked_at.find(|letter| !test(letter)) {
        Some(end) => text.split_at(end).0,
        None if looked_at.len() == text.len() => text,
        None => "",
    }
}
