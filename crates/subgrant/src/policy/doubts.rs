//! Rules that load, but do not do what they seem to. `check` lists them, and a gate says them once.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use subgrant_core::Text;
use subgrant_core::authority::{Binds, Block, BlockKey, Mapping, Rules};
use subgrant_core::error::policy::{Fault, Problem};
use subgrant_core::field::FieldPath;
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::reason::inert;
use subgrant_core::rule::{ArgRule, Doubt, Key};

use super::document::Document;
use super::origin_doubts::{self, Placed, Provided};

/// The most that are told of one policy.
const MAX_DOUBTS: usize = 200;

/// Each doubt's code, and the doubt at its place in `document`.
pub(super) fn find(policy: &Compiled, document: &Document) -> Vec<(&'static str, Fault)> {
    let mut found: Vec<(&'static str, Problem)> = Vec::new();
    let mut add = |above: &[&str], (code, keys, message): Placed| {
        let path: Vec<&str> = above.iter().copied().chain(keys.iter().map(Text::as_str)).collect();
        let item = (code, Problem::new(document.top.place_of(&path), message));
        // A YAML anchor puts one rule in many places.
        if found.len() < MAX_DOUBTS && !found.contains(&item) {
            found.push(item);
        }
    };
    for doubt in origin_doubts::about_fields(policy, &document.top) {
        add(&[], doubt);
    }
    let provided = Provided::by(policy);
    for (agent, entry) in &policy.agents {
        for block in &entry.request.parts().blocks {
            let list = if block.binds == Binds::Descendants { "hands_down" } else { "scopes" };
            for doubt in in_block(policy, &provided, block) {
                add(&["agents", agent, list, block.scope.as_str()], doubt);
            }
        }
    }
    let located =
        |(code, problem)| document.locate(vec![problem]).into_iter().map(move |it| (code, it));
    found.into_iter().flat_map(located).collect()
}

/// The doubts of one block, placed from its scope.
fn in_block(policy: &Compiled, provided: &Provided<'_>, block: &Block) -> Vec<Placed> {
    let mut found = provided.about_marks(block);
    for (place, rules) in block.rules.with_places() {
        for (key, name, doubt) in in_rules(policy, provided, block, rules) {
            let keys = [key.as_str(), name, doubt.key.as_str()].map(Text::new);
            found.push((doubt.code, [place.as_slice(), &keys].concat(), doubt.message));
        }
    }
    found
}

/// `rules` are those of `block`, or of an item of its `after`.
fn in_rules<'a>(
    policy: &Compiled,
    provided: &Provided<'_>,
    block: &Block,
    rules: &'a Rules,
) -> Vec<(BlockKey, &'a str, Doubt)> {
    let mut found = Vec::new();
    for key in [BlockKey::Args, BlockKey::AskUnless] {
        for (name, rule) in rules.under(key).iter().flat_map(Mapping::rules) {
            let own = rule.with_inner().into_iter().flat_map(ArgRule::doubts);
            let doubts = own.chain(about_files(policy, rule)).chain(about_name(name, rule));
            let doubts =
                doubts.chain(about_tools(policy, block, rule)).chain(provided.about_sources(rule));
            found.extend(doubts.map(|doubt| (key, name.as_str(), doubt)));
        }
    }
    for unless in rules.under(BlockKey::AskUnless) {
        let doubts = about_asking(&block.rules.args, unless).into_iter();
        found.extend(doubts.map(|(name, doubt)| (BlockKey::AskUnless, name, doubt)));
    }
    found
}

/// Whether `ask_unless` can make a difference to a call that passes `args`.
fn about_asking<'a>(args: &[Mapping], unless: &'a Mapping) -> Vec<(&'a str, Doubt)> {
    let never_asks = args.iter().all(|mapping| mapping.implies(unless));
    let mut found = Vec::new();
    for (name, rule) in unless.rules() {
        let is_refused = |mapping: &Mapping| !name.is_nested() && !mapping.may_take(name);
        let message = if never_asks {
            format!("no call is ever held, since every `{name}` that `args` allows passes this")
        } else if !rule.is_any() && args.iter().all(is_refused) {
            format!("`args` allows no argument `{name}`, so this rule never sees one")
        } else {
            continue;
        };
        found.push((name.as_str(), Doubt { code: "binds_nothing", key: first_key(rule), message }));
    }
    found
}

