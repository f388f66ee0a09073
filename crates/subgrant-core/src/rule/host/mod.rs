//! `host`: rules on where a URL leads.
//!
//! HTTP clients do not all parse a URL alike, so one that they could read differently is refused.

mod except;

use std::borrow::Cow;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};
use url::{Host, Url};

pub use self::except::ExceptedHosts;
use super::test::{Kind, Test, Unmet, all_covered, text_of};
use super::{Condition, Key, RuleError, patterns, texts};
use crate::json::Value;
use crate::reason::quoted;
use crate::{Format, Text};

const MAX_URL_BYTES: usize = 64 << 10;
const MAX_AUTHORITY_BYTES: usize = 2048;
const MAX_LABEL_LETTERS: usize = 63;

/// The hosts that a URL may be on.
#[derive(Debug)]
pub struct Hosts {
    written: Vec<Text>,
    patterns: Vec<HostPattern>,
}

impl Hosts {
    pub(super) fn read(value: &Value) -> Result<Hosts, RuleError> {
        let patterns = patterns(Key::Host, value, HostPattern::read)?;
        Ok(Hosts { written: texts(value), patterns })
    }

    /// Its patterns, as they were written.
    pub fn written(&self) -> &[Text] {
        &self.written
    }
}

impl Kind for Hosts {
    fn condition(&self) -> Condition<'_> {
        Condition::Host(self)
    }

    fn check(&self, format: Format, value: &Value) -> Result<(), Unmet> {
        let text = text_of(value)?;
        if format >= Format::Two && !text.is_ascii() && has_overlong_label(text) {
            return Err(Unmet::Because("its host has a part that is too long for DNS".into()));
        }
        check(&self.patterns, text).map_err(Unmet::Because)
    }

    fn demand(&self, bound: &str) -> String {
        format!("must be an http(s) URL on {bound}")
    }

    fn implies(&self, other: &Test) -> bool {
        if let Condition::ExceptedHosts(theirs) = other.condition() {
            return theirs.spares(self);
        }
        let Condition::Host(theirs) = other.condition() else { return false };
        all_covered(&self.patterns, &theirs.patterns, HostPattern::covers)
    }

    fn excludes(&self, _: &Test) -> bool {
        self.patterns.is_empty()
    }
}

/// A name, `*.name` or `*`.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum NamePattern {
    Any,
    Exactly(String),
    Below(String),
}

/// One item of `host`.
#[derive(Debug)]
pub(super) struct HostPattern {
    hosts: Target,
    port: Option<u16>,
}

#[derive(Debug)]
enum Target {
    Named(NamePattern),
    Block(IpNet),
}

impl NamePattern {
    pub(super) fn read(text: &str) -> Option<NamePattern> {
        Some(match (text, text.strip_prefix("*.")) {
            ("*", _) => NamePattern::Any,
            (_, Some(name)) => NamePattern::Below(ascii_name(name)?.to_ascii_lowercase()),
            (name, None) => NamePattern::Exactly(ascii_name(name)?.to_ascii_lowercase()),
        })
    }

    /// `name` comes from [`ascii_name`].
    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            NamePattern::Any => true,
            NamePattern::Exactly(listed) => name.eq_ignore_ascii_case(listed),
            NamePattern::Below(listed) => {
                let parts = name.split_at_checked(name.len().saturating_sub(listed.len()));
                parts.is_some_and(|(sub, rest)| {
                    sub.ends_with('.') && rest.eq_ignore_ascii_case(listed)
                })
            }
        }
    }

    pub(super) fn covers(&self, other: &NamePattern) -> bool {
        match (self, other) {
            (NamePattern::Any, _) => true,
            (_, NamePattern::Exactly(name)) => self.matches(name),
            (NamePattern::Below(_), NamePattern::Below(name)) => {
                self == other || self.matches(name)
            }
            _ => false,
        }
    }
}

/// A DNS name in ASCII, without its last dot, or None if `text` is not one.
pub(super) fn ascii_name(text: &str) -> Option<Cow<'_, str>> {
    if text.is_ascii() {
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_letter);
        return name.split('.').all(is_label).then_some(name.into());
    }
    if text.len() > MAX_AUTHORITY_BYTES || text.contains('%') {
        return None;
    }
    let Host::Domain(name) = Host::parse(text).ok()? else { return None };
    ascii_name(&name).map(|name| name.into_owned().into())
}

