//! Child within parent, and call within authority, in a file of attenu-guard's.

use std::collections::{HashMap, HashSet};

use subgrant_core::Text;
use subgrant_core::reason::{quoted, shown};
use subgrant_core::time::Timestamp;

use super::authority::{Authority, counts};
use super::{At, Found};
use crate::verdict::counted;
use crate::{Object, Value, Verdict};

#[derive(Default)]
pub(super) struct Tree {
    nodes: HashMap<Text, Node>,
    revoked: HashSet<Text>,
    banned: HashSet<Text>,
    unlisted: u64,
}

#[derive(Default)]
struct Node {
    /// None if it cannot be read.
    authority: Option<Authority>,
    children: Vec<Text>,
    done: bool,
    /// Known only where `ts` is a time rather than a counter.
    deadline: Option<Timestamp>,
    /// How many calls each call limit has counted.
    calls: HashMap<Text, u32>,
}

impl Tree {
    pub(super) fn step(&mut self, at: At<'_>, found: &mut Found, verdict: &mut Verdict) {
        match at.event() {
            "root" => self.define(at, ("authority", "unreadable_authority"), found),
            "spawn" => self.define(at, ("granted", "unreadable_granted"), found),
            "allow" if at.text("policy") == Some("unlisted") => self.unlisted(at, found),
            "allow" => {
                verdict.actions_checked += 1;
                if let Err(why) = self.allow(at, found) {
                    let detail = format!("{} was allowed a call, and {why}", shown(at.get("node")));
                    at.report(&mut found.always, "containment", detail);
                }
            }
            "deny" | "spawn_denied" => verdict.denials += 1,
            "kill" => self.kill(at, found),
            "done" => at
                .text("node")
                .and_then(|n| self.nodes.get_mut(n))
                .into_iter()
                .for_each(|n| n.done = true),
            _ => {}
        }
    }

    pub(super) fn conclude(&self, verdict: &mut Verdict) {
        verdict.nodes = self.nodes.values().filter(|node| node.authority.is_some()).count() as u64;
        if self.unlisted > 0 {
            let calls = counted(self.unlisted, "call", "calls");
            verdict.gap("unlisted", format!("{calls} ran without being judged"));
        }
    }

    fn define(
        &mut self,
        at: At<'_>,
        (member, unreadable): (&str, &'static str),
        found: &mut Found,
    ) {
        let Some(name) = at.text("node") else {
            return at.report(&mut found.always, unreadable, "its `node` is not a string");
        };
        if self.nodes.contains_key(name) {
            return at.report(&mut found.always, "monotonicity", "its node already exists");
        }
        let authority = Authority::read(at.entry.get(member))
            .map_err(|why| {
                at.report(
                    &mut found.always,
                    unreadable,
                    format!("`{member}` cannot be read: {why}"),
                )
            })
            .ok();
        if at.event() == "spawn" {
            self.hand_off(at, authority.as_ref(), found);
            let parent = at.text("parent").and_then(|parent| self.nodes.get_mut(parent));
            parent.into_iter().for_each(|parent| parent.children.push(name.into()));
        }
        let deadline =
            time(at).zip(authority.as_ref().and_then(|a| a.ttl)).map(|(born, ttl)| born.after(ttl));
        self.nodes.insert(name.into(), Node { authority, deadline, ..Node::default() });
    }

    fn hand_off(&self, at: At<'_>, granted: Option<&Authority>, found: &mut Found) {
        let about = |why: &str| format!("the hand-off to {}: {why}", shown(at.get("agent")));
        let Some((name, parent)) =
            at.text("parent").and_then(|name| self.nodes.get_key_value(name))
        else {
            return at.report(
                &mut found.always,
                "monotonicity",
                about("its parent does not exist"),
            );
        };
        if self.revoked.contains(name) {
            return at.report(&mut found.always, "monotonicity", about("its parent was revoked"));
        }
        if at.text("agent").is_some_and(|agent| self.banned.contains(agent)) {
            at.report(&mut found.overlooked, "agent_banned", about("that agent is banned"));
        }
        let (Some(granted), Some(held)) = (granted, &parent.authority) else { return };
        let requested = Authority::read(at.entry.get("requested")).ok();
        if let Some(why) = granted.widening(held) {
            at.report(
                &mut found.always,
                "monotonicity",
                about(&format!("{why}, unlike its parent")),
            );
        } else if let Some(why) = granted.moved(held) {
            at.report(&mut found.fatal, "monotonicity", about(&why));
        } else if let Some(why) = requested.and_then(|requested| granted.beyond_request(&requested))
        {
            at.report(
                &mut found.overlooked,
                "wider_than_requested",
                about(&format!("{why}, unlike its request")),
            );
        }
    }

    fn allow(&mut self, at: At<'_>, found: &mut Found) -> Result<(), String> {
        const NOTHING: &Object = &Object::new();
        let name = at.text("node").ok_or("it is no node")?;
        let Some(Node { authority: Some(authority), done, deadline, calls, .. }) =
            self.nodes.get_mut(name)
        else {
            return Err("it has no authority on record".into());
        };
        if self.revoked.contains(name) {
            return Err("it had been revoked".into());
        }
        let scope = at.text("scope").ok_or("its `scope` is not a string")?;
        let context = match at.get("context") {
            Value::Object(context) => context,
            other if other.is_missing() || [false.into(), 0.into(), "".into()].contains(other) => {
                NOTHING
            }
            _ => return Err("its `context` is not an object".into()),
        };
        if let Some(why) = authority.refusal(scope, context) {
            return Err(why);
        }

        if *done {
            at.report(&mut found.overlooked, "allow_after_done", "its agent had completed");
        }
        if deadline.zip(time(at)).is_some_and(|(deadline, now)| now > deadline) {
            at.report(&mut found.overlooked, "allow_after_expiry", "its agent's time had run out");
        }
        for limit in authority.ceilings.iter().filter(|ceiling| counts(ceiling, scope)) {
            let count = calls.entry(limit.key.clone()).or_default();
            *count = count.saturating_add(1);
            if limit.total().is_some_and(|most| f64::from(*count) > most.get()) {
                at.report(
                    &mut found.overlooked,
                    "call_limit_exceeded",
                    format!("it is call {count} under {limit}"),
                );
            }
        }
        Ok(())
    }

    fn unlisted(&mut self, at: At<'_>, found: &mut Found) {
        self.unlisted += 1;
        if !at
            .text("node")
            .is_some_and(|node| self.nodes.contains_key(node) && !self.revoked.contains(node))
        {
            let detail = "a call ran unjudged for an agent that is revoked or unknown";
            at.report(&mut found.overlooked, "unlisted_without_authority", detail);
        }
    }

    fn kill(&mut self, at: At<'_>, found: &mut Found) {
        let listed =
            || at.get("revoked").as_array().into_iter().flatten().filter_map(Value::as_str);
        self.revoked.extend(listed().map(Text::from));
        self.banned.extend(at.text("agent").map(Text::from));
        // The target of a ban is whoever issued it.
        let target = at.text("target").filter(|_| !at.has("agent"));
        let children =
            listed().filter_map(|name| self.nodes.get(name)).flat_map(|node| &node.children);
        let mut due = children.map(Text::as_str).chain(target);
        if let Some(spared) = due.find(|name| !self.revoked.contains(*name)) {
            at.report(
                &mut found.overlooked,
                "incomplete_kill",
                format!("it spares {}", quoted(spared)),
            );
        }
    }
}

fn time(at: At<'_>) -> Option<Timestamp> {
    at.text("ts")?.parse().ok()
}
