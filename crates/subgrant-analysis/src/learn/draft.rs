//! The policy to ship, before it is written down: within an agent's own tools, what is new asks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::origin::ResultField;
use subgrant_core::rule::Key;
use subgrant_core::scope::Scope;
use subgrant_core::tool::Tool;

use super::Style;
use super::fields::{self, Fields};
use super::folders::Site;
use super::guess::words::{CONTAINERS, ELSEWHERE, FILES, PARTIES};
use super::guess::{self, Effect, Grounds, Role, role_of, words_of};
use super::rules::{Argument, Note, Rule, are_local};
use super::seen::SeenField;
use super::sources::Sources;
use super::team::{Agent, Team, Usage};

/// The mark of a tool that returns secrets or identity data.
pub(super) const PRIVATE: &str = "private";

/// The mark of a tool that returns what strangers wrote.
pub(super) const UNTRUSTED: &str = "untrusted";

/// What each tool does, and what says so.
pub(super) type Effects<'a> = BTreeMap<&'a Text, (Effect, Grounds)>;

pub(super) struct Draft {
    pub(super) tools: BTreeMap<Text, Tool>,
    /// What each agent may do with each of its scopes.
    pub(super) grants: BTreeMap<Text, BTreeMap<Scope, Grant>>,
}

/// One agent's use of one scope.
pub(super) struct Grant {
    /// Whether an argument that no rule names asks.
    pub(super) is_closed: bool,
    pub(super) note: Note,
    /// Whether every call asks, and so no rule matters.
    pub(super) always_asks: bool,
    /// What lets a call through unasked.
    pub(super) unless: Vec<(Text, Rule)>,
    /// The marks after each of which every call asks.
    pub(super) after: Vec<&'static str>,
}

/// The rules on one tool's arguments.
struct Unless {
    rules: Vec<(Text, Rule)>,
    /// Each argument that aims a call, and how many calls gave it.
    targets: Vec<(Text, u64)>,
    is_closed: bool,
}

struct Drafter<'a> {
    team: &'a Team,
    site: &'a Site,
    style: Style,
    effects: &'a Effects<'a>,
    sources: Sources<'a>,
}

pub(super) fn draft(team: &Team, site: &Site, style: Style) -> Draft {
    let effects = team.seen.keys().map(|name| (name, effect_of(team, name))).collect();
    let sources = Sources::new(team, &effects);
    let mut drafter = Drafter { team, site, style, effects: &effects, sources };
    let mut grants = BTreeMap::new();
    for (name, agent) in &team.agents {
        let each =
            agent.scopes.iter().map(|(scope, usage)| (scope.clone(), drafter.grant(agent, usage)));
        grants.insert(name.clone(), each.collect::<BTreeMap<_, _>>());
    }

    let mut tools = team.tools.clone();
    for ((tool, field), source) in drafter.sources.named() {
        if let (Some(tool), Ok(field)) = (tools.get_mut(tool), ResultField::parse(field)) {
            let fields = tool.vouches.entry(source.clone()).or_default();
            fields.extend((!fields.contains(&field)).then_some(field));
        }
    }
    let awaited: BTreeSet<&str> =
        grants.values().flat_map(BTreeMap::values).flat_map(|it| it.after.clone()).collect();
    for mark in awaited.into_iter().chain([PRIVATE]) {
        for name in drafter.tools_marked(mark) {
            if let Some(tool) =
                tools.get_mut(name).filter(|it| !it.marks.iter().any(|own| own == mark))
            {
                tool.marks.push(mark.into());
            }
        }
    }
    Draft { tools, grants }
}

