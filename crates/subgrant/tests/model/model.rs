//! The rules with no meet and no running state: a call is put to each request on its chain in turn.

use serde_json::json;
use subgrant::{Authority, Call, Egress, Value};

pub(crate) const LEVELS: [(&str, Egress); 3] =
    [("none", Egress::None), ("internal", Egress::Internal), ("any", Egress::Any)];

/// A scope, and the most that its `amount` argument may be.
pub(crate) type Grant = (&'static str, Option<i32>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Request {
    pub(crate) scopes: Vec<Grant>,
    pub(crate) hands_down: Vec<Grant>,
    pub(crate) rows: Option<i32>,
    pub(crate) egress: Option<usize>,
    pub(crate) regions: Option<Vec<&'static str>>,
    pub(crate) budget_cents: Option<i32>,
    pub(crate) calls: Option<(i32, Option<&'static str>)>,
    pub(crate) ttl: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attempt {
    pub(crate) scope: &'static str,
    pub(crate) amount: Option<i32>,
    pub(crate) rows: Option<i32>,
    pub(crate) egress: Option<usize>,
    pub(crate) region: Option<&'static str>,
    pub(crate) cents: Option<i32>,
}

fn covers(held: &str, scope: &str) -> bool {
    held == scope || held.strip_suffix('*').is_some_and(|stem| scope.starts_with(stem))
}

fn grants(grants: &[Grant], attempt: &Attempt) -> Option<bool> {
    let bearing: Vec<_> = grants.iter().filter(|(held, _)| covers(held, attempt.scope)).collect();
    let fits =
        |most: Option<i32>| most.is_none_or(|most| attempt.amount.is_some_and(|n| n <= most));
    (!bearing.is_empty()).then(|| bearing.iter().all(|(_, most)| fits(*most)))
}

impl Request {
    pub(crate) fn lets_itself(&self, attempt: &Attempt) -> bool {
        grants(&self.scopes, attempt) == Some(true) && self.is_within_ceilings(attempt)
    }

    pub(crate) fn lets_descendants(&self, attempt: &Attempt) -> bool {
        let granted = grants(&self.hands_down, attempt).or(grants(&self.scopes, attempt));
        granted == Some(true) && self.is_within_ceilings(attempt)
    }

    fn is_within_ceilings(&self, attempt: &Attempt) -> bool {
        self.rows.zip(attempt.rows).is_none_or(|(most, rows)| (0..=most).contains(&rows))
            && self.budget_cents.zip(attempt.cents).is_none_or(|(most, n)| (0..=most).contains(&n))
            && self.egress.zip(attempt.egress).is_none_or(|(most, level)| level <= most)
            && self.regions.as_ref().zip(attempt.region).is_none_or(|(all, one)| all.contains(&one))
    }

    fn affords(&self, made: &[&Attempt]) -> bool {
        let cents: i32 = made.iter().filter_map(|call| call.cents).sum();
        let count = |only: Option<&str>| {
            made.iter().filter(|call| only.is_none_or(|only| covers(only, call.scope))).count()
        };
        self.budget_cents.is_none_or(|most| cents <= most)
            && self.calls.is_none_or(|(most, only)| count(only) <= most as usize)
    }

    pub(crate) fn authority(&self) -> Authority {
        let rules = |most: &Option<i32>| {
            Value::from(most.map(|most| json!({"args": {"amount": {"max": most}}})))
        };
        let mut all = Authority::builder();
        all = self.scopes.iter().fold(all, |all, (scope, most)| all.scope_with(scope, rules(most)));
        all = self
            .hands_down
            .iter()
            .fold(all, |all, (scope, most)| all.hands_down_with(scope, rules(most)));
        all = self.rows.into_iter().fold(all, |all, rows| all.row_limit(rows));
        all = self.egress.into_iter().fold(all, |all, level| all.egress(LEVELS[level].1));
        all = self.regions.iter().fold(all, |all, regions| all.allow("region", regions.clone()));
        all = self
            .budget_cents
            .into_iter()
            .fold(all, |all, cents| all.budget("spend", dollars(cents)));
        all = self.calls.into_iter().fold(all, |all, (most, only)| all.call_limit(most, only));
        self.ttl.into_iter().fold(all, |all, ttl| all.ttl(ttl)).build().unwrap()
    }
}

fn dollars(cents: i32) -> f64 {
    f64::from(cents) / 100.0
}

impl Attempt {
    pub(crate) fn call(&self) -> Call {
        Call::new(self.scope)
            .arg("amount", self.amount)
            .context("rows", self.rows)
            .context("egress", self.egress.map(|level| LEVELS[level].0))
            .context("region", self.region)
            .context("spend", self.cents.map(dollars))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) depth: usize,
    pub(crate) fanout: usize,
    pub(crate) agents: usize,
    pub(crate) strikes: Option<u32>,
}

struct Node {
    parent: Option<usize>,
    agent: &'static str,
    request: Request,
    born: u64,
    revoked: bool,
    done: bool,
    banned: Vec<&'static str>,
    denials: u32,
}

pub(crate) struct Model {
    pub(crate) now: u64,
    limits: Limits,
    nodes: Vec<Node>,
    made: Vec<(usize, Attempt)>,
}

impl Model {
    pub(crate) fn new(request: Request, limits: Limits) -> Model {
        let mut model = Model { now: 0, limits, nodes: vec![], made: vec![] };
        model.add(None, "root", request);
        model
    }

    fn add(&mut self, parent: Option<usize>, agent: &'static str, request: Request) {
        let (born, banned) = (self.now, vec![]);
        self.nodes.push(Node {
            parent,
            agent,
            request,
            born,
            revoked: false,
            done: false,
            banned,
            denials: 0,
        });
    }

    /// The node, then its ancestors.
    fn lineage(&self, node: usize) -> Vec<usize> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent).collect()
    }

    pub(crate) fn chain(&self, node: usize) -> Vec<Request> {
        self.lineage(node).iter().map(|above| self.nodes[*above].request.clone()).collect()
    }

    fn is_live(&self, node: usize) -> bool {
        let has_time =
            |it: &Node| it.request.ttl.is_none_or(|ttl| self.now - it.born <= ttl.into());
        let lineage = self.lineage(node);
        !self.nodes[node].done
            && lineage.iter().map(|n| &self.nodes[*n]).all(|it| !it.revoked && has_time(it))
    }

    pub(crate) fn check(&mut self, node: usize, attempt: &Attempt) -> bool {
        let allowed = self.is_live(node)
            && self.lineage(node).into_iter().all(|above| {
                let request = &self.nodes[above].request;
                let below = self.made.iter().filter(|(by, _)| self.lineage(*by).contains(&above));
                let made: Vec<_> = below.map(|(_, call)| call).chain([attempt]).collect();
                let lets =
                    if above == node { Request::lets_itself } else { Request::lets_descendants };
                lets(request, attempt) && request.affords(&made)
            });
        if allowed {
            self.made.push((node, attempt.clone()));
        } else {
            let node = &mut self.nodes[node];
            node.denials += 1;
            node.revoked |= self.limits.strikes.is_some_and(|n| node.denials >= n);
        }
        allowed
    }

    pub(crate) fn delegate(
        &mut self,
        parent: usize,
        agent: &'static str,
        request: Request,
    ) -> bool {
        let lineage = self.lineage(parent);
        let children = (0..self.nodes.len()).filter(|n| self.nodes[*n].parent == Some(parent));
        let accepted = self.is_live(parent)
            && lineage.iter().all(|above| !self.nodes[*above].banned.contains(&agent))
            && lineage.len() <= self.limits.depth
            && children.filter(|child| self.is_live(*child)).count() < self.limits.fanout
            && self.nodes.len() < self.limits.agents;
        if accepted {
            self.add(Some(parent), agent, request);
        }
        accepted
    }

    pub(crate) fn revoke(&mut self, by: usize, target: usize) -> bool {
        let accepted = self.lineage(target).contains(&by);
        self.nodes[target].revoked |= accepted;
        accepted
    }

    pub(crate) fn ban(&mut self, by: usize, agent: &'static str) {
        self.nodes[by].banned.push(agent);
        for node in 0..self.nodes.len() {
            if self.nodes[node].agent == agent {
                self.revoke(by, node);
            }
        }
    }

    pub(crate) fn complete(&mut self, node: usize) {
        self.nodes[node].done = true;
    }
}
