//! A run's state: a fold over its ledger, and the decisions that are made from it.
//!
//! `decide_*` work out an event and change nothing. [`State::apply`] takes in an event that was
//! appended. [`Replay`] decides each recorded event again before applying it.

mod adopt;
mod answer;
mod approval;
mod calls;
mod judge;
mod origin;
mod pending;
mod places;
mod quotas;
mod refunds;
mod replay;
mod snapshot;
mod spooled;
mod token;
mod tree;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use answer::{AnswerFault, FORGED_ANSWER, MAX_NOTE_BYTES};
pub use approval::{Approval, ApprovalStatus};
pub(crate) use calls::REFUSED_ARGUMENT_BYTES;
pub use calls::{CallRequest, Handling};
pub use judge::Charge;
pub use pending::{OutcomeError, Pending};
pub use places::Presence;
pub use quotas::Drawn;
pub use replay::{Replay, check_link};
pub use tree::{Handoff, HandoffKind, SpawnRequest};

use crate::amount::Amount;
use crate::authority::{Authority, Ceiling};
use crate::call::CallId;
use crate::digest::Digest;
use crate::entry::{Entry, Event, Flag, Kill, Link, Origin, Root, Spawn};
use crate::origin::{Needs, Origins};
use crate::policy::{ANY_ROOT, Mode, Policy};
use crate::time::Timestamp;
use crate::{Format, NodeId, Text};

/// All that is known of one run.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct State {
    id: Text,
    #[serde(skip)]
    root: Arc<Root>,
    format: Format,
    /// Tells this run's call ids from another's.
    tag: u64,
    /// The hash of the root entry, which ties a snapshot to the policy that it was folded under.
    first_hash: Digest,
    len: u64,
    head: Digest,
    latest: Timestamp,
    phase: Phase,
    /// Whether the last entry is a checkpoint or the seal.
    is_signed: bool,
    #[serde(skip)]
    nodes: Vec<Node>,
    /// For each banned agent, the subtrees in which it is banned.
    bans: HashMap<Text, Vec<NodeId>>,
    /// Children that have not completed, by parent, the framework's call id and agent.
    #[serde(with = "snapshot::pairs")]
    handoffs: HashMap<(NodeId, Text, Text), NodeId>,
    #[serde(skip)]
    calls: pending::Calls,
    approvals: approval::Approvals,
    flags: HashSet<Flag>,
    /// The ids of the denials that came from a spool.
    spooled: HashSet<u64>,
    tokens: token::Tokens,
    drawn: quotas::AllDrawn,
    refunds: refunds::Refunds,
    needs: Needs,
    marks: Vec<Text>,
    called: adopt::Called,
    #[serde(skip)]
    origins: Origins,
    /// The tool of each call whose result will be read, by the position of its allow.
    awaited_results: HashMap<u64, Text>,
    /// The tools whose description is on the record.
    described: HashSet<Text>,
    /// A node that has struck out and whose `kill` is not yet written, with the scope and count.
    struck_out: Option<(NodeId, Text, u32)>,
}

/// How far along a run is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Phase {
    /// It takes calls.
    Open,
    /// It has ended, and may still be sealed.
    Closed,
    /// It has ended and is signed.
    Sealed,
}

/// One agent instance.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Node {
    /// Its place in the order of creation.
    pub id: NodeId,
    /// None for the root.
    pub parent: Option<NodeId>,
    /// The agent's name.
    pub agent: Text,
    /// What it was asked to do.
    pub task: Text,
    /// The root is at depth 0. A peer that took over by a transfer has its sender's.
    pub depth: u32,
    /// Whether it took over from its parent.
    pub transferred: bool,
    /// What it asked for.
    #[serde(skip)]
    pub requested: Authority,
    /// What it holds.
    #[serde(skip)]
    pub authority: Authority,
    /// When it was created.
    pub born: Timestamp,
    /// The last moment at which it may act: its own or an ancestor's, whichever is earlier.
    pub deadline: Option<Timestamp>,
    /// Whether it or an ancestor was revoked.
    pub revoked: bool,
    /// Whether it has completed.
    pub done: bool,
    /// Its children, oldest first.
    pub children: Vec<NodeId>,
    /// The token that it stands for, in a run that was received.
    pub origin: Option<Arc<Origin>>,
    external_id: Option<Text>,
    /// The children that were live when last counted.
    maybe_live: Vec<NodeId>,
    /// The subtree's total under each of the authority's ceilings. Empty if none keeps a total.
    spent: Vec<Amount>,
    /// What its own calls have used, in a run that may adopt.
    usage: usage::Usage,
    /// The totals that it has kept under an earlier policy, by key. They take in its tokens' shares.
    earlier_totals: BTreeMap<Text, Amount>,
    /// Whether it asked for just what the policy gave its agent, and so for what a new one gives.
    follows_policy: bool,
    /// Whether it began right below a root that only stood for whichever agent was on top.
    was_on_top: bool,
    /// Denials by scope, or under the empty scope where all count together.
    strikes: BTreeMap<Text, u32>,
    pending_calls: usize,
    /// When it last made a call, or else when it was created.
    last_call: Timestamp,
    /// Whether its last call was held for a person.
    was_held: bool,
}

