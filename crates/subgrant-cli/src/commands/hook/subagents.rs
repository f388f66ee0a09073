//! Sub-agents: their hand-offs, their identity and their ends.

use subgrant::{Error, Guard, Object, Value};
use subgrant_core::entry::FlagKind;

use super::event::Event;
use super::links::{Links, Start};
use super::{Conversation, Result, Verdict};

/// What Claude Code starts when a call names no type.
const DEFAULT_TYPE: &str = "general-purpose";

impl Conversation {
    /// Every node that the event's agent may be, its own first. There is none if it is unknown
    /// or has stopped.
    pub(super) fn identities(&self, event: &Event) -> Result<Vec<Guard>> {
        let Some(id) = &event.agent_id else { return Ok(vec![self.run.root().clone()]) };
        // Its node may be kept live for another sub-agent that could be that node.
        self.notes.links(|links| match links.has_stopped(id) {
            true => Ok(Vec::new()),
            false => self.report_in(links, id, event),
        })
    }

    pub(super) fn hand_off(
        &self,
        event: &Event,
        senders: &[Guard],
        input: &Object,
    ) -> Result<Verdict> {
        let agent = match input.get("subagent_type") {
            None | Some(Value::Null) => DEFAULT_TYPE,
            Some(named) => named.as_str().ok_or("the call's `subagent_type` is not text")?,
        };
        let task = ["description", "prompt"].iter().find_map(|key| input.get(key)?.as_str());
        self.notes.links(|links| {
            if let (None, Some(prompt)) = (&event.agent_id, &event.prompt_id) {
                self.complete(&links.move_on(prompt))?;
            }
            match self.start(
                senders,
                agent,
                task.unwrap_or_default(),
                event.tool_use_id.as_deref(),
            )? {
                Ok(nodes) => links.announce(Start::new(event, agent, nodes)),
                Err(refusal) => return Ok(Verdict::Deny(refusal)),
            }
            Ok(Verdict::Pass)
        })
    }

    pub(super) fn after_hand_off(&self, event: &Event, succeeded: bool) -> Result {
        let (parent, Some(call)) = (event.agent_id.as_deref(), &event.tool_use_id) else {
            return Ok(());
        };
        self.notes.links(|links| match &event.started {
            Some(child) if succeeded => {
                links.link(parent, call, child);
                self.complete(&links.ended_by(parent, call))
            }
            _ if succeeded => Ok(()),
            _ => self.complete(&links.fail(parent, call)),
        })
    }

    pub(super) fn subagent_started(&self, event: &Event) -> Result {
        let id = event.agent_id.as_deref().ok_or("the event lacks its `agent_id`")?;
        self.notes.links(|links| {
            links.resume(id).into_iter().try_for_each(|start| self.start_again(links, start))?;
            self.report_in(links, id, event).map(drop)
        })
    }

    pub(super) fn subagent_stopped(&self, event: &Event) -> Result {
        let id = event.agent_id.as_deref().ok_or("the event lacks its `agent_id`")?;
        self.notes.links(|links| self.complete(&links.stop(id)))
    }

    fn report_in(&self, links: &mut Links, id: &str, event: &Event) -> Result<Vec<Guard>> {
        let is_new = links.nodes_of(id).is_empty();
        links.bind(id, event.agent_type.as_deref().unwrap_or_default(), None);
        let guards = self.guards(&links.nodes_of(id))?;
        if let Some(own) = guards.first().filter(|_| is_new && guards.len() > 1) {
            own.flag(
                FlagKind::AmbiguousParent,
                guards.iter().map(|guard| guard.node_id().into()).collect(),
            )?;
        }
        Ok(guards)
    }

    /// A sub-agent that is resumed after it completed is a new hand-off from the same parent.
    fn start_again(&self, links: &mut Links, at: usize) -> Result {
        let Some(start) = links.start(at).cloned() else { return Ok(()) };
        for guard in self.guards(&start.nodes)? {
            if !guard.is_complete()? || guard.is_revoked()? {
                return Ok(());
            }
        }
        let senders = match &start.parent {
            Some(parent) => self.guards(&links.nodes_of(parent))?,
            None => vec![self.run.root().clone()],
        };
        if let (Ok(nodes), Some(start)) =
            (self.start(&senders, &start.agent, "resumed", None)?, links.start(at))
        {
            start.nodes = nodes;
        }
        Ok(())
    }

    /// Starts `agent` under each sender, or under none and says why.
    fn start(
        &self,
        senders: &[Guard],
        agent: &str,
        task: &str,
        call: Option<&str>,
    ) -> Result<std::result::Result<Vec<String>, String>> {
        let mut nodes = Vec::new();
        for sender in senders {
            match sender.handoff(agent, task, call) {
                Ok(child) => nodes.push(child.node_id()),
                Err(Error::Refused(refusal))
                    if refusal.reason.code != subgrant::ReasonCode::StoreUnavailable =>
                {
                    self.complete(&nodes)?;
                    return Ok(Err(refusal.to_string()));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Ok(nodes))
    }

    fn complete(&self, nodes: &[String]) -> Result {
        self.guards(nodes)?.iter().try_for_each(|guard| Ok(guard.complete().map(drop)?))
    }

    fn guards(&self, nodes: &[String]) -> Result<Vec<Guard>> {
        nodes.iter().map(|node| Ok(self.run.root().at(node)?)).collect()
    }
}
