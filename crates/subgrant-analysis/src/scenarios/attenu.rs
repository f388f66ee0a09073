//! attenu-guard's scenario files: a root, delegations, then checks. Unknown members are ignored.

use std::collections::HashMap;

use subgrant::internal::source::{Node, Problem, Reader};
use subgrant::{Authority, Call, Guard, Object, Value};
use subgrant_core::Text;
use subgrant_core::authority::Ceiling;

use super::{Assertion, Scenario, steps};
use crate::Verdict;

pub(super) fn play(top: &Node) -> Result<Scenario, Vec<Problem>> {
    let mut reader = Reader::default();
    let assertions = assertions(&mut reader, top).filter(|_| reader.problems.is_empty());
    assertions.map(|assertions| Scenario { name: None, assertions }).ok_or(reader.problems)
}

fn assertions(reader: &mut Reader, top: &Node) -> Option<Vec<Assertion>> {
    let mut nodes = HashMap::from([(Text::new("root"), root(reader, top.get("root")?)?)]);
    for entry in list(top, "delegations") {
        let name = needed_text(reader, entry, "as")?;
        let parent = match given(entry, "from") {
            Some(from) => known(reader, from, &nodes)?,
            None => nodes.get("root")?,
        };
        let (agent, task) =
            (text_or(reader, entry, "agent", &name)?, text_or(reader, entry, "task", &name)?);
        let request = authority(reader, given(entry, "attenuate"))?;
        let child = reader.ok(entry.at, parent.delegate(&agent, &request, &task))?;
        if nodes.insert(name.clone(), child).is_some() {
            reader.fault(entry.at, format!("there is already a node called `{name}`"));
        }
    }
    list(top, "assertions").iter().map(|entry| assertion(reader, entry, &nodes)).collect()
}

fn root(reader: &mut Reader, entry: &Node) -> Option<Guard> {
    let agent = needed_text(reader, entry, "agent")?;
    let mut issue = Guard::issue(&agent, &authority(reader, given(entry, "authority"))?);
    if let Some(depth) = given(entry, "max_depth") {
        issue = issue.max_depth(reader.count(depth, 0)?.into());
    }
    if let Some(children) = given(entry, "max_fanout") {
        issue = issue.max_fanout(reader.count(children, 0)?.into());
    }
    reader.ok(entry.at, issue.start())
}

fn authority(reader: &mut Reader, block: Option<&Node>) -> Option<Authority> {
    let Some(block) = block else { return Some(Authority::default()) };
    reader.mapping(block, "a mapping of `scopes`, `ceilings` and `ttl`");
    let scopes: Option<Vec<Text>> =
        list(block, "scopes").iter().map(|s| reader.name(s, "a scope")).collect();
    let mut builder = Authority::builder().scopes(scopes?);
    for constraint in list(block, "ceilings") {
        let members =
            constraint.members().iter().filter(|m| Ceiling::WIRE_MEMBERS.contains(&m.key.as_str()));
        let wire: Object =
            members.map(|member| (member.key.clone(), member.value.to_value())).collect();
        builder = builder.ceiling(Ok(reader.ok(constraint.at, Ceiling::from_wire(&wire.into()))?));
    }
    if let Some(ttl) = given(block, "ttl") {
        builder = builder.ttl(reader.duration(ttl)?.get());
    }
    reader.ok(block.at, builder.build())
}

fn assertion(reader: &mut Reader, entry: &Node, nodes: &HashMap<Text, Guard>) -> Option<Assertion> {
    let node = reader.needed(entry, "node", "root")?;
    let guard = known(reader, node, nodes)?;
    let check = reader.needed(entry, "check", "{scope: crm.read}")?;
    let scope = needed_text(reader, check, "scope")?;
    let mut call = Call::new(&scope);
    for member in given(check, "context").map_or(&[][..], |node| reader.mapping(node, "a mapping"))
    {
        call = call.context(&member.key, member.value.to_value());
    }
    if let Some(Value::String(tool)) = check.get("tool").and_then(Node::scalar) {
        call = call.tool(tool);
    }
    let expect = reader.needed(entry, "expect", "allow")?;
    let decision = guard.check(call);
    Some(Assertion {
        node: node.spelling()?.to_string(),
        action: scope.into(),
        expect: steps::verdict(reader, expect, &[Verdict::Allow, Verdict::Deny])?,
        because: given(entry, "because")
            .and_then(|code| reader.name(code, "a reason code"))
            .map(Into::into),
        actual: if decision.is_allowed() { Verdict::Allow } else { Verdict::Deny },
        reasons: decision.reasons().into(),
    })
}

fn known<'a>(
    reader: &mut Reader,
    node: &Node,
    nodes: &'a HashMap<Text, Guard>,
) -> Option<&'a Guard> {
    let name = reader.name(node, "a node's name")?;
    if !nodes.contains_key(&name) {
        let mut names: Vec<&str> = nodes.keys().map(Text::as_str).collect();
        names.sort_unstable();
        reader.unknown(node.at, "node", &name, &names);
    }
    nodes.get(&name)
}

fn given<'a>(entry: &'a Node, key: &str) -> Option<&'a Node> {
    entry.get(key).filter(|node| !node.is_null())
}

fn list<'a>(entry: &'a Node, key: &str) -> &'a [Node] {
    entry.get(key).map_or(&[], Node::items)
}

fn needed_text(reader: &mut Reader, entry: &Node, key: &str) -> Option<Text> {
    let node = reader.needed(entry, key, "<name>")?;
    reader.name(node, "a name")
}

fn text_or(reader: &mut Reader, entry: &Node, key: &str, default: &Text) -> Option<Text> {
    given(entry, key).map_or_else(|| Some(default.clone()), |node| reader.name(node, "some text"))
}
