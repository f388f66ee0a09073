//! The held calls that people answered, each with what its run knew when it was held.

use std::collections::HashMap;
use std::rc::Rc;

use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::authority::ArgConstraint;
use subgrant_core::call::JudgedCall;
use subgrant_core::entry::{Deny, Event};
use subgrant_core::origin::{Given, Grounds, Origins};
use subgrant_core::rule::Cause;
use subgrant_core::state::State;

use crate::Ledger;
use crate::error::Result;
use crate::recording::{Arguments, chain_to};

#[derive(Default)]
pub(super) struct Answers {
    pub(super) approved: Vec<HeldCall>,
    /// Those that were rejected, or whose approval was taken back.
    pub(super) rejected: Vec<HeldCall>,
}

pub(super) struct HeldCall {
    pub(super) run: String,
    pub(super) seq: u64,
    pub(super) chain: Vec<Text>,
    /// The call as the run's own policy saw it.
    pub(super) judged: JudgedCall,
    /// Its arguments by the tool's own names, as the approver saw them.
    pub(super) given: Object,
    /// The tool's defaults that a rule read, by the rules' names.
    pub(super) defaults: Object,
    /// The argument or field whose value held it.
    pub(super) held_for: Option<Text>,
    /// The values of the run's variables.
    pub(super) vars: Object,
    marks: Vec<Text>,
    origins: Rc<Origins>,
}

impl Answers {
    pub(super) fn read(ledgers: impl IntoIterator<Item = Ledger>) -> Result<Answers> {
        let mut answers = Answers::default();
        for ledger in ledgers {
            answers.take_in(ledger)?;
        }
        // A run may be named twice, as by its id and by its file.
        for calls in [&mut answers.approved, &mut answers.rejected] {
            calls.sort_by(|a, b| (&a.run, a.seq).cmp(&(&b.run, b.seq)));
            calls.dedup_by(|a, b| a.run == b.run && a.seq == b.seq && a.given == b.given);
        }
        Ok(answers)
    }

    fn take_in(&mut self, ledger: Ledger) -> Result {
        let (mut held, mut said_yes) = (HashMap::new(), HashMap::new());
        // Origins can be large, so calls share one copy until a message or a result adds to them.
        let mut origins = None;
        let mut recording = ledger.open()?;
        while let Some((state, entry)) = recording.next_entry()? {
            match &entry.event {
                Event::Deny(deny) => {
                    let approval = deny.approval.as_ref().and_then(|id| state.approval(id));
                    if let Some(first) = approval.filter(|it| it.call_id == deny.id) {
                        let origins =
                            origins.get_or_insert_with(|| Rc::new(state.origins().clone()));
                        held.insert(first.id.clone(), HeldCall::of(deny, state, origins.clone()));
                    }
                }
                Event::Answer(answer) => {
                    said_yes.insert(answer.approval.clone(), answer.approved);
                }
                Event::Told(_) | Event::Outcome(_) => origins = None,
                _ => {}
            }
        }
        for (id, call) in held {
            match said_yes.get(&id) {
                Some(true) => self.approved.push(call),
                Some(false) => self.rejected.push(call),
                None => {}
            }
        }
        Ok(())
    }
}

impl HeldCall {
    fn of(deny: &Deny, state: &State, origins: Rc<Origins>) -> HeldCall {
        let Arguments { given, .. } = Arguments::of(&deny.call, &deny.trace, state);
        let tool = deny.call.tool.as_ref().and_then(|name| state.root().tool(name));
        let named = tool.map_or_else(|| given.clone(), |tool| tool.under_rule_names(&given));
        // The ledger lists what was supplied only where a block reads names. It leaves out an
        // argument that was given as its own default.
        let supplied = &deny.call.supplied;
        let is_default = |name: &Text| !supplied.is_empty() && !supplied.contains(name);
        let restated = named.iter().filter(|(name, _)| is_default(name));
        let omitted = deny.call.args.iter().filter(|(name, _)| named.get(name).is_none());
        let owned = |(name, value): (&Text, &Value)| (name.clone(), value.clone());

        let mut vars = state.policy().map(|policy| policy.vars.clone()).unwrap_or_default();
        if let Some(principal) = &state.root().principal {
            vars.insert("principal", principal);
        }
        let constraint = deny.reasons.first().and_then(ArgConstraint::of);
        HeldCall {
            run: state.id().into(),
            seq: deny.id.seq(),
            chain: chain_to(state, deny.id.node()),
            judged: deny.call.clone(),
            defaults: restated.chain(omitted).map(owned).collect(),
            given,
            held_for: constraint.filter(|it| it.cause != Cause::Unnamed).map(|it| it.name.into()),
            vars,
            marks: state.marks().to_vec(),
            origins,
        }
    }

    /// The tool's name, or the scope of a check that named none.
    pub(super) fn name(&self) -> &Text {
        self.judged.tool.as_ref().unwrap_or(&self.judged.scope)
    }

    pub(super) fn grounds(&self) -> Grounds<'_> {
        Grounds { marks: &self.marks, given: Given::In(&self.origins), ..Grounds::AT_BEST }
    }
}
