//! Guards coding agents through their hooks. Its API is not stable.
//!
//! A host, such as Claude Code, starts one process for each event of a conversation. The [`Host`]
//! reads that event into the common form of [`event`]. The rest of the crate knows no host: it
//! finds the conversation's run, works out who is acting, and reaches a [`Verdict`], which the
//! [`Host`] puts into its own words.
//!
//! [`answer`] does that for one event, and [`install`] sets a project up.

mod conversation;
pub mod doctor;
mod error;
pub mod event;
mod host;
pub mod hosts;
mod input;
mod install;
mod line;
mod links;
mod named_paths;
mod notes;
mod places;
mod scheduled;
pub mod starter;

use std::io::Read;
use std::mem::ManuallyDrop;

pub use error::Error;
pub use host::{Edit, Host, Limits, Program, Verdict};
pub use install::{Change, Installed, Setup, install};
pub use line::{command_line, or_exit_2};
pub use places::{Located, POLICY_FILE, Places, user_policy, user_store, without_password};

use crate::conversation::Conversation;
use crate::error::Result;
use crate::event::{Event, Kind};

/// Far more than a model can write in one call.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// Decides the event in `input`, and gives what to print for the host, if anything.
///
/// **On an error the caller must block the call.** This is meant to be a process's one job: it
/// changes the working directory, and leaves the run for the process's exit to free.
pub fn answer(host: &dyn Host, input: impl Read, places: &Places) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    input.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).map_err(Error::Unreadable)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(Error::TooLarge { limit_mib: MAX_INPUT_BYTES >> 20 });
    }
    let mut event = host.read_event(&bytes)?;
    match decide(host, &mut event, &bytes, places) {
        Ok(verdict) => Ok(host.write_verdict(&verdict)),
        // Blocking a stop sets the sub-agent to work again, and would do so for ever.
        Err(_) if matches!(event.kind, Kind::SubagentStopped { was_blocked: true }) => Ok(None),
        // Blocking would erase the prompt. Unrecorded, it gives no value, and a call shows the fault.
        Err(_) if matches!(event.kind, Kind::Prompt(_)) => Ok(None),
        // Blocking would keep the main thread from stopping. The next signature covers as much.
        Err(_) if matches!(event.kind, Kind::Paused { .. } | Kind::Ended) => Ok(None),
        Err(error @ (Error::Overwritten | Error::HookRemoved)) => Err(error),
        // The user may be mending the very settings that make the hook fail.
        Err(_) if matches!(event.kind, Kind::SettingsChanged) => Ok(None),
        Err(error) => Err(error),
    }
}

fn decide(host: &dyn Host, event: &mut Event, input: &[u8], places: &Places) -> Result<Verdict> {
    if matches!(event.kind, Kind::Other) {
        return Ok(Verdict::Pass);
    }
    let Some(conversation) = Conversation::open(host, event, places)? else {
        return Ok(Verdict::Pass);
    };
    conversation.restore_dashes(event);
    // The process is about to end, so freeing a long run's nodes would only keep the call waiting.
    ManuallyDrop::new(conversation).handle(event, input)
}
