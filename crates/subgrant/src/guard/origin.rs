//! Recording what the user said, and reading what a tool gave back.

use subgrant_core::entry::{Event, Told};
use subgrant_core::origin::{Findings, Message};

use super::Guard;
use crate::{Error, Outcome, Value};

impl Guard {
    /// Whether the run records what its user says.
    #[doc(hidden)]
    #[inline]
    pub fn wants_messages(&self) -> bool {
        self.ledger.needs.messages
    }

    /// Whether the run reads its tools' results.
    #[doc(hidden)]
    #[inline]
    pub fn wants_results(&self) -> bool {
        self.ledger.needs.results
    }

    /// Whether the run keeps what a framework says of its tools.
    #[doc(hidden)]
    #[inline]
    pub fn wants_descriptions(&self) -> bool {
        self.ledger.needs.observes
    }

    /// See [`Run::told`](crate::Run::told).
    pub(crate) fn told(&self, text: &str) -> Result<(), Error> {
        let text = Message::kept_part(text);
        if !self.wants_messages() || text.trim().is_empty() {
            return Ok(());
        }
        let Some(salt) = &self.ledger.root.salt else { return Ok(()) };
        let (text, masked) = Message::without_credentials(text, salt);
        self.record_told(Told { text: text.into(), masked })
    }

    /// Records what the user said as it stands, which is how a replay has it.
    #[doc(hidden)]
    pub fn record_told(&self, told: Told) -> Result<(), Error> {
        self.act_on(told, |transaction, told| {
            // An app with no state of its own gives the whole conversation again on each turn.
            if transaction.state()?.origins().has_message(&told.text, &told.masked) {
                return Ok(());
            }
            Ok(transaction.append(Event::Told(told))?)
        })
    }

    /// `outcome` with what the run needs of the `result` that `tool` gave for `args`.
    ///
    /// It is for a host that sees a call end in another process than the one that admitted it.
    #[doc(hidden)]
    pub fn with_result(
        &self,
        outcome: Outcome,
        tool: &str,
        args: &Value,
        result: &Value,
    ) -> Outcome {
        let root = &self.ledger.root;
        let Some((interest, salt)) = self.ledger.needs.interest(root, tool).zip(root.salt) else {
            return outcome;
        };
        let findings = Some((tool.into(), Findings::of(result, args, interest, &salt)));
        Outcome { findings, ..outcome }
    }
}
