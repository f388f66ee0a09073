//! An event of a conversation, in the form that all hosts share.

use std::path::PathBuf;
use std::time::Duration;

use subgrant::Object;
use subgrant_core::rule::Filter;

/// One event of a conversation.
pub struct Event {
    /// The host's id for the conversation, which names its run. It is never empty.
    pub session: String,
    /// The sub-agent that the event is of. None is the main thread.
    pub subagent: Option<Subagent>,
    /// What happened.
    pub kind: Kind,
}

/// A sub-agent, as its host knows it.
pub struct Subagent {
    /// The host's id for it. It is never empty.
    pub id: String,
    /// Its name in the policy.
    pub agent: String,
}

/// What happened.
pub enum Kind {
    /// The user wrote this, as far as the event itself shows.
    Prompt(String),
    /// A call is about to run. Only this has a verdict other than a pass.
    BeforeTool(ToolUse),
    /// A call has run.
    AfterTool(ToolUse, Ended),
    /// A sub-agent started, or was resumed.
    SubagentStarted,
    /// A sub-agent stopped.
    SubagentStopped {
        /// Whether a hook has already blocked this stop once.
        was_blocked: bool,
    },
    /// The main thread has finished its turn.
    Paused {
        /// The ids of the tasks that go on in the background, if the host lists every one.
        running: Option<Vec<String>>,
    },
    /// The conversation is over, unless it is resumed.
    Ended,
    /// The host is about to load settings that have changed. An error keeps it from that.
    SettingsChanged,
    /// Something that bears on no decision.
    Other,
}

/// One call of a tool.
#[derive(Default)]
pub struct ToolUse {
    /// The tool's name.
    pub tool: String,
    /// The host's id for the call, which is the same before and after it.
    pub id: Option<String>,
    /// The arguments, as the model wrote them and the user is shown them.
    pub input: Object,
    /// The arguments to judge, where `input` hides what the tool would really do.
    pub real_input: Option<Object>,
    /// What the tool takes for arguments that are left out.
    pub defaults: Object,
    /// The conversation's working directory.
    pub cwd: Option<PathBuf>,
    /// Whether an argument is a path that depends on `cwd`.
    pub has_relative_path: bool,
    /// What kind of tool it is.
    pub role: Role,
    /// Text that the host will later submit as a prompt, if the call schedules any.
    pub scheduled_prompt: Option<String>,
    /// How it picks the files below a folder, if the tool does nothing but read.
    pub reading: Option<Filter>,
    /// What it does that would take a sub-agent beyond the hook's sight, as in "may not ...".
    pub escape: Option<&'static str>,
    /// Why no policy could judge it, and what to do instead. Such a call is denied.
    pub refusal: Option<&'static str>,
    /// What a denial adds, on how to narrow a call of this tool.
    pub advice: Option<&'static str>,
}

/// What kind of tool a call is of. If the policy lists the tool, it is checked whatever its role.
#[derive(Default)]
pub enum Role {
    /// It is denied unless the policy lists it.
    #[default]
    Ordinary,
    /// It touches nothing outside the conversation.
    Bookkeeping,
    /// It starts a sub-agent.
    HandOff(HandOff),
    /// It is as an ordinary one, and may start sub-agents that it does not name.
    Launcher,
    /// It stops the sub-agent or the background command with this id.
    Stop(String),
}

/// A call that starts a sub-agent.
pub struct HandOff {
    /// The sub-agent's name in the policy, or why that cannot be told.
    pub agent: Result<String, &'static str>,
    /// What it is asked to do.
    pub task: String,
    /// The host's id for the user's prompt under which the call is made.
    pub prompt: Option<String>,
}

/// How a call ended.
pub struct Ended {
    /// Whether it succeeded.
    pub status: Status,
    /// How long it ran.
    pub took: Duration,
    /// The id of the sub-agent or the background command that it started, if the host says.
    pub started: Option<String>,
}

/// Whether a call succeeded.
#[derive(Clone, Copy)]
pub enum Status {
    /// The tool gave a result.
    Succeeded,
    /// The tool gave an error.
    Failed,
}

impl ToolUse {
    /// The arguments that are judged and recorded.
    pub(crate) fn judged_input(&self) -> Object {
        self.real_input.as_ref().unwrap_or(&self.input).clone()
    }
}

/// The id of a sub-agent. The main thread has none.
pub(crate) fn id_of(subagent: Option<&Subagent>) -> Option<&str> {
    subagent.map(|subagent| subagent.id.as_str())
}
