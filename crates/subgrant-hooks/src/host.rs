//! What differs from one host to another.

use std::path::PathBuf;

use subgrant::Value;
use subgrant::internal::source::Known;

use crate::error::Result;
use crate::event::{Event, ToolUse};

/// A program that runs a coding agent, and the dialect in which it talks to its hooks.
///
/// A host translates. It decides nothing, and never touches the run.
pub trait Host {
    /// Its name on the command line, and of its folder in the store.
    fn name(&self) -> &'static str;

    /// Its name in a sentence.
    fn title(&self) -> &'static str;

    /// Its name for the event before a tool call, which the ledger records.
    fn before_tool_event(&self) -> &'static str;

    /// The project that the hook was started for, if the host says.
    fn project_folder(&self) -> Option<PathBuf>;

    /// The tools of its own that a policy need not list.
    fn known_tools(&self) -> Known<'static>;

    /// Reads one event. Input that may be about a tool call is never [`Other`](crate::event::Kind::Other).
    fn read_event(&self, input: &[u8]) -> Result<Event>;

    /// The result of `call` in `input`, the event after it. None where a model wrote that result.
    ///
    /// It is apart from [`Host::read_event`] because a result may be large, and few runs want it.
    fn read_result(&self, call: &ToolUse, input: &[u8]) -> Option<Value>;

    /// What to print for `verdict`, if anything.
    fn write_verdict(&self, verdict: &Verdict) -> Option<String>;

    /// The policy that a new project starts with.
    fn starter_policy(&self) -> &'static str;

    /// Its `settings` with `command` as a hook, None if it already is one, or why that cannot be done.
    fn add_hook(
        &self,
        settings: &str,
        command: &str,
    ) -> std::result::Result<Option<String>, String>;

    /// The key in `settings` that switches hooks off, if one does.
    fn disabling_key(&self, settings: &str) -> Option<&'static str>;
}

/// What a host is told. There is no `Allow`, which would skip the user's own prompts.
pub enum Verdict {
    /// We have no objection.
    Pass,
    /// The call must not run. The text is for the model.
    Deny(String),
    /// The call may run only if the user agrees. The text is for the user.
    Ask(String),
}
