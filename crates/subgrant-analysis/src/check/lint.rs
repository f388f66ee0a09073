//! Warnings: what loads, but is unlikely to be what was meant.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use subgrant::Policy;
use subgrant::internal::source::{Document, Fault, Position, Problem, nearest};
use subgrant_core::Text;
use subgrant_core::authority::{Authority, Binds, Block, BlockKey, Bound, Mapping};
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::scope::{Scope, ScopeSet};

use super::{Holding, idle, never, reach};

/// The most warnings of one kind.
const MAX_OF_A_KIND: usize = 200;

/// Collects warnings by their codes.
pub(super) struct Lint<'a> {
    pub(super) policy: &'a Policy,
    document: &'a Document,
    found: BTreeMap<&'static str, Vec<Problem>>,
}

impl Lint<'_> {
    /// Warns at a key of `agent`'s entry.
    pub(super) fn warn(&mut self, code: &'static str, agent: &str, key: &[&str], message: String) {
        // Whether two rules clash is not known until each variable in them has its value.
        let is_guess = code != "reaches_store" && self.policy.is_unfilled(&message);
        if self.has_room(code) && !is_guess {
            let message = self.policy.with_names(&message);
            let at: Position = self.document.top.place_of(&[&["agents", agent], key].concat());
            let (found, problem) = (self.found.entry(code).or_default(), Problem::new(at, message));
            if !found.contains(&problem) {
                found.push(problem);
            }
        }
    }

    fn has_room(&self, code: &str) -> bool {
        self.found.get(code).is_none_or(|found| found.len() < MAX_OF_A_KIND)
    }
}

/// The key of the file that a block of an agent's own request stands under.
pub(super) fn list_of(block: &Block) -> &'static str {
    if block.binds == Binds::Descendants { "hands_down" } else { "scopes" }
}

/// One mapping of a block, which may stand inside its `after`.
pub(super) struct Written<'a> {
    /// The keys that lead to it from its agent.
    place: Vec<Text>,
    pub(super) mapping: &'a Mapping,
    /// The list that it stands in, and its index there.
    pub(super) among: (&'a [Mapping], usize),
}

impl Written<'_> {
    pub(super) fn all_in(block: &Block) -> Vec<Written<'_>> {
        let mut found = Vec::new();
        for (inner, rules) in block.rules.with_places() {
            for key in BlockKey::ALL {
                let all = rules.under(*key);
                for (at, mapping) in all.iter().enumerate() {
                    let mut place = vec![list_of(block).into(), block.scope.as_str().into()];
                    place.extend(inner.iter().cloned().chain([key.as_str().into()]));
                    place.extend((all.len() > 1).then(|| at.to_string().into()));
                    found.push(Written { place, mapping, among: (all, at) });
                }
            }
        }
        found
    }

    /// The keys that lead from its agent to it, and then `keys`.
    pub(super) fn place<'a>(&'a self, keys: &[&'a str]) -> Vec<&'a str> {
        self.place.iter().map(Text::as_str).chain(keys.iter().copied()).collect()
    }
}

pub(super) fn warnings(
    policy: &Policy,
    document: &Document,
    holdings: &[Holding],
    is_whole: bool,
    store: Option<&Path>,
) -> Vec<(&'static str, Fault)> {
    let mut lint = Lint { policy, document, found: BTreeMap::new() };
    let compiled = policy.compiled();
    let reached: HashSet<&str> = holdings.iter().map(Holding::agent).collect();
    for name in compiled.agents.keys().filter(|name| is_whole && !reached.contains(name.as_str())) {
        let (root, depth) = (&compiled.root, compiled.limits.max_depth);
        let message = format!(
            "nobody reaches `{name}`: no `delegates` lead to it from `{root}` within {depth} hand-offs"
        );
        lint.warn("unreachable_agent", name, &[], message);
    }
    unused(&mut lint, compiled);
    never::alone(&mut lint);
    idle::check(&mut lint);
    for parent in holdings {
        for name in
            compiled.agents.get(parent.agent()).into_iter().flat_map(|agent| &agent.delegates)
        {
            let Some(child) = compiled.agents.get(name) else { continue };
            // An agent that starts itself asks for what it was first given, and is no news.
            if !parent.chain.contains(name) {
                trimmed(&mut lint, parent, name, &child.request);
                never::under_parent(&mut lint, parent, name, &child.request);
            }
        }
    }
    under_upper(&mut lint);
    reach::check(&mut lint, holdings, store);

    let located = lint.found.into_iter().flat_map(|(code, problems)| {
        document.locate(problems).into_iter().map(move |fault| (code, fault))
    });
    let mut all: Vec<_> = located.chain(policy.doubts().iter().cloned()).collect();
    all.sort_by_key(|(_, fault)| fault.at);
    all
}

