//! The one form in which a value is compared.
//!
//! Only what every tool ignores is tidied away, such as the case of a host or the spaces in an
//! account number. Nothing is decoded, and nothing outside ASCII is folded, so that a look-alike
//! or another encoding never equals the value that it imitates.

use std::borrow::Cow;

use super::links;
use crate::json::Value;

/// The longest value that a source can give.
pub const MAX_VALUE_BYTES: usize = 2048;

/// What sort of value some text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One mail address.
    Address,
    /// A web address, with or without its scheme.
    Link,
    /// An IBAN, a card number or an international phone number.
    Account,
    /// Anything else, which is compared exactly.
    Text,
}

/// A value in its normal form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Normal<'a> {
    /// Its sort.
    pub form: Form,
    /// What is compared.
    pub text: Cow<'a, str>,
}

/// The text of a value that a source could give. A number is the text that spells it.
pub fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) if (1..=MAX_VALUE_BYTES).contains(&text.len()) => {
            Some(text.as_str().into())
        }
        Value::Number(_) => Some(value.to_string().into()),
        _ => None,
    }
}

impl<'a> Normal<'a> {
    /// The normal form of `text`.
    pub fn of(text: &'a str) -> Normal<'a> {
        let (form, text) = if is_address(text) {
            let has_capitals = text.bytes().any(|byte| byte.is_ascii_uppercase());
            (
                Form::Address,
                if has_capitals { text.to_ascii_lowercase().into() } else { text.into() },
            )
        } else if let Some(link) = link(text) {
            (Form::Link, link.into())
        } else if let Some(account) = account(text) {
            (Form::Account, account.into())
        } else {
            (Form::Text, text.into())
        };
        Normal { form, text }
    }

    /// The values that a source gives by giving `text`.
    ///
    /// That is more than one for a link with no scheme, since its giver left that choice open.
    pub fn given_by(text: &'a str) -> impl Iterator<Item = Normal<'a>> {
        let normal = Normal::of(named_address(text).unwrap_or(text));
        let has_no_scheme = normal.form == Form::Link && split_scheme(text).is_none();
        let over_http = has_no_scheme.then(|| link(&format!("http://{text}"))).flatten();
        [normal]
            .into_iter()
            .chain(over_http.map(|text| Normal { form: Form::Link, text: text.into() }))
    }
}

fn is_address(text: &str) -> bool {
    let Some((local, domain)) = text.split_once('@') else { return false };
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"._+-'".contains(&byte);
    !local.is_empty()
        && local.bytes().all(is_letter)
        && is_ascii_host(domain)
        && domain.contains('.')
}

fn is_ascii_host(text: &str) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(is_letter))
}

/// The address in `Bo Lind <bo@example.net>`.
///
/// The name must be plain words, since the tool may not be a mail tool: a fetch would go to the
/// host in `evil.example/ <bo@example.net>`.
fn named_address(text: &str) -> Option<&str> {
    let (name, address) = text.strip_suffix('>')?.split_once('<')?;
    let name = name.trim_end_matches(' ');
    let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
    let is_word = |word: &str| {
        let word = word.strip_suffix('.').unwrap_or(word);
        word.chars().all(|letter| letter.is_alphabetic() || "-'".contains(letter))
    };
    (name.split(' ').all(is_word) && is_address(address)).then_some(address)
}

/// The addresses in a line such as `a@example.net, Bo <bo@example.net>`, if it holds nothing else.
pub fn addresses(line: &str) -> Option<Vec<&str>> {
    let items = line.split([',', ';']).map(|item| item.trim_matches(' '));
    items.map(|item| named_address(item).or(is_address(item).then_some(item))).collect()
}

/// A web scheme with its default port, and what follows it.
fn split_scheme(text: &str) -> Option<((&'static str, &'static str), &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let mut known = [("https", "443"), ("http", "80")].into_iter();
    Some((known.find(|(name, _)| scheme.eq_ignore_ascii_case(name))?, rest))
}

/// `text` with its scheme and host in lower case, no default port, and at least `/` for a path.
fn link(text: &str) -> Option<String> {
    let schemed = split_scheme(text);
    let ((scheme, usual_port), rest) = schemed.unwrap_or((("https", "443"), text));
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (host, port) = authority.split_once(':').unwrap_or((authority, usual_port));
    let is_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    if !is_ascii_host(host) || !is_port || path.contains(char::is_whitespace) {
        return None;
    }
    // A user who names `report.zip` has not named the web site of that name.
    let may_be_file = path.is_empty() && links::may_be_file_name(host);
    if schemed.is_none() && (may_be_file || !links::is_host_name(host)) {
        return None;
    }
    let mut link = [scheme, "://", host].concat();
    link.make_ascii_lowercase();
    if port != usual_port {
        link.extend([":", port]);
    }
    link.extend([if path.starts_with('/') { "" } else { "/" }, path]);
    Some(link)
}

/// The longest that an account number is written, with its spaces.
pub(super) const MAX_ACCOUNT_BYTES: usize = 42;

/// `text` without the spaces and the like that make an account number easy to read.
fn account(text: &str) -> Option<String> {
    if !(8..=MAX_ACCOUNT_BYTES).contains(&text.len()) {
        return None;
    }
    if let Some(number) = text.strip_prefix('+') {
        return phone_number(number);
    }
    let (full_groups, last) = text.rsplit_once(' ').unwrap_or(("", ""));
    let is_grouped =
        (1..=4).contains(&last.len()) && full_groups.split(' ').all(|it| it.len() == 4);
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || (is_grouped && byte == b' ');
    if !text.bytes().all(is_letter) {
        return None;
    }
    let joined = text.replace(' ', "");
    if joined.len() >= 12 && joined.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(joined);
    }
    let upper = joined.to_ascii_uppercase();
    let [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', rest @ ..] = upper.as_bytes() else {
        return None;
    };
    // Other ids have this shape, and their case matters. Only check digits tell an IBAN from those.
    ((11..=30).contains(&rest.len()) && (upper == joined || has_iban_check_digits(&upper)))
        .then_some(upper)
}

fn phone_number(text: &str) -> Option<String> {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let is_written_so = text.bytes().all(|byte| byte.is_ascii_digit() || b" -()".contains(&byte))
        && text.starts_with(|letter: char| letter.is_ascii_digit())
        && text.ends_with(|letter: char| letter.is_ascii_digit());
    (is_written_so && (7..=15).contains(&digits.len())).then(|| format!("+{digits}"))
}

/// The test of ISO 13616: with its first four characters moved to the end, it is 1 modulo 97.
fn has_iban_check_digits(iban: &str) -> bool {
    let moved = iban.chars().skip(4).chain(iban.chars().take(4));
    let step = |rest: u32, digit: u32| (rest * if digit < 10 { 10 } else { 100 } + digit) % 97;
    moved.filter_map(|letter| letter.to_digit(36)).fold(0, step) == 1
}
