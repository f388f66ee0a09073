//! One random story, played on the engine under two policies at once.
//!
//! A step takes effect only where the new policy allows it. Otherwise a call that the new policy
//! denies would spend the old one's budget alone, and the next call would look like a gain.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde_json::{Value as Json, json};
use subgrant::{Decision, Gate, Guard, Policy, ReasonCode, Store, ToolCall};

use super::policies::{AGENTS, TOOLS};

/// What became of the calls and hand-offs.
#[derive(Debug, Default)]
pub(super) struct Counts {
    /// By the old policy, and so by the new.
    pub(super) denied: usize,
    /// By the new policy, and so by the old.
    pub(super) allowed: usize,
    /// The new policy was the stricter.
    pub(super) lost: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Verdict {
    Deny,
    Ask,
    Allow,
}

/// How a story is told.
pub(super) struct Telling {
    /// What calls, results and the user's words are made of.
    pub(super) values: Vec<Json>,
    /// Until this step, calls are only asked about.
    pub(super) first_effect: usize,
}

/// The steps that led to a gain.
type Outcome<T = ()> = Result<T, Vec<String>>;

/// One agent under each policy.
#[derive(Clone)]
struct Agent {
    old: Guard,
    new: Guard,
}

struct Story<'a> {
    agents: Vec<Agent>,
    seconds: Arc<AtomicU64>,
    steps: Vec<String>,
    /// Arguments that the new policy let through. A gain is most often one argument away from these.
    passing: Vec<Json>,
    values: Vec<Json>,
    rng: &'a mut Rng,
    counts: &'a mut Counts,
}

pub(super) fn compare(
    old: &Policy,
    new: &Policy,
    telling: &Telling,
    rng: &mut Rng,
    counts: &mut Counts,
) -> Outcome {
    let seconds = Arc::new(AtomicU64::new(1_800_000_000));
    let root = Agent { old: start(old, &seconds), new: start(new, &seconds) };
    let (passing, values) = (vec![json!({})], telling.values.clone());
    let mut story =
        Story { agents: vec![root], seconds, steps: Vec::new(), passing, values, rng, counts };
    for step in 0..300 {
        let who = story.rng.usize(..story.agents.len());
        // What wears an agent out comes late, so that most calls meet the rules.
        match (story.rng.u32(..100), step > 200) {
            (..4, _) => story.hand_off(who)?,
            (4..8, true) => story.wait(),
            (8..12, true) => story.strike(who),
            (12..60, true) => story.call(who)?,
            (60..62, _) => story.tell(),
            (62, _) if step > telling.first_effect => story.check_scope(who),
            (63..70, _) if step > telling.first_effect => story.call(who)?,
            _ => _ = story.try_call(who)?,
        }
    }
    Ok(())
}

fn start(policy: &Policy, seconds: &Arc<AtomicU64>) -> Guard {
    let seconds = seconds.clone();
    let now = move || SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.load(Ordering::Relaxed));
    let gate = Gate::builder().policy(policy.clone()).store(Store::memory()).clock(now);
    gate.build().unwrap().run(None, None).unwrap().root().clone()
}

fn verdict(decision: &Decision) -> Verdict {
    match decision.code() {
        None => Verdict::Allow,
        Some(ReasonCode::ApprovalRequired) => Verdict::Ask,
        Some(_) => Verdict::Deny,
    }
}

