//! `except` beside `host`: the hosts that never pass. It errs towards matching.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use super::{HostPattern, Hosts, NamePattern, Target, host_of, parse};
use crate::json::{Object, Value};
use crate::reason::quoted;
use crate::rule::path::BASE_KEY;
use crate::rule::test::{Kind, Test, Unmet, all_covered, text_of};
use crate::rule::{Condition, Key, RuleError, patterns, texts};
use crate::{Format, Text};

/// Letters that IDNA 2008 keeps, and what a client that follows IDNA 2003 puts in their place.
const DEVIATIONS: [(char, &str); 5] =
    [('ß', "ss"), ('ẞ', "ss"), ('ς', "σ"), ('\u{200c}', ""), ('\u{200d}', "")];

const THIS_MACHINE: [Host<&str>; 5] = [
    Host::Domain("localhost"),
    Host::Ipv4(Ipv4Addr::LOCALHOST),
    Host::Ipv6(Ipv6Addr::LOCALHOST),
    Host::Ipv4(Ipv4Addr::UNSPECIFIED),
    Host::Ipv6(Ipv6Addr::UNSPECIFIED),
];

/// The hosts that a URL may not be on.
#[derive(Debug)]
pub struct ExceptedHosts {
    written: Vec<Text>,
    patterns: Vec<HostPattern>,
}

impl ExceptedHosts {
    /// Whether the `except` among these members lists hosts.
    ///
    /// The first release read it as a path's globs, under which no URL passes. A rule that it
    /// pinned keeps that reading, and so does a list with an item that is no host.
    pub(in crate::rule) fn is_in(members: &Object) -> bool {
        let has = |key: Key| members.get(key.as_str()).is_some();
        let Some(list) = members.get(Key::Except.as_str()) else { return false };
        has(Key::Host)
            && !(has(Key::Under) || has(Key::Shell) || members.get(BASE_KEY).is_some())
            && ExceptedHosts::read(list).is_ok()
    }

    pub(in crate::rule) fn read(value: &Value) -> Result<ExceptedHosts, RuleError> {
        let patterns = patterns(Key::Except, value, HostPattern::read)?;
        Ok(ExceptedHosts { written: texts(value), patterns })
    }

    /// Its patterns, as they were written.
    pub fn written(&self) -> &[Text] {
        &self.written
    }

    fn check_url(&self, url: &Url) -> Result<(), String> {
        let (host, port) = (host_of(url)?, url.port_or_known_default());
        let names = other_names(&host);
        let is_on_port = |pattern: &HostPattern| pattern.port.is_none_or(|it| port == Some(it));
        let matches = |pattern: &HostPattern| {
            is_on_port(pattern) && names.iter().chain([&host]).any(|host| bars(pattern, host))
        };
        match self.patterns.iter().zip(&self.written).find(|(pattern, _)| matches(pattern)) {
            None => Ok(()),
            Some((_, written)) => Err(format!(
                "its host is {}, which {} excepts",
                quoted(&host.to_string()),
                quoted(written)
            )),
        }
    }

    /// Whether it excepts no URL that `hosts` admits. Never wrongly true.
    pub(super) fn spares(&self, hosts: &Hosts) -> bool {
        hosts.patterns.iter().all(|own| match &own.hosts {
            Target::Named(names @ (NamePattern::Exactly(name) | NamePattern::Below(name))) => {
                let host = Host::Domain(name.as_str());
                let is_inside = |pattern: &HostPattern| {
                    matches!(&pattern.hosts, Target::Named(theirs) if names.covers(theirs))
                };
                !name.contains("xn--")
                    && other_names(&host).is_empty()
                    && !self.patterns.iter().any(|it| bars(it, &host) || is_inside(it))
            }
            Target::Named(NamePattern::Any) | Target::Block(_) => self.patterns.is_empty(),
        })
    }
}

impl Kind for ExceptedHosts {
    fn condition(&self) -> Condition<'_> {
        Condition::ExceptedHosts(self)
    }

    fn check(&self, _: Format, value: &Value) -> Result<(), Unmet> {
        let text = text_of(value)?;
        let check = |text: &str| self.check_url(&parse(text)?);
        check(text).map_err(Unmet::Because)?;
        if !text.contains(DEVIATIONS.map(|(letter, _)| letter)) {
            return Ok(());
        }
        let mut older = text.to_owned();
        for (letter, replacement) in DEVIATIONS {
            older = older.replace(letter, replacement);
        }
        check(&older).map_err(Unmet::Because)
    }

    fn demand(&self, _: &str) -> String {
        "must not be on an excepted host".into()
    }

    fn implies(&self, other: &Test) -> bool {
        let Condition::ExceptedHosts(theirs) = other.condition() else { return false };
        all_covered(&theirs.patterns, &self.patterns, HostPattern::covers)
    }

    fn excludes(&self, other: &Test) -> bool {
        let Condition::Host(admitted) = other.condition() else { return false };
        all_covered(&admitted.patterns, &self.patterns, HostPattern::covers)
    }
}

/// As [`HostPattern::matches`] on any port, but `*.name` is `name` too.
fn bars(pattern: &HostPattern, host: &Host<&str>) -> bool {
    match (&pattern.hosts, host) {
        (Target::Named(NamePattern::Below(top)), Host::Domain(name)) if top == name => true,
        _ => pattern.matches(host, pattern.port),
    }
}

/// The other hosts that lead where `host` does, as far as that is known without DNS.
fn other_names(host: &Host<&str>) -> Vec<Host<&'static str>> {
    let address = match host {
        Host::Domain(name) if name.rsplit('.').next() == Some("localhost") => {
            return THIS_MACHINE.into();
        }
        Host::Domain(_) => return Vec::new(),
        Host::Ipv4(address) => IpAddr::V4(*address),
        Host::Ipv6(address) => carried(*address).map_or(IpAddr::V6(*address), IpAddr::V4),
    };
    let mut names = Vec::new();
    if let IpAddr::V4(address) = address {
        names.push(Host::Ipv4(address));
    }
    if address.is_loopback() || address.is_unspecified() {
        names.extend(THIS_MACHINE);
    }
    names
}

/// The IPv4 address inside an IPv6 one: mapped, compatible, translated, NAT64 or 6to4.
fn carried(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let (high, low) = match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => return None,
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0 | 1, _, _, _, high, low]
        | [0x2002, high, low, ..] => (high, low),
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
}
