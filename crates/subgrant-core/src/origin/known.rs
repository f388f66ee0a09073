//! The part of a run's state that says where values came from.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::normal::Normal;
use super::{Findings, Fingerprint, Message, USER};
use crate::Text;

/// The most values that a run keeps as vouched. A result that would go past it vouches for none.
const MAX_VOUCHED: usize = 1_000_000;

/// The most values whose first appearance is kept.
const MAX_SIGHTINGS: usize = 100_000;

/// How much of what the user said counts. The oldest message is forgotten first.
const MAX_MESSAGES: usize = 1000;
const MAX_SAID_BYTES: usize = 4 << 20;

/// What the user said in one run, and what its results held.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origins {
    /// None in a redacted ledger, where no fingerprint can be made.
    salt: Option<[u8; 16]>,
    messages: VecDeque<Message>,
    said_bytes: usize,
    vouched: BTreeMap<Text, HashSet<Fingerprint>>,
    sightings: HashMap<Fingerprint, Sighting>,
}

/// The call in whose result a value first appeared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    /// The tool's name.
    pub tool: Text,
    /// The position of the call's `allow`.
    pub seq: u64,
}

impl Origins {
    /// Those of a run with this salt, in which nothing has happened.
    pub fn new(salt: Option<[u8; 16]>) -> Origins {
        Origins { salt, ..Origins::default() }
    }

    /// Whether one of `sources` gave the value that `text` spells.
    #[inline]
    pub fn gave(&self, sources: &[Text], text: &str) -> bool {
        let value = Normal::of(text);
        let mut sets = sources.iter().filter_map(|source| self.vouched.get(source)).peekable();
        if let (Some(salt), Some(_)) = (&self.salt, sets.peek()) {
            let print = Fingerprint::of(salt, &value);
            if sets.any(|set| set.contains(&print)) {
                return true;
            }
        }
        sources.iter().any(|source| source == USER)
            && self.messages.iter().rev().any(|message| message.gives(&value))
    }

    /// Where the value that `text` spells first appeared, if that is known.
    pub fn sighting(&self, text: &str) -> Option<&Sighting> {
        self.sightings.get(&Fingerprint::of(self.salt.as_ref()?, &Normal::of(text)))
    }

    /// Whether the user has said just this, and it still counts.
    pub fn has_message(&self, text: &str, masked: &[Fingerprint]) -> bool {
        let is_known = |print| self.vouched.get(USER).is_some_and(|known| known.contains(print));
        masked.iter().all(is_known) && self.messages.iter().any(|message| message.text() == text)
    }

    /// `findings` without what is known already, or is past a bound.
    pub(crate) fn news_in(&self, mut findings: Findings) -> Findings {
        for (source, prints) in &mut findings.vouched {
            if let Some(known) = self.vouched.get(source) {
                prints.retain(|print| !known.contains(print));
            }
        }
        findings.vouched.retain(|_, prints| !prints.is_empty());
        if !self.has_room_for(&findings) {
            findings.vouched.clear();
        }
        findings.seen.retain(|print| !self.sightings.contains_key(print));
        findings.seen.truncate(MAX_SIGHTINGS.saturating_sub(self.sightings.len()));
        findings
    }

    pub(crate) fn has_room_for(&self, findings: &Findings) -> bool {
        let known: usize = self.vouched.values().map(HashSet::len).sum();
        known + findings.vouched.values().map(Vec::len).sum::<usize>() <= MAX_VOUCHED
    }

    /// Takes in what the result of `call` held.
    pub fn add_findings(&mut self, findings: &Findings, call: &Sighting) {
        for (source, prints) in &findings.vouched {
            self.vouched.entry(source.clone()).or_default().extend(prints);
        }
        for print in &findings.seen {
            if self.sightings.len() < MAX_SIGHTINGS {
                self.sightings.entry(*print).or_insert_with(|| call.clone());
            }
        }
    }

    /// Takes in what the user said. `masked` are the credentials that were taken out of `text`.
    pub fn add_message(&mut self, text: &str, masked: &[Fingerprint]) {
        if !masked.is_empty() {
            self.vouched.entry(USER.into()).or_default().extend(masked);
        }
        self.said_bytes += text.len();
        self.messages.push_back(Message::new(text.into()));
        while self.messages.len() > MAX_MESSAGES || self.said_bytes > MAX_SAID_BYTES {
            self.said_bytes -= self.messages.pop_front().map_or(0, |old| old.text().len());
        }
    }
}