impl HostPattern {
    pub(super) fn read(text: &str) -> Result<HostPattern, String> {
        if let Ok(block) = text.parse::<IpNet>() {
            return Ok(HostPattern { hosts: Target::Block(canonical(block)), port: None });
        }
        if text.contains("://") {
            return Err("is a URL: give only its host".into());
        }
        let unreadable = || "is not a name, `*.name`, `*`, an address or a CIDR block".to_owned();
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| unreadable())?))
            }
            _ => (text, None),
        };
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
        let hosts = match bare.parse::<IpAddr>() {
            Ok(address) => Target::Block(address.to_canonical().into()),
            Err(_) if last_label.bytes().all(|byte| byte.is_ascii_digit()) => {
                return Err(unreadable());
            }
            Err(_) => Target::Named(NamePattern::read(host).ok_or_else(unreadable)?),
        };
        Ok(HostPattern { hosts, port })
    }

    fn matches(&self, host: &Host<&str>, port: Option<u16>) -> bool {
        let is_listed = match (&self.hosts, host) {
            (Target::Named(NamePattern::Any), _) => true,
            (Target::Named(pattern), Host::Domain(name)) => pattern.matches(name),
            (Target::Block(block), Host::Ipv4(address)) => block.contains(&IpAddr::V4(*address)),
            (Target::Block(block), Host::Ipv6(address)) => block.contains(&address.to_canonical()),
            _ => false,
        };
        is_listed && self.port.is_none_or(|listed| port == Some(listed))
    }

    pub(super) fn covers(&self, other: &HostPattern) -> bool {
        let covers_hosts = match (&self.hosts, &other.hosts) {
            (Target::Named(NamePattern::Any), _) => true,
            (Target::Named(ours), Target::Named(theirs)) => ours.covers(theirs),
            (Target::Block(ours), Target::Block(theirs)) => ours.contains(theirs),
            _ => false,
        };
        covers_hosts && (self.port.is_none() || self.port == other.port)
    }
}

/// Turning a label into ASCII takes time by the square of its length.
fn has_overlong_label(url: &str) -> bool {
    let authority = url.split(['/', '?', '#']).nth(2).unwrap_or_default();
    let mut labels = authority.rsplit('@').take(1).flat_map(|host| host.split(['.', ':']));
    labels.any(|label| !label.is_ascii() && label.chars().count() > MAX_LABEL_LETTERS)
}

/// A block of IPv4-mapped addresses, as the IPv4 block that it is.
fn canonical(block: IpNet) -> IpNet {
    let IpNet::V6(wide) = block else { return block };
    let narrow = wide.addr().to_ipv4_mapped().zip(wide.prefix_len().checked_sub(96));
    narrow.and_then(|(address, bits)| Ipv4Net::new(address, bits).ok()).map_or(block, IpNet::V4)
}

fn check(patterns: &[HostPattern], text: &str) -> Result<(), String> {
    let url = parse(text)?;
    let (host, port) = (host_of(&url)?, url.port_or_known_default());
    if patterns.iter().any(|pattern| pattern.matches(&host, port)) {
        return Ok(());
    }
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Err(format!("its host is {}", quoted(&format!("{host}{port}"))))
}

/// The item of `host` that admits just the host of `text`, if that is a URL that can pass.
pub fn url_host(text: &str) -> Option<String> {
    let url = parse(text).ok()?;
    Some(host_of(&url).ok()?.to_string())
}

fn host_of(url: &Url) -> Result<Host<&str>, &'static str> {
    match url.host() {
        Some(Host::Domain(name)) if ascii_name(name).is_some() => {
            Ok(Host::Domain(name.strip_suffix('.').unwrap_or(name)))
        }
        Some(Host::Domain(_)) | None => Err("its host is not a valid name"),
        Some(address) => Ok(address),
    }
}

fn parse(text: &str) -> Result<Url, &'static str> {
    if text.len() > MAX_URL_BYTES {
        return Err("it is longer than 64 KiB");
    }
    let is_http = |scheme: &str| ["http", "https"].iter().any(|s| scheme.eq_ignore_ascii_case(s));
    let Some((_, rest)) = text.split_once("://").filter(|(scheme, _)| is_http(scheme)) else {
        return Err("it does not start with http:// or https://");
    };
    if text
        .contains(|letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}'))
    {
        return Err("it holds a control character");
    }
    if rest.split_once(char::is_whitespace).is_some_and(|(_, after)| after.contains("://")) {
        return Err("it holds more than one URL");
    }
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_user_letter =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~%!$&'()*+=:".contains(&byte);
    if host.is_empty()
        || authority.len() > MAX_AUTHORITY_BYTES
        || !user.bytes().all(is_user_letter)
        || host.contains(|letter: char| letter.is_whitespace() || matches!(letter, '\\' | '%'))
    {
        return Err("HTTP clients would not agree on its host");
    }
    let url = Url::parse(text).map_err(|_| "it is not a valid URL")?;
    // Some resolvers read 010 as eight, and others as ten.
    let is_padded = |part: &str| matches!(part.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let number = host.split(':').next().unwrap_or_default();
    if matches!(url.host(), Some(Host::Ipv4(_)))
        && (!host.is_ascii() || number.split('.').any(is_padded))
    {
        return Err("HTTP clients would not agree on its address");
    }
    Ok(url)
}