/// The keys of a tool that a rule on a remote path cannot honour.
fn about_tools(policy: &Compiled, block: &Block, rule: &ArgRule) -> Option<Doubt> {
    let remotes: Vec<_> =
        rule.with_alternatives().into_iter().filter_map(ArgRule::remote_paths).collect();
    remotes.first()?;
    let mut tools = policy.tools.iter().filter(|(_, tool)| block.applies_to(tool.scope.as_str()));
    let message = tools.find_map(|(name, tool)| {
        if tool.cwd.is_some() || tool.cwd_arg.is_some() {
            return Some(format!("a remote path is judged as it is given, whatever the `cwd` of `{name}`"));
        }
        (tool.recursive && remotes.iter().any(|remote| remote.bars_every_search())).then(|| {
            format!("`{name}` is recursive, and any remote folder may hold what `except` matches at any depth, so it can search none: give it a scope of its own")
        })
    })?;
    Some(Doubt { code: "binds_nothing", key: Key::Remote, message })
}

fn first_key(rule: &ArgRule) -> Key {
    rule.conditions().next().map_or(Key::Optional, |condition| condition.key())
}

/// A name that looks like a path, and is read as that of one argument.
fn about_name(field: &FieldPath, rule: &ArgRule) -> Option<Doubt> {
    let why = match FieldPath::parse(field) {
        _ if rule.is_any() => return None,
        Ok(field) if field.is_wildcard() => "ends in `*`, which takes only `any`".into(),
        Ok(_) => return None,
        Err(why) => why.to_string(),
    };
    let key = first_key(rule);
    let message = format!("`{field}` {why}. This rule reads only what has exactly that name");
    Some(Doubt { code: "binds_nothing", key, message })
}

/// Whether the scopes of `reads` and `writes` can judge a file.
fn about_files(policy: &Compiled, rule: &ArgRule) -> Vec<Doubt> {
    let mut found = Vec::new();
    for (key, scope) in rule.commands().into_iter().flat_map(|commands| commands.file_scopes()) {
        let requests = || policy.agents.values().map(|agent| &agent.request);
        let blocks = requests().flat_map(|request| &request.parts().blocks);
        let blocks = blocks.filter(|it| it.applies_to(scope.as_str()));
        let on_scope: Vec<_> = blocks.flat_map(|block| block.rules.with_after()).collect();
        let mappings = on_scope.iter().flat_map(|rules| &rules.args);
        let pathless = mappings.filter(|mapping| mapping.rule_on("path").is_none());
        let misnamed = pathless.flat_map(Mapping::rules).find(|(_, rule)| rule.reads_path());
        let message = if let Some((name, _)) = misnamed {
            format!(
                "`{key}` uses the rule on `path`, and `{scope}` has its rule on `{name}`: call it `path`, and map the name in the tool's `args`"
            )
        } else if on_scope.iter().any(|rules| rules.args.len() > 1) {
            format!("`{scope}` has a list as its `args`, under which `{key}` admits no file")
        } else if !requests().any(|request| request.holds(scope.as_str()))
            && !policy.tools.values().any(|tool| tool.scope == *scope)
        {
            format!("no agent holds `{scope}` and no tool uses it, so `{key}` admits no file")
        } else {
            continue;
        };
        found.push(Doubt { code: "binds_nothing", key, message });
    }
    found
}

/// Writes each doubt to standard error, unless this process has already.
pub(super) fn tell(doubts: &[(&'static str, Fault)]) {
    for (_, fault) in doubts {
        let line = fault.at.map(|at| format!(":{}", at.line)).unwrap_or_default();
        tell_once(&format!("{}{line}: {}", fault.file, fault.message));
    }
}

/// Writes a warning to standard error, unless this process has already.
pub(super) fn tell_once(warning: &str) {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let text = inert(warning);
    if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
        // With no standard error there is nobody to tell, which must not stop the gate.
        _ = writeln!(std::io::stderr(), "subgrant: warning: {text}");
    }
}