impl Node {
    fn new(id: NodeId, agent: Text, task: Text, authority: Authority, born: Timestamp) -> Node {
        let ceilings = &authority.parts().ceilings;
        let keeps_totals = ceilings.iter().any(|ceiling| ceiling.total().is_some());
        Node {
            id,
            parent: None,
            agent,
            task,
            depth: 0,
            transferred: false,
            born,
            deadline: authority.parts().ttl.map(|ttl| born.after(ttl)),
            revoked: false,
            done: false,
            children: Vec::new(),
            origin: None,
            external_id: None,
            maybe_live: Vec::new(),
            spent: vec![Amount::default(); if keeps_totals { ceilings.len() } else { 0 }],
            usage: usage::Usage::default(),
            earlier_totals: BTreeMap::new(),
            follows_policy: true,
            was_on_top: false,
            strikes: BTreeMap::new(),
            pending_calls: 0,
            last_call: born,
            was_held: false,
            requested: authority.clone(),
            authority,
        }
    }

    /// Whether its time has run out.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.deadline.is_some_and(|deadline| now > deadline)
    }

    /// Whether it may still act.
    #[inline]
    pub fn is_live(&self, now: Timestamp) -> bool {
        !self.revoked && !self.done && !self.is_expired(now)
    }

    /// Each budget and call limit, with what the node's subtree has used of it.
    pub fn totals(&self) -> impl Iterator<Item = (&Ceiling, Amount)> {
        let all = self.authority.parts().ceilings.iter().zip(self.spent.iter().copied());
        all.filter(|(ceiling, _)| ceiling.total().is_some())
    }
}

impl State {
    /// The state after a root entry with this hash.
    pub fn new(id: Text, root: Root, ts: Timestamp, hash: Digest) -> State {
        let (agent, task) = (root.agent.clone(), root.task.clone());
        let first = Node::new(NodeId::ROOT, agent, task, root.authority.clone(), ts);
        let mut tokens = token::Tokens::default();
        tokens.nodes.extend(root.origin.iter().map(|o| (o.token_hash.clone(), NodeId::ROOT)));
        let [a, b, c, d, e, f, ..] = hash.0;
        State {
            id,
            format: root.format,
            tag: u64::from_be_bytes([0, 0, a, b, c, d, e, f]),
            first_hash: hash,
            len: 1,
            head: hash,
            latest: ts,
            phase: Phase::Open,
            is_signed: false,
            nodes: vec![first.received(root.origin.clone())],
            needs: Needs::of(&root),
            marks: root.origin.as_ref().map(|origin| origin.marks.clone()).unwrap_or_default(),
            called: adopt::Called::default(),
            origins: Origins::new(root.salt),
            awaited_results: HashMap::default(),
            described: HashSet::default(),
            root: Arc::new(root),
            bans: HashMap::default(),
            handoffs: HashMap::default(),
            calls: pending::Calls::default(),
            approvals: approval::Approvals::default(),
            flags: HashSet::default(),
            spooled: HashSet::default(),
            tokens,
            drawn: BTreeMap::new(),
            refunds: HashMap::default(),
            struck_out: None,
        }
    }

    /// Takes in an entry that was decided from this state, or that [`Replay`] has checked.
    pub fn apply(&mut self, entry: &Entry, hash: Digest) {
        match &entry.event {
            Event::Allow(allow) => {
                self.note_call(allow.id.node(), entry.ts, &[]);
                self.apply_allow(allow);
            }
            Event::Deny(deny) => {
                self.note_call(deny.id.node(), entry.ts, &deny.reasons);
                self.note_hold(deny, entry.ts, hash);
                self.apply_deny(deny);
            }
            Event::Outcome(outcome) => {
                self.note_outcome(outcome);
                self.apply_refund(outcome);
                self.apply_outcome(outcome.id);
            }
            Event::Told(told) => self.origins.add_message(&told.text, &told.masked),
            Event::Team(_) => {}
            Event::Pause(id) => self.calls.set_paused(*id, true),
            Event::Resume(id) => {
                self.note_reentry(*id);
                self.calls.set_paused(*id, false);
            }
            Event::Adopt(adopt) => self.apply_adopt(adopt),
            Event::Spawn(spawn) => self.apply_spawn(spawn, entry.ts),
            Event::Kill(kill) => self.apply_kill(kill),
            Event::Done(done) => self.apply_done(done.node),
            Event::Answer(answer) => self.approvals.answer(answer, entry.ts),
            Event::Flag(flag) => _ = self.flags.insert(flag.clone()),
            Event::Mint(mint) => self.apply_mint(mint),
            Event::Present(present) => self.apply_present(present, entry.ts),
            Event::Close(_) => self.phase = Phase::Closed,
            Event::Seal(_) => self.phase = Phase::Sealed,
            Event::Root(_) | Event::SpawnDenied(_) | Event::Repair(_) | Event::Checkpoint(_) => {}
        }
        self.is_signed = matches!(entry.event, Event::Checkpoint(_) | Event::Seal(_));
        (self.len, self.head, self.latest) = (self.len + 1, hash, entry.ts);
    }

