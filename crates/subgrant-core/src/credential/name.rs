//! What the name of an argument, a flag, a header or a variable says of its value.

/// How surely a name marks a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sign {
    /// It is one, whatever it looks like.
    Sure,
    /// It is one unless it is an ordinary word or number: a `token` may be "USDC".
    Likely,
    /// It is one if it is four digits or more: a `pin` may be a connector's.
    Digits,
}

/// Longer text is no name.
const MOST_BYTES: usize = 64;

/// A name may run these on to another word, as `PGPASSWORD` does.
const ENDINGS: &[&str] = &["password", "passwords", "passwd", "passphrase", "apikey", "secretkey"];
#[rustfmt::skip]
const SURE: &[&str] = &[
    "accesstoken", "authorization", "authtoken", "cookie", "credential", "credentials", "cvc", "cvv",
    "otp", "passcode", "privatekey", "secret", "totp",
];
const LIKELY: &[&str] = &["auth", "bearer", "jwt", "pass", "pwd"];
/// These say that a `key` or a `token` grants access.
#[rustfmt::skip]
const GRANTING: &[&str] = &[
    "access", "api", "auth", "bearer", "bot", "encryption", "license", "master", "oauth", "private",
    "refresh", "secret", "signing", "subscription",
];
/// These say that a `token` is a place in a list, a coin or a piece of text.
#[rustfmt::skip]
const NOT_GRANTING: &[&str] = &[
    "base", "bos", "buy", "cancellation", "change", "client", "continuation", "continue", "cursor",
    "delta", "dest", "destination", "end", "eos", "from", "idempotency", "input", "max", "next",
    "output", "pad", "page", "pagination", "paging", "prev", "previous", "progress", "quote",
    "request", "resume", "sell", "skip", "source", "start", "starting", "stop", "sync", "target", "to",
];
/// These may follow without changing what is meant, as in `password_confirmation`.
const TRAILING: &[&str] = &["confirm", "confirmation", "string", "value"];
/// These name whom or what a call reaches.
#[rustfmt::skip]
const TARGETS: &[&str] = &[
    "account", "address", "bcc", "branch", "bucket", "cc", "channel", "destination", "file", "host",
    "id", "name", "owner", "path", "payee", "recipient", "recipients", "repo", "repository",
    "target", "to", "user", "username",
];

/// What `name` says of its value, if it says that it is a credential.
#[inline]
pub(crate) fn sign_of(name: &str) -> Option<Sign> {
    if !(3..=MOST_BYTES).contains(&name.len()) {
        return None;
    }
    let (mut before, mut last) = last_word(name);
    if is_among(last, TRAILING) {
        (before, last) = last_word(before);
    }
    let qualifier = || last_word(before).1;
    if last.eq_ignore_ascii_case("key") {
        is_among(qualifier(), GRANTING).then_some(Sign::Sure)
    } else if last.eq_ignore_ascii_case("token") {
        match qualifier() {
            word if is_among(word, NOT_GRANTING) => None,
            word if is_among(word, GRANTING) => Some(Sign::Sure),
            _ => Some(Sign::Likely),
        }
    } else if is_among(last, SURE) || ENDINGS.iter().any(|ending| ends_with(last, ending)) {
        Some(Sign::Sure)
    } else if is_among(last, LIKELY) {
        Some(Sign::Likely)
    } else {
        last.eq_ignore_ascii_case("pin").then_some(Sign::Digits)
    }
}

/// Whether `name` is that of a recipient or the like, which an approver must be able to read.
pub(crate) fn is_target(name: &str) -> bool {
    is_among(last_word(name).1, TARGETS)
}

/// The last word of a `snake_case`, `kebab-case` or `camelCase` name, and what comes before it.
#[inline]
fn last_word(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let lower = name.trim_end_matches(|c: char| c.is_ascii_lowercase());
    let before = if lower.len() < name.len() {
        lower.strip_suffix(|c: char| c.is_ascii_uppercase()).unwrap_or(lower)
    } else {
        name.trim_end_matches(|c: char| c.is_ascii_uppercase())
    };
    name.split_at(before.len())
}

#[inline]
pub(super) fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

#[inline]
fn ends_with(word: &str, ending: &str) -> bool {
    let tail = word.len().checked_sub(ending.len()).and_then(|at| word.get(at..));
    tail.is_some_and(|tail| tail.eq_ignore_ascii_case(ending))
}
