//! The `agents` of a policy.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use subgrant_core::Text;
use subgrant_core::authority::{
    Authority, Binds, Block, BlockKey, CALLS, Ceiling, CeilingKey, EGRESS_ORDER, Parts, Rules,
};
use subgrant_core::error::policy::{MAX_FAULTS, Position};
use subgrant_core::json::{Object, Value};
use subgrant_core::policy::{Agent, Tool};
use subgrant_core::reason::quoted;
use subgrant_core::rule::{Key, RuleError};
use subgrant_core::scope::{Scope, ScopeSet};

use super::document::{Kind, Member, Node};
use super::reader::{Reader, nearest};

pub(super) const AGENT_KEYS: &[&str] =
    &["scopes", "hands_down", "delegates", "ttl", "ceilings", "budgets"];

/// The most regular expressions, globs and shell patterns in one policy.
const MAX_PATTERNS: usize = 20_000;

pub(super) fn read(
    reader: &mut Reader,
    node: &Node,
    tools: &BTreeMap<Text, Tool>,
) -> BTreeMap<Text, Agent> {
    let members = reader.mapping(node, "a mapping from each agent's name to what it asks for");
    let mut agents: BTreeMap<Text, Agent> =
        members.iter().map(|m| (m.key.clone(), Agent::default())).collect();
    if patterns(node) > MAX_PATTERNS {
        reader.fault(
            node.at,
            format!("the policy holds more than the limit of {MAX_PATTERNS} patterns"),
        );
        return agents;
    }
    let used: ScopeSet = tools.values().map(|tool| tool.scope.clone()).collect();
    for Member { key, value, .. } in members {
        reader.keys(value, AGENT_KEYS);
        let named = value.get("delegates").map_or(&[][..], Node::items);
        let delegates: BTreeSet<Text> =
            named.iter().filter_map(|n| known(reader, n, &agents)).collect();
        let request = request(reader, value, (tools, &used)).unwrap_or_default();
        agents.insert(key.clone(), Agent { request, delegates: delegates.into_iter().collect() });
    }
    agents
}

/// The name of one of `agents`.
pub(super) fn known(
    reader: &mut Reader,
    node: &Node,
    agents: &BTreeMap<Text, Agent>,
) -> Option<Text> {
    let name = reader.name(node, "an agent's name")?;
    if !agents.contains_key(&name) && !reader.is_full() {
        let names: Vec<&str> = agents.keys().map(Text::as_str).collect();
        reader.unknown(node.at, "agent", &name, &names);
    }
    Some(name)
}

fn patterns(node: &Node) -> usize {
    let count = |member: &Member| {
        // A mapping under such a key is a rule on an argument that happens to have its name.
        let is_list = member.value.members().is_empty();
        if is_list && Key::from_word(&member.key).is_some_and(Key::holds_costly_patterns) {
            member.value.items().len()
        } else {
            patterns(&member.value)
        }
    };
    node.items().iter().flat_map(Node::members).map(count).sum()
}

/// The tools, and every scope that they need.
type Needs<'a> = (&'a BTreeMap<Text, Tool>, &'a ScopeSet);

pub(super) fn request(reader: &mut Reader, node: &Node, needs: Needs<'_>) -> Option<Authority> {
    let mut parts = Parts::default();
    let mut grants = |key, binds| match node.get(key) {
        Some(node) => grants(reader, node, binds, needs, &mut parts.blocks),
        None => ScopeSet::default(),
    };
    parts.scopes = grants("scopes", Binds::Holder);
    parts.hands_down = grants("hands_down", Binds::Descendants);
    parts.ttl = node.get("ttl").and_then(|ttl| reader.duration(ttl));

    let mut members = |key, what| node.get(key).map_or(&[][..], |node| reader.mapping(node, what));
    let ceilings = members("ceilings", "a mapping such as `{rows: 1000, egress: none}`");
    let budgets = members("budgets", "a mapping such as `{spend: 500, calls: 200}`");
    for member in ceilings {
        parts.ceilings.extend(ceiling(reader, member).unwrap_or_default());
    }
    for Member { key, at, value } in budgets {
        let limit = reader.amount(value);
        parts.ceilings.extend(limit.and_then(|limit| reader.ok(*at, Ceiling::budget(key, limit))));
    }
    reader.ok(node.at, Authority::new(parts))
}