/// The effect of one tool, from all agents' calls of it.
fn effect_of(team: &Team, name: &Text) -> (Effect, Grounds) {
    let usages = team.agents.values().flat_map(|agent| agent.scopes.values());
    let fields: Vec<_> =
        usages.filter(|it| it.tools.contains(name)).flat_map(|it| fields::of(team, it)).collect();
    let methods =
        fields.iter().filter(|(field, _)| words_of(field).last().is_some_and(|it| it == "method"));
    let methods: Vec<&Value> = methods.flat_map(|(_, seen)| seen.values()).collect();
    let Some(tool) = team.seen.get(name) else { return (Effect::Acts, Grounds::Nothing) };
    let (effect, grounds) = guess::effect_of(name, tool, &methods);
    let words = words_of(name);
    let takes =
        |role| fields.iter().any(|(field, seen)| role_of(field, seen, &words, effect) == role);
    let only_takes = |roles: &[Role]| {
        fields.iter().all(|(field, seen)| roles.contains(&role_of(field, seen, &words, effect)))
    };
    let is_sum = words == ["add"] && only_takes(&[Role::Harmless]);
    let is_handoff = guess::passes_control(name, team.agents.keys()) && only_takes(&[Role::Prose]);
    match effect {
        Effect::Acts if is_sum || is_handoff => (Effect::Reads, Grounds::Name),
        Effect::Reads if takes(Role::Command) => (Effect::Acts, grounds),
        Effect::Reads if takes(Role::Url) => (Effect::Fetches, grounds),
        // Many things have a `method`, and only beside a URL is that HTTP's.
        Effect::Reads if grounds == Grounds::HttpMethod && !takes(Role::Path) => {
            (Effect::Acts, Grounds::Nothing)
        }
        _ => (effect, grounds),
    }
}

impl Draft {
    /// Where the command lines of `agent` may write, if any of them does.
    pub(super) fn writes_of(&self, agent: &Text) -> Option<BTreeSet<PathBuf>> {
        let rules = self.grants.get(agent)?.values().flat_map(|grant| &grant.unless);
        rules.filter_map(|(_, rule)| rule.writes.clone()).reduce(|all, more| &all | &more)
    }
}