impl Story<'_> {
    fn judge(&mut self, step: impl Fn() -> String, old: Verdict, new: Verdict) -> Outcome {
        if new > old {
            self.steps.push(format!("{}: was {old:?}, now {new:?}", step()));
            return Err(self.steps.clone());
        }
        self.counts.denied += usize::from(old == Verdict::Deny);
        self.counts.allowed += usize::from(new == Verdict::Allow);
        self.counts.lost += usize::from(new < old);
        Ok(())
    }

    fn hand_off(&mut self, who: usize) -> Outcome {
        // An agent that has ended sooner frees its place, as it could have by completing.
        for agent in &self.agents {
            let asked = agent.new.would_delegate("nobody");
            if matches!(asked.code(), Some(ReasonCode::TtlExpired | ReasonCode::ChainRevoked)) {
                agent.old.complete().unwrap();
            }
        }
        let (Agent { old, new }, to) = (self.agents[who].clone(), self.rng.choice(AGENTS).unwrap());
        let step = || format!("{who} hands off to {to}");
        let now = verdict(&new.would_delegate(to));
        self.judge(step, verdict(&old.would_delegate(to)), now)?;
        if now == Verdict::Allow {
            let [old, new] = [old, new].map(|parent| parent.handoff(to, "", None).unwrap());
            self.agents.push(Agent { old, new });
            self.steps.push(step());
        }
        Ok(())
    }

    fn wait(&mut self) {
        self.seconds.fetch_add(40, Ordering::Relaxed);
        self.steps.push("40 seconds pass".into());
    }

    fn tell(&mut self) {
        let text = format!("use {}", self.rng.choice(&self.values).unwrap());
        let Agent { old, new } = &self.agents[0];
        old.run().told(&text).unwrap();
        new.run().told(&text).unwrap();
        self.steps.push(format!("the user says {text}"));
    }

    /// A check that names no tool sets the marks of all the tools of its scope.
    fn check_scope(&mut self, who: usize) {
        let scope = self.rng.choice(["pay.send", "pay.back"]).unwrap();
        let Agent { old, new } = &self.agents[who];
        if old.would_allow(scope).is_allowed() && new.would_allow(scope).is_allowed() {
            assert!(old.check(scope).is_allowed() && new.check(scope).is_allowed());
            self.steps.push(format!("{who} checks {scope}"));
        }
    }

    fn strike(&mut self, who: usize) {
        let scope = self.rng.choice(["never.held", "never.given"]).unwrap();
        let Agent { old, new } = &self.agents[who];
        assert!(!old.check(scope).is_allowed() && !new.check(scope).is_allowed());
        self.steps.push(format!("{who} is denied {scope}"));
    }

    fn arguments(&mut self) -> Json {
        let mut args = self.rng.choice(&self.passing).unwrap().clone();
        for _ in 0..self.rng.u32(1..=2) {
            let name = self.rng.choice(["x", "x", "x", "y", "y", "y", "z", "x.a"]).unwrap();
            match self.rng.u32(..7) {
                5 | 6 => {
                    let field = self.rng.choice(["a", "a", "b", "c"]).unwrap();
                    let among = if self.rng.bool() { 3 } else { self.values.len() };
                    if !args["x"].is_object() {
                        args["x"] = json!({});
                    }
                    args["x"][field] = self.values[self.rng.usize(..among)].clone();
                }
                0 => _ = args.as_object_mut().unwrap().remove(name),
                1 | 2 => args[name] = self.values[self.rng.usize(..3)].clone(),
                _ => args[name] = self.rng.choice(&self.values).unwrap().clone(),
            }
        }
        args
    }

    /// Asks about a call without making it. Gives the call, if both policies let it go on alike.
    fn try_call(&mut self, who: usize) -> Outcome<Option<(ToolCall, String)>> {
        let (tool, args) = (
            TOOLS[self.rng.choice([0, 0, 0, 0, 1, 1, 1, 1, 2, 3, 4, 5]).unwrap()],
            self.arguments(),
        );
        let call = ToolCall::new(tool, args.clone());
        let step = || format!("{who} calls {tool} with {args}");
        let Agent { old, new } = &self.agents[who];
        let (was, now) = (verdict(&old.would_admit(&call)), verdict(&new.would_admit(&call)));
        self.judge(step, was, now)?;
        if now == Verdict::Deny {
            return Ok(None);
        }
        self.passing.push(args.clone());
        Ok((was == now).then(|| (call, step())))
    }

    fn call(&mut self, who: usize) -> Outcome {
        let Some((call, step)) = self.try_call(who)? else { return Ok(()) };
        let Agent { old, new } = self.agents[who].clone();
        self.steps.push(step.clone());
        if verdict(&new.would_admit(&call)) == Verdict::Ask {
            for guard in [&old, &new] {
                let held = guard.admit(call.clone()).approval().unwrap().id.clone();
                guard.run().approve(&held, "a person").unwrap();
            }
            self.wait();
        }
        let now = verdict(&new.would_admit(&call));
        self.judge(|| step.clone(), verdict(&old.would_admit(&call)), now)?;
        if now == Verdict::Allow {
            let [a, b] = [(); 2].map(|()| self.rng.choice(&self.values).unwrap());
            let result = json!({"a": a, "b": b});
            for guard in [old, new] {
                let permit = guard.admit(call.clone());
                assert!(permit.is_allowed());
                permit.finish_with(result.clone()).unwrap();
            }
            self.steps.push(format!("it gives {result}"));
        }
        Ok(())
    }
}
