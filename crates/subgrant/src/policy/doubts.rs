//! Rules that load, but do not do what they seem to. `check` lists them, and a gate says them once.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use subgrant_core::authority::{Binds, Block, BlockKey, Mapping};
use subgrant_core::error::policy::{Fault, Problem};
use subgrant_core::field::FieldPath;
use subgrant_core::policy::Policy as Compiled;
use subgrant_core::reason::inert;
use subgrant_core::rule::{ArgRule, Doubt, Key};

use super::document::Document;

/// The most that are told of one policy.
const MAX_DOUBTS: usize = 200;

/// Each doubt's code, and the doubt at its place in `document`.
pub(super) fn find(policy: &Compiled, document: &Document) -> Vec<(&'static str, Fault)> {
    let mut found: Vec<(&'static str, Problem)> = Vec::new();
    for (agent, entry) in &policy.agents {
        for block in &entry.request.parts().blocks {
            let list = if block.binds == Binds::Descendants { "hands_down" } else { "scopes" };
            for (key, name, doubt) in in_block(policy, block) {
                let path = [
                    "agents",
                    agent,
                    list,
                    block.scope.as_str(),
                    key.as_str(),
                    name,
                    doubt.key.as_str(),
                ];
                let item = (doubt.code, Problem::new(document.top.place_of(&path), doubt.message));
                // A YAML anchor puts one rule in many places.
                if found.len() < MAX_DOUBTS && !found.contains(&item) {
                    found.push(item);
                }
            }
        }
    }
    let located =
        |(code, problem)| document.locate(vec![problem]).into_iter().map(move |it| (code, it));
    found.into_iter().flat_map(located).collect()
}

fn in_block<'a>(policy: &Compiled, block: &'a Block) -> Vec<(BlockKey, &'a str, Doubt)> {
    let mut found = Vec::new();
    for key in [BlockKey::Args, BlockKey::AskUnless] {
        for (name, rule) in block.rules.under(key).iter().flat_map(Mapping::rules) {
            let own = rule.with_alternatives().into_iter().flat_map(ArgRule::doubts);
            let doubts = own.chain(about_files(policy, rule)).chain(about_name(name, rule));
            found.extend(doubts.map(|doubt| (key, name.as_str(), doubt)));
        }
    }
    found
}

/// A name that looks like a path, and is read as that of one argument.
fn about_name(field: &FieldPath, rule: &ArgRule) -> Option<Doubt> {
    let why = match FieldPath::parse(field) {
        _ if rule.is_any() => return None,
        Ok(field) if field.is_wildcard() => "ends in `*`, which takes only `any`".into(),
        Ok(_) => return None,
        Err(why) => why.to_string(),
    };
    let key = rule.conditions().next().map_or(Key::Optional, |condition| condition.key());
    let message = format!("`{field}` {why}. This rule reads only what has exactly that name");
    Some(Doubt { code: "binds_nothing", key, message })
}

/// Whether the scopes of `reads` and `writes` can judge a file.
fn about_files(policy: &Compiled, rule: &ArgRule) -> Vec<Doubt> {
    let mut found = Vec::new();
    for (key, scope) in rule.commands().into_iter().flat_map(|commands| commands.file_scopes()) {
        let requests = || policy.agents.values().map(|agent| &agent.request);
        let blocks = requests().flat_map(|request| &request.parts().blocks);
        let on_scope: Vec<_> = blocks.filter(|it| it.applies_to(scope.as_str())).collect();
        let mappings = on_scope.iter().flat_map(|block| &block.rules.args);
        let pathless = mappings.filter(|mapping| mapping.rule_on("path").is_none());
        let misnamed = pathless.flat_map(Mapping::rules).find(|(_, rule)| rule.reads_path());
        let message = if let Some((name, _)) = misnamed {
            format!(
                "`{key}` uses the rule on `path`, and `{scope}` has its rule on `{name}`: call it `path`, and map the name in the tool's `args`"
            )
        } else if on_scope.iter().any(|block| block.rules.args.len() > 1) {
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
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for (_, fault) in doubts {
        let line = fault.at.map(|at| format!(":{}", at.line)).unwrap_or_default();
        let text = inert(&format!("{}{line}: {}", fault.file, fault.message));
        if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
            // With no standard error there is nobody to tell, which must not stop the gate.
            _ = writeln!(std::io::stderr(), "subgrant: warning: {text}");
        }
    }
}
