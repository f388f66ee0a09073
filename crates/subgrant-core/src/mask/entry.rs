//! Masking the entry of a call, and its reasons, once the call is decided.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Hidden, Masked, leaves};
use crate::authority::{ArgConstraint, Authority};
use crate::call::{CUT_MARK, JudgedCall, bounded_args};
use crate::credential::{self, MASK};
use crate::entry::Event;
use crate::field::{FieldPath, keys_of};
use crate::json::{Object, Value};
use crate::reason::Reason;
use crate::rule::PathFacts;
use crate::state::REFUSED_ARGUMENT_BYTES;
use crate::{Format, Text};

/// Past this many credentials in one argument, a reason does not quote it at all.
const MOST_QUOTED: usize = 64;

/// What a call's entry holds in place of what its rules read.
#[derive(Clone, Debug)]
pub struct Masks {
    masked: Masked,
    paths: PathFacts,
    files: PathFacts,
}

impl Masks {
    /// `masked` is `call`'s arguments, masked.
    #[cold]
    pub fn new(call: &JudgedCall, masked: Masked, authority: &Authority) -> Masks {
        // Where a path led is recorded under the path, so it goes when the path is masked.
        let (mut before, mut after) = (BTreeSet::new(), BTreeSet::new());
        call.args.values().for_each(|value| leaves(value, &mut before));
        masked.args.values().for_each(|value| leaves(value, &mut after));
        let (mut paths, mut files) = (call.facts.paths.clone(), call.facts.files.clone());
        paths.retain(|path| after.contains(path) || !before.contains(path));
        if !files.is_empty() {
            let (scope, args) = (call.scope.clone(), masked.args.clone());
            let shown = authority.files_to_find(&JudgedCall { scope, args, ..Default::default() });
            let shown: BTreeSet<String> = shown.keys().map(ToString::to_string).collect();
            files.retain(|file| shown.contains(file));
        }
        Masks { masked, paths, files }
    }

    /// Masks the entry of a call that was decided on its real values.
    #[cold]
    pub(crate) fn apply(self, event: &mut Event, format: Format) {
        match event {
            Event::Deny(deny) => self.apply_to_refused(&mut deny.call, &mut deny.reasons),
            Event::Allow(allow) if !allow.would_deny.is_empty() => {
                self.apply_to_refused(&mut allow.call, &mut allow.would_deny);
            }
            Event::Allow(allow) if allow.unlisted => self.replace_in(&mut allow.call),
            // The first release's verifier must be able to decide it again.
            Event::Allow(_) if format == Format::One => {}
            Event::Allow(allow) => {
                self.replace_in(&mut allow.call);
                allow.call.facts.masked = true;
            }
            _ => {}
        }
    }

    /// As [`Masks::apply`], for a call that is not decided again.
    pub(crate) fn apply_to_refused(self, call: &mut JudgedCall, reasons: &mut [Reason]) {
        self.scrub(reasons);
        self.replace_in(call);
        call.args = bounded_args(&call.args, REFUSED_ARGUMENT_BYTES);
    }

    fn replace_in(self, call: &mut JudgedCall) {
        (call.args, call.facts.paths, call.facts.files) =
            (self.masked.args, self.paths, self.files);
    }

    /// Takes what is masked out of each reason that is about the argument which held it.
    ///
    /// Other reasons are left alone, or a recipient could be hidden by giving it as a password too.
    pub fn scrub(&self, reasons: &mut [Reason]) {
        for reason in reasons {
            let Some(constraint) = ArgConstraint::of(reason) else { continue };
            let field = FieldPath::new(constraint.name);
            let subject = format!("the argument `{field}` fails `{}`", constraint.cause.as_str());
            for (name, hidden) in &self.masked.hidden {
                if keys_of(name).next() == keys_of(&field).next() {
                    hidden.scrub(reason, &subject);
                }
            }
        }
    }
}

impl Hidden {
    fn scrub(&self, reason: &mut Reason, subject: &str) {
        let (mut values, mut shown) = (BTreeSet::new(), BTreeSet::new());
        self.values.iter().for_each(|value| leaves(value, &mut values));
        leaves(&reason.requested, &mut shown);
        let is_hidden = |text: &Text| match text.strip_suffix(CUT_MARK) {
            // What was cut off may be what the message quotes.
            Some(_) => !values.is_empty(),
            None => values.contains(text),
        };
        let is_whole = self.values.contains(&reason.requested);
        if is_whole || shown.iter().any(is_hidden) || self.words.len() > MOST_QUOTED {
            // A rule's own words come before the "but", and what it found after.
            let demand = reason.message.split_once(", but ").map_or(subject, |(demand, _)| demand);
            let ending = ", unless a person approves";
            let ending = if reason.message.ends_with(ending) { ending } else { "" };
            reason.message = format!("{demand}, but its masked value does not pass{ending}");
            reason.requested = MASK.into();
            return;
        }
        reason.message = self.without_words(&reason.message, "\"...");
        reason.requested = self.value_without_words(&reason.requested);
    }

    fn value_without_words(&self, value: &Value) -> Value {
        let inner = |value| self.value_without_words(value);
        match value {
            Value::String(text) => self.without_words(text, CUT_MARK).into(),
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Object(members) => {
                Object::from_iter(members.iter().map(|(name, it)| (name.clone(), inner(it)))).into()
            }
            other => other.clone(),
        }
    }

    /// `text` without the words, or the start of one that it has just before `cut_mark`.
    fn without_words(&self, text: &str, cut_mark: &str) -> String {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for word in &self.words {
            // A short word is masked only where it stands alone, and not inside every other.
            let stands_alone = |at: &usize| {
                let (before, after) = (text.split_at(*at).0, text.split_at(at + word.len()).1);
                word.len() >= 6
                    || !after.starts_with(char::is_alphanumeric)
                        && (before.ends_with("-p") || !before.ends_with(char::is_alphanumeric))
            };
            let places = text.match_indices(word.as_str()).map(|(at, _)| at).filter(stands_alone);
            spans.extend(places.map(|at| at..at + word.len()));
            for (cut, _) in text.match_indices(cut_mark) {
                let mut starts = word.char_indices().rev().map(|(end, _)| word.split_at(end).0);
                let kept = starts.find(|start| text.split_at(cut).0.ends_with(start));
                spans.extend(kept.filter(|it| !it.is_empty()).map(|it| cut - it.len()..cut));
            }
        }
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
            overlaps
        });
        credential::masked(text, &spans)
    }
}