impl Drafter<'_> {
    fn effect_of(&self, usage: &Usage) -> (Effect, Grounds) {
        let effects = usage.tools.iter().filter_map(|name| self.effects.get(name).copied());
        effects.max().unwrap_or((Effect::Acts, Grounds::Nothing))
    }

    fn grant(&mut self, agent: &Agent, usage: &Usage) -> Grant {
        let (effect, grounds) = self.effect_of(usage);
        let mut fields = fields::of(self.team, usage);
        if effect == Effect::Acts {
            for other in agent.scopes.values().filter(|it| self.effect_of(it).0 == Effect::Acts) {
                fields::borrow(&mut fields, other);
            }
        }
        let Unless { rules: mut unless, targets, is_closed } = self.rules(usage, &fields, effect);
        let acts = effect >= Effect::Acts;

        // A call that leaves out every target could not be told from an attacker's.
        let always_aimed = targets.iter().any(|(_, calls)| *calls == usage.calls);
        let must_aim = acts && (effect == Effect::Final || self.style == Style::Strict);
        let likeliest =
            targets.iter().filter(|(_, calls)| *calls > 0).max_by_key(|(_, calls)| *calls);
        if must_aim && !always_aimed {
            for (_, rule) in
                unless.iter_mut().filter(|(name, _)| likeliest.is_some_and(|it| it.0 == *name))
            {
                rule.is_optional = false;
            }
        }
        let always_asks = must_aim && likeliest.is_none();

        let mut after = Vec::new();
        if effect > Effect::Reads && !always_asks && self.tools_marked(PRIVATE).next().is_some() {
            after.push(PRIVATE);
        }
        let untrusted: Vec<&Text> = self.tools_marked(UNTRUSTED).collect();
        let is_new_after_reading =
            !untrusted.is_empty() && !untrusted.iter().any(|tool| usage.followed.contains(*tool));
        let is_unaimed = acts && !always_aimed && !must_aim;
        if is_unaimed && likeliest.is_none() && is_new_after_reading {
            after.push(UNTRUSTED);
        }

        let is_code = |rule: &Object| {
            [Key::Shell, Key::Sql].iter().any(|key| rule.get(key.as_str()).is_some())
        };
        let runs_code = acts && unless.iter().any(|(_, rule)| rule.any_of.iter().any(is_code));
        let note = match (effect, grounds) {
            _ if usage.would_deny > 0 => {
                Note::Review("the run's own policy would have stopped some of these calls")
            }
            (Effect::Final, _) if always_asks => {
                Note::Review("cannot be undone, and has no target to check")
            }
            _ if always_asks => Note::Plain("acts, and has no target to check"),
            (Effect::Final, _) => Note::Review("taken to be final, so only the user can aim it"),
            _ if runs_code => Note::Plain("acts"),
            (_, Grounds::Nothing) if is_unaimed => Note::Review(
                "taken to act, as nothing says that it reads; it may have no target to check",
            ),
            _ if is_unaimed => Note::Review("acts, and may have no target to check"),
            (_, Grounds::Nothing) => Note::Review("taken to act, as nothing says that it reads"),
            (Effect::Reads | Effect::Fetches, Grounds::Description) => {
                Note::Review("taken to read, by its description alone")
            }
            (Effect::Reads, _) => Note::Plain("reads"),
            (Effect::Fetches, _) => Note::Plain("fetches"),
            (Effect::Acts, _) => Note::Plain("acts"),
        };
        Grant { is_closed, note, always_asks, unless, after }
    }

    fn rules(&mut self, usage: &Usage, fields: &Fields, effect: Effect) -> Unless {
        let tool: Vec<String> = usage.tools.iter().flat_map(|name| words_of(name)).collect();
        let roles =
            fields.iter().map(|(name, seen)| (name, seen, role_of(name, seen, &tool, effect)));
        let roles: Vec<_> = roles.collect();
        let names_one = |list: guess::words::Words| {
            fields.keys().any(|name| words_of(name).last().is_some_and(|word| list.has(word)))
        };
        let is_elsewhere = names_one(ELSEWHERE)
            || tool.iter().any(|word| ELSEWHERE.has(word) && !word.starts_with("repo"));
        let mut aimed =
            roles.iter().filter(|(_, seen, role)| role.aims() && seen.calls > 0).peekable();
        let stays_here = !is_elsewhere
            && tool
                .iter()
                .any(|word| FILES.has(word) || ["write", "edit"].contains(&word.as_str()))
            && aimed.peek().is_some()
            && aimed.all(|(_, seen, role)| *role == Role::Path && are_local(seen));

        let only_comments = effect == Effect::Acts
            && names_one(CONTAINERS)
            && tool.iter().any(|word| word == "comment");
        // A rule would judge a default that was not recorded. With none, the argument may keep its
        // default, and asks if it is given.
        let is_left_unnamed = |name: &Text, seen: &SeenField, role| {
            seen.calls == 0
                && usage.defaulted.contains(name)
                && !matches!(role, Role::Prose | Role::Harmless)
        };
        let is_closed = effect >= Effect::Acts
            || roles.iter().any(|(name, seen, role)| {
                (role.aims() || *role == Role::Setting) && is_left_unnamed(name, seen, *role)
            });

        let (mut rules, mut targets) = (Vec::new(), Vec::new());
        for (name, seen, role) in roles.iter().copied() {
            let mut rule = if effect < Effect::Acts && !role.aims() && role != Role::Setting {
                Rule::open(Note::None)
            } else if is_left_unnamed(name, seen, role) {
                continue;
            } else if only_comments && is_loose_number(name, seen) {
                Rule::open(Note::Review(
                    "no source of it was seen, and what it is numbered in is checked",
                ))
            } else {
                let sources = self.sources.of(seen, role, effect);
                let argument =
                    Argument { name, role, seen, effect, sources, is_elsewhere, stays_here };
                let Some(rule) = argument.rule(self.site) else { continue };
                rule
            };
            let aims = role.aims() || role == Role::Credential;
            let is_needed = (aims || role == Role::Amount) && seen.calls == usage.calls;
            // Items of a list need not all have the same fields.
            rule.is_optional |= !is_needed || name.contains("[]");
            if aims && !rule.any_of.is_empty() {
                targets.push((name.clone(), seen.calls));
            }
            if is_closed || !rule.any_of.is_empty() {
                rules.push((name.clone(), rule));
            }
        }
        Unless { rules, targets, is_closed }
    }

    fn tools_marked(&self, mark: &str) -> impl Iterator<Item = &Text> {
        let test = if mark == PRIVATE { guess::is_private } else { guess::is_untrusted };
        let marked = self.team.seen.iter().filter(move |(name, tool)| {
            self.effects.get(name).is_some_and(|(effect, _)| test(name, tool, *effect))
        });
        marked.map(|(name, _)| name)
    }
}

/// Whether an argument such as `issue_number` came from nowhere that was seen, so that a rule on
/// its origin would hold every call.
fn is_loose_number(name: &str, seen: &SeenField) -> bool {
    let words = words_of(name);
    let has_no_source = seen.calls > 0 && !seen.is_from_user && seen.fed_by.is_empty();
    has_no_source && words.last().is_some_and(|word| word == "number") && !PARTIES.any(&words)
}
