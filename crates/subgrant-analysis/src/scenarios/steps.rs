//! Reading our own scenario files. An unknown key is an error, since it may be a lost assertion.

use std::time::Duration;

use subgrant::internal::source::{Node, Position, Reader};
use subgrant::{Object, ReasonCode, Value};
use subgrant_core::Text;

use crate::Verdict;

/// Each action, with the other keys that its step takes.
const ACTIONS: &[(&str, &[&str])] = &[
    ("call", &["agent", "args", "context", "result", "expect", "because"]),
    ("handoff", &["agent", "as", "expect", "because"]),
    ("revoke", &[]),
    ("complete", &[]),
    ("approve", &[]),
    ("reject", &[]),
    ("wait", &[]),
    ("told", &[]),
];

pub(super) struct Script {
    pub(super) name: Option<Text>,
    /// The values of the policy's variables. `principal` is one of them.
    pub(super) vars: Object,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub(super) at: Position,
    /// The node that acts or is acted on. None is the root.
    pub(super) node: Option<Text>,
    pub(super) action: Action,
}

pub(super) enum Action {
    Call {
        tool: Text,
        args: Value,
        context: Object,
        /// What its body gives back, if it is allowed.
        result: Value,
        expected: Expected,
    },
    Handoff {
        agent: Text,
        name: Text,
        expected: Expected,
    },
    Revoke,
    Complete,
    /// Approves the node's last held call.
    Approve,
    /// Rejects it.
    Reject,
    Wait(Duration),
    /// The user says this.
    Told(Text),
}

pub(super) struct Expected {
    pub(super) verdict: Verdict,
    pub(super) because: Option<Text>,
}

/// The file's scenarios: those under `scenarios`, or else its own `steps`.
pub(super) fn read(reader: &mut Reader, top: &Node) -> Vec<Script> {
    let Some(scenarios) = top.get("scenarios") else {
        reader.keys(top, &["policy", "within", "name", "principal", "vars", "steps", "scenarios"]);
        return vec![script(reader, top, Object::new())];
    };
    reader.keys(top, &["policy", "within", "principal", "vars", "scenarios"]);
    let shared = with_vars(reader, top, Object::new());
    let read = |entry| {
        reader.keys(entry, &["name", "principal", "vars", "steps"]);
        script(reader, entry, shared.clone())
    };
    scenarios.items().iter().map(read).collect()
}

/// `vars`, with those that `entry` gives in their place.
fn with_vars(reader: &mut Reader, entry: &Node, mut vars: Object) -> Object {
    if let Some(given) = entry.get("vars") {
        for member in reader.mapping(given, "a mapping from each variable to its value") {
            vars.insert(member.key.clone(), member.value.to_value());
        }
    }
    if let Some(name) = entry.get("principal").and_then(|it| reader.name(it, "some text")) {
        vars.insert("principal", name);
    }
    vars
}

fn script(reader: &mut Reader, entry: &Node, shared: Object) -> Script {
    let vars = with_vars(reader, entry, shared);
    let name = entry.get("name").and_then(|name| reader.name(name, "some text"));
    let steps = reader.needed(entry, "steps", "[{call: <tool>, expect: allow}]");
    Script {
        vars,
        name,
        steps: steps.map_or(&[][..], Node::items).iter().filter_map(|n| step(reader, n)).collect(),
    }
}

fn step(reader: &mut Reader, entry: &Node) -> Option<Step> {
    let Some((verb, others, object)) =
        ACTIONS.iter().find_map(|(verb, keys)| Some((*verb, *keys, entry.get(verb)?)))
    else {
        let verbs: Vec<&str> = ACTIONS.iter().map(|(verb, _)| *verb).collect();
        reader.fault(entry.at, format!("a step needs one of {}", verbs.join(", ")));
        return None;
    };
    reader.keys(entry, &[&[verb], others].concat());
    let actor = entry.get("agent").and_then(|agent| reader.name(agent, "an agent's name"));
    if verb == "wait" {
        let action = Action::Wait(Duration::from_secs_f64(reader.duration(object)?.get()));
        return Some(Step { at: entry.at, node: None, action });
    }
    if verb == "told" {
        let action = Action::Told(reader.name(object, "what the user says")?);
        return Some(Step { at: entry.at, node: None, action });
    }
    let object = reader.name(object, "a name")?;
    let (node, action) = match verb {
        "call" => {
            let context =
                entry.get("context").map_or(&[][..], |node| reader.mapping(node, "a mapping"));
            let context = context.iter().map(|m| (m.key.clone(), m.value.to_value())).collect();
            let args = entry.get("args").map(Node::to_value).unwrap_or_default();
            let result = entry.get("result").map(Node::to_value).unwrap_or_default();
            reader.needed(entry, "expect", "allow")?;
            let expected = expected(reader, entry, &[Verdict::Allow, Verdict::Deny, Verdict::Ask])?;
            (actor, Action::Call { tool: object, args, context, result, expected })
        }
        "handoff" => {
            let name =
                entry.get("as").map_or(Some(object.clone()), |name| reader.name(name, "a name"))?;
            let expected = expected(reader, entry, &[Verdict::Allow, Verdict::Deny])?;
            (actor, Action::Handoff { agent: object, name, expected })
        }
        "revoke" => (Some(object), Action::Revoke),
        "complete" => (Some(object), Action::Complete),
        "approve" => (Some(object), Action::Approve),
        _ => (Some(object), Action::Reject),
    };
    Some(Step { at: entry.at, node, action })
}

fn expected(reader: &mut Reader, entry: &Node, verdicts: &[Verdict]) -> Option<Expected> {
    let verdict =
        entry.get("expect").map_or(Some(Verdict::Allow), |node| verdict(reader, node, verdicts))?;
    let Some(because) = entry.get("because") else {
        return Some(Expected { verdict, because: None });
    };
    if verdict == Verdict::Allow {
        reader.fault(because.at, "`because` goes with `expect: deny`");
    }
    let codes: Vec<&str> = ReasonCode::ALL.iter().map(ReasonCode::as_str).collect();
    Some(Expected { verdict, because: Some(reader.word(because, "reason code", &codes)?) })
}

/// Reads one of `possible`.
pub(super) fn verdict(reader: &mut Reader, node: &Node, possible: &[Verdict]) -> Option<Verdict> {
    let words: Vec<&str> = possible.iter().map(|verdict| verdict.as_str()).collect();
    let word = reader.word(node, "verdict", &words)?;
    possible.iter().copied().find(|verdict| verdict.as_str() == word)
}
