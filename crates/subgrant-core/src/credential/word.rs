//! Whether one word, or one whole value, can be taken for a credential.

use super::name::{Sign, is_among};
use crate::origin::links::is_host_name;

/// Nothing longer is masked, so that a mask cannot hide a document.
pub(super) const MOST_BYTES: usize = 4096;

/// How providers begin their keys.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_",
    "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-", "AIza", "GOCSPX-",
    "hf_", "gsk_", "xai-", "npm_", "pypi-", "shpat_", "dop_v1_", "tvly-", "lin_api_",
];

/// What a word must look like to be masked. The less the place says, the more the word must.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Look {
    Any,
    /// Not an ordinary word or number.
    Odd,
    /// Made by a machine, and so no program's or folder's name.
    Random,
}

impl Look {
    pub(super) fn fits(self, word: &str) -> bool {
        let all = |test: fn(&u8) -> bool| word.as_bytes().iter().all(test);
        match self {
            Look::Any => !word.is_empty() && !is_among(word, &["true", "false", "null", "none"]),
            Look::Odd => {
                let is_ordinary = all(u8::is_ascii_alphabetic) || all(u8::is_ascii_digit);
                // `0x…` is a coin's or an account's address.
                word.len() >= if is_ordinary { 20 } else { 6 } && !word.starts_with("0x")
            }
            Look::Random => word.split(['-', '_', '.', '/', '+']).any(is_random),
        }
    }
}

/// Whether `part` is long, and keeps changing between digits, small letters and capitals.
fn is_random(part: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = part.as_bytes().array_windows().filter(|[a, b]| class(a) != class(b)).count();
    part.len() >= 12 && changes >= 5
}

/// Whether `word` has the form of some provider's key.
#[inline]
pub(super) fn is_known_key(word: &str) -> bool {
    if !(20..=MOST_BYTES).contains(&word.len()) {
        return false;
    }
    if let Some(id) = word.strip_prefix("AKIA").or_else(|| word.strip_prefix("ASIA")) {
        return id.len() == 16 && id.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit());
    }
    // A name such as `sk-learn-pipeline-notes` has only short parts.
    let has_long_part = |rest: &str| rest.split(['-', '_']).any(|part| part.len() >= 16);
    let rest = PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix));
    rest.is_some_and(|rest| has_long_part(rest) || Look::Random.fits(rest))
}

/// Whether `word` says where something goes: a path, a URL, a host, a file's name or an address.
pub(super) fn is_destination(word: &str) -> bool {
    is_path(word)
        || word.contains("://")
        || word.split('@').any(starts_with_host)
        || holds_host(word)
}

/// Whether a reader could pick a host out of `word`, as from `x:www.evil.example!`.
fn holds_host(word: &str) -> bool {
    let names = word.split(|letter: char| !letter.is_alphanumeric() && !".-_".contains(letter));
    let mut names = names.map(|name| name.trim_end_matches(['.', '-', '_']));
    names.any(|name| starts_with_host(name) && is_host_name(name))
}

fn is_path(word: &str) -> bool {
    let is_base64 = !word.contains('.') && word.len() >= 32 && word.contains(['+', '=']);
    word.starts_with("./")
        || word.starts_with("../")
        || word.starts_with("~/")
        || word.starts_with('/') && !is_base64
}

fn starts_with_host(text: &str) -> bool {
    let host = text.split(['/', ':']).next().unwrap_or_default().trim_end_matches('.');
    let Some((_, top)) = host.rsplit_once('.') else { return false };
    (1..=24).contains(&top.len()) && top.chars().all(char::is_alphabetic)
        || top.starts_with("xn--")
        || host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Whether all of `value` is masked, under a name that gives `sign`.
pub(crate) fn is_whole_credential(sign: Sign, value: &str) -> bool {
    if sign == Sign::Digits {
        return (4..=12).contains(&value.len()) && value.bytes().all(|b| b.is_ascii_digit());
    }
    if is_key_file(value) {
        return true;
    }
    // A tool may put the value into a header, a statement or a command, where these would act.
    let has_space = value.contains(' ');
    let is_cookies = value.split("; ").all(|pair| pair.contains('=') && !pair.contains(' '));
    let may_act = value.contains(|c: char| c.is_control() || c == '`')
        || value.contains("$(")
        || has_space && !is_cookies && value.contains([';', '|', '&', '<', '>', '\'', '"']);
    if may_act || value.len() > MOST_BYTES || value.split([' ', ',']).any(is_destination) {
        return false;
    }
    if sign == Sign::Sure { Look::Any.fits(value) } else { !has_space && Look::Odd.fits(value) }
}

fn is_key_file(value: &str) -> bool {
    let is_encoded = |c: char| c.is_ascii_alphanumeric() || "+/=- \r\n".contains(c);
    let value = value.trim();
    value.starts_with("-----BEGIN ") && value.ends_with("KEY-----") && value.chars().all(is_encoded)
}
