//! What looks like a credential: by the name that it is given under, or by its own shape.
//!
//! A model chooses the text that is masked, and an approver reads what is left. So a mask covers
//! one word that can do nothing by itself: never an address, a host, a path or a shell's syntax.

mod name;
mod text;
mod word;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use name::{Sign, is_target, sign_of};
pub(crate) use text::{Variables, find};
pub(crate) use word::is_whole_credential;

/// Stands where a credential, or a `secret` argument, was.
pub const MASK: &str = "…[masked]";

/// Whether an argument or field of this name may hold a credential, as `api_key` and `token` may.
/// `max_tokens`, `page_token` and `key` do not.
pub fn is_credential_name(name: &str) -> bool {
    sign_of(name).is_some()
}

/// `text` with [`MASK`] in place of each credential in it.
pub fn mask_text(text: &str) -> Cow<'_, str> {
    let found = find(text, &Variables::in_text(text));
    if found.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(masked(text, &found)) }
}

/// `text` with [`MASK`] over each of `spans`, which are in order and apart.
pub(crate) fn masked(text: &str, spans: &[Range<usize>]) -> String {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for span in spans {
        out.extend([text.get(done..span.start).unwrap_or_default(), MASK]);
        done = span.end;
    }
    out + text.get(done..).unwrap_or_default()
}