/// What the policy above takes from each agent that it binds.
fn under_upper(lint: &mut Lint<'_>) {
    let policy = lint.policy.compiled();
    let Some(within) = &policy.within else { return };
    let file = within.policy.source.as_ref().map_or("the upper policy", |source| &source.file);
    for (name, request) in &within.asked {
        for (above, entry) in within.entries_over(name, *name == policy.root) {
            let chain = vec![format!("{above} in {file}").into()];
            let parent = Holding { chain, authority: subgrant::Authority(entry.request.clone()) };
            trimmed(lint, &parent, name, request);
            never::under_parent(lint, &parent, name, request);

            let handed = &entry.request.parts().hands_down;
            let is_only_handed = |scope: &&Scope| {
                handed.covers(scope.as_str())
                    && !entry.request.parts().scopes.covers(scope.as_str())
            };
            for scope in request.parts().scopes.iter().filter(is_only_handed) {
                let message = format!(
                    "`{name}` asks for `{scope}`, which will be trimmed: `{}` only hands it down",
                    parent.agent()
                );
                lint.warn("trimmed", name, &["scopes", scope.as_str()], message);
            }
        }
    }
}

fn granted(request: &Authority) -> impl Iterator<Item = (&'static str, &Scope)> {
    let parts = request.parts();
    let used = parts.scopes.iter().map(|scope| ("scopes", scope));
    used.chain(parts.hands_down.iter().map(|scope| ("hands_down", scope)))
}

fn unused(lint: &mut Lint<'_>, policy: &Compiled) {
    let blocks = policy.agents.values().flat_map(|agent| &agent.request.parts().blocks);
    let of_tools = policy.tools.values().map(|tool| &tool.scope);
    let used: ScopeSet = of_tools.chain(blocks.flat_map(Block::file_scopes)).cloned().collect();
    let reported: HashSet<_> = policy.tools.values().flat_map(|tool| tool.context.keys()).collect();
    for (name, agent) in &policy.agents {
        for (list, scope) in granted(&agent.request).filter(|(_, scope)| !used.overlaps(scope)) {
            if !lint.has_room("unused_scope") {
                break;
            }
            let near = nearest(scope.as_str(), used.iter().map(Scope::as_str));
            let help = near.map(|near| format!(": did you mean `{near}`?")).unwrap_or_default();
            let message = format!("no tool uses the scope `{scope}`{help}");
            lint.warn("unused_scope", name, &[list, scope.as_str()], message);
        }
        let ceilings =
            agent.request.parts().ceilings.iter().filter(|ceiling| !ceiling.counts_calls());
        for field in
            ceilings.map(|ceiling| &ceiling.field).filter(|field| !reported.contains(field))
        {
            let message = format!(
                "no tool declares `{field}` in its `context`, so this ceiling binds only a context function's"
            );
            lint.warn("unreported_ceiling", name, &["ceilings", field], message);
        }
    }
}

fn trimmed(lint: &mut Lint<'_>, parent: &Holding, name: &str, request: &Authority) {
    let (above, theirs) = (parent.agent(), parent.authority.0.parts());
    let mut warn = |key: &[&str], asked: String, has: String| {
        lint.warn(
            "trimmed",
            name,
            key,
            format!("`{name}` asks for {asked}, which will be trimmed: `{above}` {has}"),
        );
    };
    for (list, scope) in
        granted(request).filter(|(_, scope)| !parent.authority.0.holds(scope.as_str()))
    {
        let part: ScopeSet =
            parent.authority.0.held().filter(|held| scope.covers(held.as_str())).cloned().collect();
        let has =
            if part.is_empty() { "does not hold it".into() } else { format!("holds only {part}") };
        warn(&[list, scope.as_str()], format!("`{scope}`"), has);
    }
    for own in &request.parts().ceilings {
        let is_comparable =
            |bound: &&_| own.meet(bound).is_some() && !matches!(own.bound, Bound::Deny(_));
        if let Some(bound) =
            theirs.ceilings.iter().filter(is_comparable).find(|bound| !own.implies(bound))
        {
            let list = if matches!(own.bound, Bound::Budget(_)) { "budgets" } else { "ceilings" };
            warn(&[list, &own.field], own.to_string(), format!("has {bound}"));
        }
    }
    if let Some((own, most)) = request.parts().ttl.zip(theirs.ttl).filter(|(own, most)| own > most)
    {
        warn(&["ttl"], format!("a ttl of {own}s"), format!("has {most}s"));
    }
}
