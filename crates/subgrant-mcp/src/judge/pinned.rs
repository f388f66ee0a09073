//! What becomes of a tool that is no longer as it was pinned, or that its server adds later.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use subgrant::mcp;
use subgrant::{Guard, Text};
use subgrant_core::Format;
use subgrant_core::entry::FlagKind;
use subgrant_core::reason::quoted;

use super::Judge;
use crate::pins::{Compared, Pins};
use crate::support::{log, shell_word};
use crate::wire::json::{self, Written};
use crate::wire::schemas::Schema;

impl Judge {
    /// The listed `tools` without those that have changed, which are put on the record.
    ///
    /// One that was added is recorded too, and stays, since many servers add tools as they are used.
    pub(super) fn without_changed(&self, tools: &str, is_last_page: bool) -> String {
        let Some(pins) = &self.pins else { return tools.into() };
        let name_of =
            |tool: &str| Some(self.qualified(&Written::of(tool)?.read::<String>("name")?));
        let listed: Vec<(String, &str)> =
            json::items(tools).filter_map(|tool| Some((name_of(tool)?, tool))).collect();
        let is_later = self.was_listed.fetch_or(is_last_page, Ordering::Relaxed);
        let hidden = match pins.compare(&listed, is_later) {
            Ok(Compared { changed, added }) => {
                self.report(pins, FlagKind::ToolChanged, "has changed", &changed);
                self.report(pins, FlagKind::ToolAdded, "is new", &added);
                changed
            }
            Err(error) => {
                log(format!("no tool can be checked against its pin: {error}"));
                listed.into_iter().map(|(name, _)| name).collect()
            }
        };
        if self.callers.observes() {
            return tools.into();
        }
        json::retained(tools, |tool| name_of(tool).is_some_and(|name| !hidden.contains(&name)))
    }

    /// Records the denial of a call of `tool`, unless `listed` is its pinned definition.
    pub(super) fn check_pin(
        &self,
        guard: &Guard,
        tool: &str,
        listed: Option<&Schema>,
    ) -> Result<(), String> {
        let Some(pins) = self.pins.as_ref().filter(|_| !self.callers.observes()) else {
            return Ok(());
        };
        let (why, advice) = match listed.map(|listed| pins.is_pinned(tool, listed.definition())) {
            Some(Ok(true)) => return Ok(()),
            Some(Ok(false)) => (
                "its definition has changed since it was pinned",
                format!("Tell the user, who can review the change with {}.", review_command(pins)),
            ),
            Some(Err(error)) => {
                log(error);
                ("its pin cannot be read", "Tell the user.".into())
            }
            None => ("the server does not list it, so it has no pin", "Tell the user.".into()),
        };
        Err(format!("{} {advice}", mcp::record_refusal(guard, tool, why.into(), "definition")))
    }

    fn report(&self, pins: &Pins, kind: FlagKind, news: &str, changed: &BTreeSet<String>) {
        for tool in changed {
            let command = review_command(pins);
            log(format!("the tool {} {news}: review it with {command}", quoted(tool)));
        }
        let Some(guard) = self.callers.only_guard().filter(|_| !changed.is_empty()) else { return };
        // The first release's verifier does not know this kind of flag.
        if guard
            .look(|state, _, _| state.root().format == Format::One)
            .is_ok_and(|is_first| is_first)
        {
            return;
        }
        if let Err(error) = guard.flag(kind, changed.iter().map(Text::new).collect()) {
            log(format!("the change was not recorded: {error}"));
        }
    }
}

fn review_command(pins: &Pins) -> String {
    format!("`subgrant pins accept {}`", shell_word(pins.path()))
}