/// Reads `scopes` or `hands_down`: a list of scopes, a mapping from scopes to rules, or a mix.
fn grants(
    reader: &mut Reader,
    node: &Node,
    binds: Binds,
    (tools, used): Needs<'_>,
    blocks: &mut Vec<Block>,
) -> ScopeSet {
    let mut written: Vec<(Position, Text, Option<&Node>)> = Vec::new();
    for item in node.items() {
        if let Kind::Map(members) = &item.kind {
            written.extend(members.iter().map(|m| (m.at, m.key.clone(), Some(&m.value))));
        } else if let Some(name) =
            reader.name(item, "a scope, or a mapping from a scope to its rules")
        {
            written.push((item.at, name, None));
        }
    }

    let (mut scopes, mut ruled) = (Vec::new(), HashMap::new());
    for (at, name, body) in &written {
        // The first release let a scope be called `after`.
        let is_key = BlockKey::from_word(name)
            .is_some_and(|key| key != BlockKey::After || !used.covers(name));
        if body.is_some() && (is_key || AGENT_KEYS.contains(&name.as_str())) {
            reader
                .fault(*at, format!("`{name}` stands where a scope should: check its indentation"));
            continue;
        }
        let scope = reader.ok(*at, Scope::new(name));
        let rules = body.and_then(|body| rules(reader, body)).filter(|rules| !rules.is_empty());
        let Some(scope) = scope else { continue };
        if let Some(rules) = rules {
            if ruled.insert(scope.clone(), *at).is_some() {
                reader.fault(*at, format!("the scope {} is repeated", quoted(name)));
            }
            blocks.push(Block {
                scope: scope.clone(),
                except: Vec::new(),
                binds,
                rules: Arc::new(rules),
            });
        }
        scopes.push(scope);
    }

    // Rules on a misspelt scope, or on a tool's name, would leave the real one granted with none.
    let granted: ScopeSet = scopes.into_iter().collect();
    let stray = ruled.iter().filter(|(scope, _)| !used.overlaps(scope));
    for (scope, at) in stray.take(MAX_FAULTS) {
        let bare = used.iter().filter(|s| granted.covers(s.as_str()) && !ruled.contains_key(*s));
        let own = tools.get(scope.as_str()).map(|tool| tool.scope.as_str());
        if let Some(near) = own.or_else(|| nearest(scope.as_str(), bare.map(Scope::as_str))) {
            reader.fault(*at, format!("no tool has the scope `{scope}`: did you mean `{near}`?"));
        }
    }
    granted
}

fn rules(reader: &mut Reader, node: &Node) -> Option<Rules> {
    if reader.is_full() {
        return None;
    }
    // The engine reads one further key, which only a ledger may hold.
    unknown_keys_in_block(reader, node);
    let first = match Rules::from_value(&node.to_value()) {
        Ok(rules) => return Some(rules),
        Err(error) => error,
    };
    // The engine stops at one fault, so each key and argument is tried alone for the rest.
    let alone =
        |member: &Member, value: Value| Value::from(Object::from([(member.key.clone(), value)]));
    let mut pieces = Vec::new();
    for member in node.members() {
        match member.value.members() {
            _ if member.key == BlockKey::After.as_str() => {}
            [] => pieces.push(alone(member, member.value.to_value())),
            args => pieces
                .extend(args.iter().map(|arg| alone(member, alone(arg, arg.value.to_value())))),
        }
    }
    for error in pieces.iter().filter_map(|piece| Rules::from_value(piece).err()).chain([first]) {
        refuse_rule(reader, node, &error);
    }
    None
}

fn unknown_keys_in_block(reader: &mut Reader, block: &Node) {
    for member in block.members() {
        for item in member.value.items() {
            if member.key == BlockKey::After.as_str() {
                unknown_keys_in_block(reader, item);
            } else {
                item.members().iter().for_each(|arg| unknown_keys(reader, &arg.value));
            }
        }
    }
}

fn unknown_keys(reader: &mut Reader, rule: &Node) {
    for Member { key, at, value } in rule.members() {
        match Key::from_word(key) {
            None => reader.unknown(*at, "rule", key, Key::WORDS),
            Some(Key::AnyOf | Key::Links) => {
                for alternative in value.items() {
                    unknown_keys(reader, alternative);
                }
            }
            Some(_) => {}
        }
    }
}

fn refuse_rule(reader: &mut Reader, block: &Node, error: &RuleError) {
    let path: Vec<&str> = error.path.iter().map(Text::as_str).collect();
    let at = block.place_of(&path);
    match path.as_slice() {
        [key] if !BlockKey::WORDS.contains(key) => reader.unknown(at, "key", key, BlockKey::WORDS),
        // `unknown_keys` has reported it, with the nearest key.
        _ if reader.has_fault_at(at) => {}
        _ => reader.fault(at, &error.message),
    }
}

fn ceiling(reader: &mut Reader, Member { key: field, value, .. }: &Member) -> Option<Vec<Ceiling>> {
    if field == "egress" {
        let level = reader.word(value, "level of egress", &EGRESS_ORDER)?;
        return Some(vec![reader.ok(value.at, Ceiling::egress(&level))?]);
    }
    if field == CALLS || value.scalar().and_then(Value::as_number).is_some() {
        return Some(vec![Ceiling::max(field, reader.amount(value)?)]);
    }
    if value.members().is_empty() {
        return reader.expected(value, "a plain number, or a mapping such as `{one_of: [eu]}`");
    }
    reader.keys(value, CeilingKey::WORDS);
    Some(value.members().iter().filter_map(|member| bound(reader, field, member)).collect())
}

/// One key of a ceiling that is written as a mapping.
fn bound(reader: &mut Reader, field: &str, Member { key, value, .. }: &Member) -> Option<Ceiling> {
    let items = || value.items().iter().map(Node::to_value).collect();
    match CeilingKey::from_word(key)? {
        CeilingKey::Max => Some(Ceiling::max(field, reader.amount(value)?)),
        CeilingKey::Min => Some(Ceiling::min(field, reader.number(value)?)),
        CeilingKey::Prefix => Some(Ceiling::prefix(field, &reader.name(value, "some text")?)),
        CeilingKey::OneOf | CeilingKey::NotOneOf if value.is_null() => {
            reader.expected(value, "a list")
        }
        CeilingKey::OneOf => reader.ok(value.at, Ceiling::allow(field, items())),
        CeilingKey::NotOneOf => reader.ok(value.at, Ceiling::deny(field, items())),
    }
}
