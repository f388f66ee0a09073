//! Which fields of which results vouch for an argument, and what the policy calls them.

use std::collections::{BTreeMap, BTreeSet};

use subgrant_core::Text;
use subgrant_core::origin::{ResultField, USER, read_name};

use super::draft::Effects;
use super::guess::words::FILES;
use super::guess::{Effect, Role, may_vouch, words_of};
use super::seen::{Feed, SeenField, SeenTool};
use super::team::Team;

/// The most sources that one argument is given.
const MAX_SOURCES: usize = 32;

/// With fewer fields than this, two records may be alike by chance.
const FEWEST_FIELDS: usize = 4;

pub(super) struct Sources<'a> {
    team: &'a Team,
    effects: &'a Effects<'a>,
    names: BTreeMap<Feed, Text>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(team: &'a Team, effects: &'a Effects<'a>) -> Sources<'a> {
        Sources { team, effects, names: BTreeMap::new() }
    }

    /// Each field that vouches, with its source.
    pub(super) fn named(&self) -> &BTreeMap<Feed, Text> {
        &self.names
    }

    /// The sources that fed an argument, and may be trusted to.
    pub(super) fn of(&mut self, seen: &SeenField, role: Role, effect: Effect) -> Vec<Text> {
        if effect == Effect::Final || !matches!(role, Role::Target | Role::Unknown | Role::Path) {
            return Vec::new();
        }
        let mut sources = BTreeSet::new();
        for feed @ (tool, field) in &seen.fed_by {
            // Reading a file that a listing named sends nothing anywhere.
            let is_listing = (role, effect, self.effect_of(tool))
                == (Role::Path, Effect::Reads, Effect::Reads)
                && words_of(field).last().is_none_or(|word| FILES.has(word) || word == "name")
                && field.contains("[]");
            if (is_listing || self.is_trusted(feed)) && sources.len() < MAX_SOURCES {
                sources.insert(self.name(feed));
            }
        }
        sources.into_iter().collect()
    }

    fn effect_of(&self, tool: &Text) -> Effect {
        self.effects.get(tool).map_or(Effect::Acts, |(effect, _)| *effect)
    }

    fn is_trusted(&self, (tool, field): &Feed) -> bool {
        ResultField::parse(field).is_ok_and(|field| !field.is_filled_in_by_author())
            && may_vouch(tool, self.effect_of(tool), field)
    }

    /// The source that `feed` vouches as. So does the same field of each tool that reads the same
    /// kind of record, since a model may find a record by any of them.
    fn name(&mut self, feed: &Feed) -> Text {
        if let Some(name) = self.names.get(feed) {
            return name.clone();
        }
        let name = self.free_name(feed);
        self.names.insert(feed.clone(), name.clone());
        let shape =
            self.team.seen.get(&feed.0).map(shape_of).filter(|it| it.len() >= FEWEST_FIELDS);
        for (other, tool) in &self.team.seen {
            let same = tool.fields.keys().find(|field| in_record(field) == in_record(&feed.1));
            let Some(twin) = same.map(|field| (other.clone(), field.clone())) else { continue };
            let is_alike = shape.as_ref().is_some_and(|shape| are_alike(shape, &shape_of(tool)));
            if is_alike && self.effect_of(other) == Effect::Reads && self.is_trusted(&twin) {
                self.names.entry(twin).or_insert_with(|| name.clone());
            }
        }
        name
    }

    /// The tool's name, with the field's last word.
    fn free_name(&self, (tool, field): &Feed) -> Text {
        let plain =
            words_of(field).last().map_or(tool.to_string(), |word| format!("{tool}.{word}"));
        let numbered = (1..).map(|number| Text::from(format!("source{number}")));
        let is_free = |name: &Text| {
            let is_pinned = self.team.tools.values().any(|tool| tool.vouches.contains_key(name));
            name != USER && !is_pinned && !self.names.values().any(|taken| taken == name)
        };
        read_name(&plain).into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }
}

/// A field's path within one record, whether the result is that record or a list of them.
fn in_record(field: &str) -> &str {
    field.trim_start_matches("[]").trim_start_matches('.')
}

fn shape_of(tool: &SeenTool) -> BTreeSet<&str> {
    tool.fields.keys().map(|field| in_record(field)).collect()
}

/// One recording may lack a field that was empty or long in it.
fn are_alike(ours: &BTreeSet<&str>, theirs: &BTreeSet<&str>) -> bool {
    ours.intersection(theirs).count() >= FEWEST_FIELDS.max(ours.len().max(theirs.len()) - 1)
}
