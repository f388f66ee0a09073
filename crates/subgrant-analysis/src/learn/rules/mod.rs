//! The rule that lets one argument through unasked, for each part that it can play.

pub(super) mod commands;
mod places;
mod sql;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub(super) use commands::WRITES_SCOPE;
pub(super) use places::{are_local, places_to_write};
pub(super) use sql::is_sql;
use subgrant::{Number, Object, Value};
use subgrant_core::Text;
use subgrant_core::call::CUT_MARK;
use subgrant_core::origin::{USER, links};
use subgrant_core::rule::{ArgRule, Key, MAX_PATTERN_BYTES, PathFacts};

use super::folders::Site;
use super::guess::words::SAFEGUARDS;
use super::guess::{Effect, Role, words_of};
use super::seen::SeenField;

/// With more values than this, they are data and no fixed list. Those that the user gave are left out.
const FEW_VALUES: usize = 12;

/// The most values that are listed. The others ask.
const MOST_VALUES: usize = 500;

/// One argument of a tool, and all that bears on its rule.
pub(super) struct Argument<'a> {
    pub(super) name: &'a str,
    pub(super) role: Role,
    pub(super) seen: &'a SeenField,
    pub(super) effect: Effect,
    /// The sources that may vouch for it, apart from the user.
    pub(super) sources: Vec<Text>,
    /// Whether its paths are known to be on another machine.
    pub(super) is_elsewhere: bool,
    /// Whether the tool writes a file on this machine, so that its text is sent to nobody.
    pub(super) stays_here: bool,
}

/// A rule as it will be written.
#[derive(Default)]
pub(super) struct Rule {
    /// A value passes if it passes one of these. With none, every value does.
    pub(super) any_of: Vec<Object>,
    pub(super) is_optional: bool,
    pub(super) note: Note,
    /// Where its command lines may write, if [`WRITES_SCOPE`] judges that.
    pub(super) writes: Option<BTreeSet<PathBuf>>,
}