    fn apply_spawn(&mut self, spawn: &Spawn, now: Timestamp) {
        let Some(parent) = self.node(spawn.parent) else { return };
        let Spawn { agent, task, granted, requested, external_id, .. } = spawn.clone();
        let own = Node::new(spawn.node, agent, task, granted, now).received(spawn.origin.clone());
        let deadline = own.deadline.into_iter().chain(parent.deadline).min();
        let kind = if spawn.transfer { HandoffKind::Transfer } else { HandoffKind::Call };
        let depth = match spawn.origin {
            Some(_) => parent.depth,
            None => self.depth_below(parent, &spawn.agent, kind),
        };
        let was_on_top = parent.id == NodeId::ROOT && parent.agent == ANY_ROOT;
        let follows_policy = requested == self.request_of(&spawn.agent);
        // Pruned only at the limit, so that a hand-off does not have to look at every sibling.
        let at_limit = parent.maybe_live.len() as u64 >= self.root.limits.max_fanout;
        let live = at_limit.then(|| self.live_children(parent, now).collect());

        self.tokens.nodes.extend(spawn.origin.iter().map(|o| (o.token_hash.clone(), spawn.node)));
        if let Some(origin) = &spawn.origin {
            self.add_marks(&origin.marks);
        }
        if let Some(id) = &external_id {
            self.handoffs.insert((spawn.parent, id.clone(), spawn.agent.clone()), spawn.node);
        }
        self.nodes.push(Node {
            parent: Some(spawn.parent),
            depth,
            transferred: spawn.transfer,
            deadline,
            requested,
            external_id,
            follows_policy,
            was_on_top,
            ..own
        });
        if let Some(parent) = self.node_mut(spawn.parent) {
            parent.maybe_live = live.unwrap_or_else(|| std::mem::take(&mut parent.maybe_live));
            parent.maybe_live.extend(spawn.origin.is_none().then_some(spawn.node));
            parent.children.push(spawn.node);
        }
    }

    fn apply_kill(&mut self, kill: &Kill) {
        for id in &kill.revoked {
            self.node_mut(*id).into_iter().for_each(|node| node.revoked = true);
        }
        if let Some(agent) = &kill.agent {
            self.bans.entry(agent.clone()).or_default().push(kill.target);
        }
        self.struck_out = None;
    }

    fn apply_done(&mut self, id: NodeId) {
        let Some(node) = self.node_mut(id) else { return };
        node.done = true;
        if let (Some(parent), Some(external_id)) = (node.parent, node.external_id.clone()) {
            let key = (parent, external_id, node.agent.clone());
            self.handoffs.remove(&key);
        }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The run's terms: what the root entry pinned, as each `adopt` has changed it.
    pub fn root(&self) -> &Arc<Root> {
        &self.root
    }

    /// The format of the next entry, and the rules by which `verify` will judge it.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// The policy that the run has pinned.
    pub fn policy(&self) -> Option<&Policy> {
        self.root.policy.as_deref()
    }

    /// Where the next entry goes.
    #[inline]
    pub fn next_link(&self) -> Link<'_> {
        Link { chain_id: &self.id, format: self.format, seq: self.len, prev_hash: self.head }
    }

    /// Where `event` goes as the next entry. An `adopt` is already in the format that it brings.
    #[inline]
    pub fn link_for(&self, event: &Event) -> Link<'_> {
        match event {
            Event::Adopt(adopt) => Link { format: adopt.format, ..self.next_link() },
            _ => self.next_link(),
        }
    }

    /// How many entries there are.
    pub fn entry_count(&self) -> u64 {
        self.len
    }

    /// The last entry's hash.
    pub fn head(&self) -> Digest {
        self.head
    }

    /// The last entry's time.
    pub fn latest(&self) -> Timestamp {
        self.latest
    }

    /// Whether the run is open, closed or sealed.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Whether a signature covers every entry so far.
    pub fn is_signed(&self) -> bool {
        self.is_signed
    }

    /// Every node, in order of creation.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// One node.
    #[inline]
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.index())
    }

    /// A node and then its ancestors, up to the root.
    pub fn lineage(&self, id: NodeId) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.node(id), |node| self.node(node.parent?))
    }

    /// Whether `id` is `top` or lies below it.
    pub fn is_under(&self, id: NodeId, top: NodeId) -> bool {
        self.lineage(id).any(|node| node.id == top)
    }

    /// Whether this gap is already on the record.
    pub fn has_flag(&self, flag: &Flag) -> bool {
        self.flags.contains(flag)
    }

    fn node_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(id.index())
    }

    fn observes(&self) -> bool {
        self.root.mode == Mode::Observe
    }

    fn next_call_id(&self, node: NodeId) -> CallId {
        CallId::new(self.tag, node, self.len)
    }
}
