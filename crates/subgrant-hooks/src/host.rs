//! What differs from one host to another.

use std::path::{Path, PathBuf};

use subgrant::Value;
use subgrant::internal::source::Known;

use crate::doctor::{Inspection, Sample};
use crate::error::Result;
use crate::event::{Event, ToolUse};
use crate::starter::Survey;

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

    /// The type of sub-agent that `agent` is taken for, where the policy does not list it.
    fn kin_of(&self, _agent: &str) -> Option<&'static str> {
        None
    }

    /// What its events and its answers cannot do.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Another file that `init` must change, given the one that holds the hooks.
    fn other_setting(&self, _settings: &Path) -> Result<Option<Edit>> {
        Ok(None)
    }

    /// Its settings file within a project.
    fn project_settings(&self) -> &'static str;

    /// The other file in a project with which the hook can be switched off, if there is one.
    fn local_settings(&self) -> Option<&'static str> {
        None
    }

    /// Its settings file for every folder of the user's, if that can be found.
    fn user_settings(&self) -> Option<PathBuf>;

    /// What its own files say of `project`, or else of every folder of the user's.
    fn survey(&self, _project: Option<&Path>) -> Survey {
        Survey::default()
    }

    /// What the user must know for the hook to guard them, in sentences for `init` to print.
    fn caveats(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its `settings` with `command` as a hook, None if it already is one, or why that cannot be done.
    fn add_hook(
        &self,
        settings: &str,
        command: &str,
    ) -> std::result::Result<Option<String>, String>;

    /// The key in `settings` that switches hooks off, if one does.
    fn disabling_key(&self, settings: &str) -> Option<&'static str>;

    /// Its own command.
    fn program(&self) -> Program;

    /// Whether it would run our hook if it started in `folder`. `program` is where it was found.
    fn inspect(&self, folder: &Path, program: Option<&Path>) -> Inspection;

    /// The event that it would write before `sample`, in the folder `cwd`.
    fn sample_event(&self, sample: &Sample<'_>, cwd: &Path) -> serde_json::Value;
}

/// A host's own command.
pub struct Program {
    /// Its name on the path.
    pub name: &'static str,
    /// The oldest release that is known to do all that the dialect counts on.
    pub least_version: [u32; 3],
}

/// What a host's hooks lack. The core makes up for each.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// It cannot be relied on to put a held call to the user.
    pub cannot_ask: bool,
    /// A call's id is only a digest of the call, so a repeat of the call has the same one.
    pub repeats_call_ids: bool,
    /// A sub-agent that has stopped may work again with no event to say so.
    pub resumes_silently: bool,
    /// An event does not say whether a sub-agent made the call.
    pub hides_subagents: bool,
    /// It writes each `-` in the name of an MCP server or tool as `_`.
    pub drops_dashes: bool,
}

/// The new text of a settings file.
pub struct Edit {
    /// The file.
    pub path: PathBuf,
    /// All that it is to hold.
    pub text: String,
    /// What changes and why, for the user.
    pub summary: &'static str,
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
