//! All that makes a call ask. An approval for the rest of a run covers calls that ask for no more.

use serde::{Deserialize, Serialize};

use super::{Ask, Authority, Rules};
use crate::Text;
use crate::call::JudgedCall;
use crate::json::Value;
use crate::origin::Grounds;
use crate::rule::PathFacts;

/// One thing that makes a call ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskCause {
    /// The marks under which its rule applies, if that stands in `after`.
    marks: Vec<Text>,
    trigger: Trigger,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Trigger {
    /// `ask: true`.
    Always,
    /// An argument or field that fails its rule.
    Field {
        name: Text,
        value: Value,
        /// Where the call's paths and files led, if the rule reads them. The same text can come to
        /// name another file.
        places: Option<[PathFacts; 2]>,
    },
    /// An argument that no rule names, or that has the wrong shape, whose value is not on the
    /// record. Also a file of a command line, for which another scope asks.
    Unrecorded,
}

impl AskCause {
    /// The argument or field that asks, with its value.
    pub fn field(&self) -> Option<(&Text, &Value)> {
        match &self.trigger {
            Trigger::Field { name, value, .. } => Some((name, value)),
            Trigger::Always | Trigger::Unrecorded => None,
        }
    }

    /// Whether whoever approved a call with the causes `approved` has answered for this one.
    pub fn is_among(&self, approved: &[AskCause]) -> bool {
        self.trigger != Trigger::Unrecorded && approved.contains(self)
    }

    /// Whether it is of an item of `after` that had no part in the causes `approved`.
    pub(crate) fn came_after(&self, approved: &[AskCause]) -> bool {
        !self.marks.is_empty() && approved.iter().all(|cause| cause.marks != self.marks)
    }
}

impl Authority {
    /// Every cause for which `call` must ask, where [`Authority::asks`] gives only the first.
    pub fn ask_causes(&self, grounds: Grounds<'_>, call: &JudgedCall) -> Vec<AskCause> {
        let mut causes = Vec::new();
        for block in self.blocks_on(&call.scope) {
            let applying = block.rules.after.iter().filter(|after| after.applies(grounds.marks));
            let marked = applying.map(|after| (after.read.as_slice(), &after.rules));
            for (marks, rules) in [(&[][..], &*block.rules)].into_iter().chain(marked) {
                for trigger in self.triggers(rules, grounds, call) {
                    causes.push(AskCause { marks: marks.to_vec(), trigger });
                }
            }
        }
        causes
    }

    fn triggers(&self, rules: &Rules, grounds: Grounds<'_>, call: &JudgedCall) -> Vec<Trigger> {
        let mut triggers = match &rules.ask {
            Ask::Never => Vec::new(),
            Ask::Always => vec![Trigger::Always],
            Ask::Unless(unless) => unless.triggers(grounds, self, call),
        };
        if rules.held_file(grounds, self, call).is_some() {
            triggers.push(Trigger::Unrecorded);
        }
        triggers
    }
}