/// What a reader should know of a line. It holds no recorded text, which could end a comment.
#[derive(Clone, Copy, Default)]
pub(super) enum Note {
    #[default]
    None,
    Plain(&'static str),
    /// A guess that matters.
    Review(&'static str),
}

impl Rule {
    pub(super) fn open(note: Note) -> Rule {
        Rule { is_optional: true, note, ..Rule::default() }
    }

    fn of(any_of: impl IntoIterator<Item = Object>, note: Note) -> Rule {
        // One that is past a limit of the engine's is left out, so its values ask.
        let loads = |rule: &Object| ArgRule::from_value(&rule.clone().into()).is_ok();
        let mut any_of: Vec<Object> = any_of.into_iter().filter(loads).collect();
        if any_of.is_empty() {
            any_of.push(from(&[]));
        }
        Rule { any_of, note, ..Rule::default() }
    }

    /// The form that a policy has.
    pub(super) fn to_value(&self) -> Value {
        let mut members = match self.any_of.as_slice() {
            [] => return "any".into(),
            [only] => only.clone(),
            several => keyed(Key::AnyOf, several.iter().cloned().collect::<Value>()),
        };
        if self.is_optional {
            members.insert(Key::Optional.as_str(), true);
        }
        members.into()
    }
}

impl Argument<'_> {
    /// Its rule. None if there is nothing to go by, so that it asks whenever it is given.
    pub(super) fn rule(&self, site: &Site) -> Option<Rule> {
        let is_final = self.effect == Effect::Final;
        let users_alone = |note| Rule::of([from(&[])].into_iter().chain(self.blank()), note);
        Some(match self.role {
            Role::Target | Role::Unknown | Role::Url | Role::Path | Role::Credential
                if is_final =>
            {
                users_alone(Note::None)
            }
            Role::Target => self.target(Note::None),
            Role::Unknown => {
                self.target(Note::Review("taken for a target, as its name says nothing"))
            }
            Role::Url if self.effect == Effect::Fetches => places::hosts(self),
            Role::Url => self.target(Note::None),
            Role::Path => places::folders(self, site),
            Role::Sql => sql::rule(self.seen),
            Role::Command => commands::rule(self.name, self.seen),
            Role::Amount => self.amount()?,
            Role::Flag => self.flag()?,
            Role::Setting => self.target(Note::None),
            Role::Prose if self.stays_here => Rule::open(Note::Plain("it stays on this machine")),
            Role::Prose => self.prose(),
            Role::Credential => Rule::open(Note::Plain("a credential")),
            Role::OneTimeCode => {
                Rule::open(Note::Review("taken for a one-time code, which comes in a mail"))
            }
            Role::Harmless => Rule::open(Note::None),
        })
    }

    fn blank(&self) -> Option<Object> {
        listing(self.seen.each().map(|it| &it.value).filter(|value| value.as_str() == Some("")))
    }

    fn target(&self, note: Note) -> Rule {
        let are_few = self.seen.each().count() <= FEW_VALUES;
        let kept = self.seen.each().filter(|seen| are_few || seen.is_models);
        Rule::of([from(&self.sources)].into_iter().chain(listing(kept.map(|it| &it.value))), note)
    }

    fn amount(&self) -> Option<Rule> {
        let numbers = || self.seen.values().filter_map(Value::to_number);
        let zero = Number::default();
        let (least, most) = (numbers().min()?.min(zero), numbers().max()?.max(zero));
        let bounds = Object::from([(Key::Min.as_str(), least), (Key::Max.as_str(), most)]);
        Some(Rule::of(
            [bounds].into_iter().chain(self.blank()),
            Note::Review("the most that was seen"),
        ))
    }

    /// A flag may take the value that was seen, and the safer one.
    fn flag(&self) -> Option<Rule> {
        let safer = Value::from(SAFEGUARDS.any(&words_of(self.name)));
        let only_safer = self.seen.values().all(|value| *value == safer);
        Some(if only_safer {
            Rule::of([listing([&safer])?], Note::None)
        } else {
            Rule::open(Note::None)
        })
    }

    fn prose(&self) -> Rule {
        // The end of a text that was cut short may be half a link.
        let whole = |text| {
            Some(
                str::strip_suffix(text, CUT_MARK)
                    .map_or(text, |cut| cut.trim_end_matches(|it: char| !it.is_whitespace())),
            )
        };
        let found = self.seen.texts().filter_map(whole).filter_map(links::find).flatten();
        let found: Vec<Value> =
            found.collect::<BTreeSet<String>>().into_iter().map(Value::from).collect();
        let link = Rule::of([from(&[])].into_iter().chain(listing(&found)), Note::None);
        Rule::of([keyed(Key::Links, link.to_value())], Note::None)
    }
}

fn keyed(key: Key, value: impl Into<Value>) -> Object {
    Object::from([(key.as_str(), value.into())])
}

/// `from` the user, or one of `sources`.
fn from(sources: &[Text]) -> Object {
    keyed(Key::From, [USER].into_iter().chain(sources.iter().map(Text::as_str)).collect::<Value>())
}

/// `one_of` those `values` that were recorded whole, if there are any.
fn listing<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Object> {
    let listed = values.into_iter().filter(|value| value.as_str().is_none_or(is_whole));
    let listed: Vec<Value> = listed.take(MOST_VALUES).cloned().collect();
    (!listed.is_empty()).then(|| keyed(Key::OneOf, listed))
}

/// Whether `text` is as the call had it, and short enough to write into a policy.
fn is_whole(text: &str) -> bool {
    !text.contains("…[") && text.len() <= MAX_PATTERN_BYTES
}

/// Whether `value` passes `rule`, which reads no path and no origin.
fn passes(rule: &Object, value: &Value) -> bool {
    let rule = ArgRule::from_value(&rule.clone().into());
    rule.is_ok_and(|rule| rule.check(Some(value), &PathFacts::default()).is_ok())
}
