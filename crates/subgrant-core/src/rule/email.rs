//! `email_domain`: rules on whom a message goes to.
//!
//! Mail libraries repair a malformed header, each in its own way. So this reads RFC 5322's address
//! list strictly, and refuses what it would have to guess at.

use super::host::{NamePattern, ascii_name};
use super::test::{Kind, Test, Unmet, all_covered, text_of};
use super::{Condition, Key, RuleError, patterns, texts};
use crate::json::Value;
use crate::reason::quoted;
use crate::{Format, Text};

const MALFORMED: &str = "it is not a well-formed list of addresses";

/// The domains that addresses may be at.
#[derive(Debug)]
pub struct EmailDomains {
    written: Vec<Text>,
    patterns: Vec<NamePattern>,
}

impl EmailDomains {
    pub(super) fn read(value: &Value) -> Result<EmailDomains, RuleError> {
        let patterns = patterns(Key::EmailDomain, value, read_pattern)?;
        Ok(EmailDomains { written: texts(value), patterns })
    }

    /// Its patterns, as they were written.
    pub fn written(&self) -> &[Text] {
        &self.written
    }
}

impl Kind for EmailDomains {
    fn condition(&self) -> Condition<'_> {
        Condition::EmailDomain(self)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        check(&self.patterns, text_of(value)?).map_err(Unmet::Because)
    }

    fn demand(&self, bound: &str) -> String {
        format!("may hold only addresses at {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        let Condition::EmailDomain(theirs) = other.condition() else { return false };
        all_covered(&self.patterns, &theirs.patterns, NamePattern::covers)
    }

    fn excludes(&self, _: &Test) -> bool {
        self.patterns.is_empty()
    }
}

fn read_pattern(text: &str) -> Result<NamePattern, String> {
    if text.contains('@') {
        return Err("holds an `@`: give only the domain".into());
    }
    NamePattern::read(text).ok_or_else(|| "is not a domain, `*.domain` or `*`".into())
}

fn check(patterns: &[NamePattern], header: &str) -> Result<(), String> {
    each_domain(header, |domain| {
        if patterns.iter().any(|pattern| pattern.matches(domain)) {
            Ok(())
        } else {
            Err(format!("it holds one at {}", quoted(domain)))
        }
    })
}

/// The domains that `header` sends to, if it is a list of addresses that can pass.
pub fn mail_domains(header: &str) -> Option<Vec<String>> {
    let mut domains = Vec::new();
    let found = each_domain(header, |domain| {
        domains.push(domain.to_ascii_lowercase());
        Ok(())
    });
    found.ok().map(|()| domains)
}

fn each_domain(
    header: &str,
    mut visit: impl FnMut(&str) -> Result<(), String>,
) -> Result<(), String> {
    let is_break = |letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}');
    if header.contains(|letter| letter != '\t' && is_break(letter)) {
        return Err("it holds a line break or a control character".into());
    }
    let mut count = 0;
    let mut found = |address: &str| {
        count += 1;
        visit(&domain_of(address).and_then(ascii_name).ok_or(MALFORMED)?)
    };
    let (mut rest, mut entry, mut in_group) = (header, Entry::Empty, false);
    loop {
        rest = rest.trim_start_matches([' ', '\t']);
        let (token, after) = rest.split_at(token_length(rest).ok_or(MALFORMED)?);
        entry = match (token.bytes().next(), entry) {
            (None | Some(b',' | b';'), Entry::Name) => {
                return Err("it holds a name with no address".into());
            }
            (None, _) => break,
            (Some(b','), _) => Entry::Empty,
            (Some(b';'), _) => {
                in_group = false;
                Entry::Empty
            }
            (Some(b':'), Entry::Name) if !in_group => {
                in_group = true;
                Entry::Empty
            }
            (Some(b'('), entry) if !hides_address(token) => entry,
            (Some(b'<'), Entry::Empty | Entry::Name | Entry::Bare) => {
                found(token.get(1..token.len() - 1).unwrap_or_default().trim_matches(' '))?;
                Entry::Closed
            }
            (Some(b':' | b'(' | b'<'), _) | (_, Entry::Bare | Entry::Closed) => {
                return Err(MALFORMED.into());
            }
            (_, entry) if has_bare_at(token) => {
                // In `a@b <c@d>` the first is only a name, but some libraries send to it.
                found(token)?;
                if entry == Entry::Empty { Entry::Bare } else { return Err(MALFORMED.into()) }
            }
            _ if hides_address(token) => return Err(MALFORMED.into()),
            _ => Entry::Name,
        };
        rest = after;
    }
    if count == 0 { Err("it holds no address".into()) } else { Ok(()) }
}

/// What has been read since the last comma.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Empty,
    /// Words that an address in brackets, or a group's colon, must follow.
    Name,
    /// An address without brackets.
    Bare,
    /// An address in brackets.
    Closed,
}

/// The length of the separator, `<address>`, `(comment)` or word that `text` starts with.
fn token_length(text: &str) -> Option<usize> {
    let (mut quoted, mut escaped, mut comments) = (false, false, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if quoted || comments > 0 => escaped = true,
            b'(' if at == 0 || comments > 0 => comments += 1,
            b')' if comments == 1 => return Some(at + 1),
            b')' if comments > 0 => comments -= 1,
            _ if comments > 0 => {}
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b',' | b';' | b':' if at == 0 => return Some(1),
            b'<' if at == 0 => return text.find('>').map(|end| end + 1),
            b',' | b';' | b':' | b'<' | b'(' | b' ' | b'\t' => return Some(at),
            b'>' | b')' | b'\\' => return None,
            _ => {}
        }
    }
    (!quoted && comments == 0).then_some(text.len())
}

fn has_bare_at(word: &str) -> bool {
    word.contains('@')
        && !(word.starts_with('"') && word.ends_with('"') && word.matches('"').count() == 2)
}

/// Whether a tool that splits on commas, or looks for brackets, would find an address in a name.
fn hides_address(name: &str) -> bool {
    name.contains('@') && name.contains([',', ';', '<', '>'])
}

fn domain_of(address: &str) -> Option<&str> {
    let (local, domain) = address.split_once('@')?;
    // Some servers relay `a%b@c` and `b!a@c` to b, and some libraries decode `=?...?=` anywhere.
    let is_letter =
        |letter: char| letter.is_alphanumeric() || ".#$&'*+-/=?^_`{|}~".contains(letter);
    let is_plain = match local.strip_prefix('"').and_then(|local| local.strip_suffix('"')) {
        Some(inside) => inside.chars().all(|letter| letter == ' ' || is_letter(letter)),
        None => local.chars().all(is_letter),
    };
    (is_plain && !local.is_empty() && !local.contains("=?")).then_some(domain)
}
