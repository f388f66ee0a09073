//! The smallest edit of a policy that lets through the calls that people approved.
//!
//! `answers` reads those calls from the ledgers. For each, `proposal` finds the block that holds it,
//! and `widen` or `new_tool` says what the policy's value should become. `patch` makes that change
//! in the file's own text, whose parts `layout` has located.

mod answers;
mod layout;
mod new_tool;
mod patch;
mod proposal;
mod version;
mod widen;

use std::path::{Path, PathBuf};

use serde::Serialize;
use subgrant::{PolicyError, Store, Text};

use super::folders::Site;
use crate::{Diff, Error, Ledger, PolicySource, diff};
use answers::Answers;
use proposal::Proposer;
use version::Version;

/// What was worked out for one call, or else why that call is left as it is, in words.
type Attempt<T> = Result<T, String>;

/// Proposes the smallest edit of `policy` that would have let through the calls that people approved.
///
/// `policy` must come from [`PolicySource::read`], since the edit keeps the rest of its file byte
/// for byte. No file is changed, and `store` is not opened: new folders keep away from it.
///
/// ```
/// use subgrant::{Gate, Object, Store, ToolCall};
/// use subgrant_analysis::{Ledger, PolicySource, update};
///
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("subgrant.yaml");
/// std::fs::write(&file, "
/// version: 1
/// root: finance
/// tools: {refund: pay.refund}
/// agents:
///   finance:
///     scopes:
///       pay.refund: {ask_unless: {amount: {max: 500}}}  # small ones pass
/// ")?;
/// let store = Store::folder(folder.path().join(".subgrant"));
/// let run = Gate::builder().policy_file(&file).store(store.clone()).build()?.run(None, None)?;
/// let held = run.root().admit(ToolCall::new("refund", Object::from([("amount", 900)])));
/// run.approve(&held.approval().ok_or("not held")?.id, "ana")?;
///
/// let updated = update(&PolicySource::read(&file)?, Ledger::enforced(&store)?, &store)?;
/// assert!(updated.text.contains("{amount: {max: 900}}}  # small ones pass"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn update(
    policy: &PolicySource,
    ledgers: impl IntoIterator<Item = Ledger>,
    store: &Store,
) -> Result<Updated, Error> {
    let no_file = || PolicyError::whole(&policy.document.name, "only a file can be updated");
    let file = policy.home.clone().ok_or_else(no_file)?;
    let text = std::fs::read_to_string(&file)
        .map_err(|cause| Error::File { path: file.clone(), cause })?;
    let original = Version::load(policy, text)?;
    let Answers { approved, rejected } = Answers::read(ledgers)?;
    let site = Site::new(&file, store.path())?;
    let proposer = Proposer { original: &original, rejected: &rejected, site: &site };

    let (mut current, mut let_through, mut left_out) = (original.clone(), 0, Vec::new());
    for call in approved.iter().filter(|call| !original.lets_through(call)) {
        match proposer.let_through(call, &current) {
            Ok(next) => (current, let_through) = (next, let_through + 1),
            Err(reason) => left_out.push(LeftOut {
                run: call.run.clone(),
                seq: call.seq,
                chain: call.chain.clone(),
                tool: call.name().clone(),
                reason,
            }),
        }
    }
    let lines = similar::TextDiff::from_lines(&original.text, &current.text);
    Ok(Updated {
        changed_lines: lines.unified_diff().context_radius(1).to_string(),
        diff: diff(&original.source, &current.source)?,
        text: current.text.clone(),
        approved: approved.len() as u64,
        let_through,
        left_out,
    })
}

/// What [`update()`] proposes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Updated {
    /// The whole file, edited. With nothing to propose, it is as it was.
    pub text: String,
    /// The edit as a unified diff. Empty if there is nothing to propose.
    pub changed_lines: String,
    /// What each agent gains and loses by it.
    #[serde(skip)]
    pub diff: Diff,
    /// How many held calls people approved.
    pub approved: u64,
    /// How many of those pass unasked only with the edit.
    pub let_through: u64,
    /// Those that still do not. The others passed already.
    pub left_out: Vec<LeftOut>,
}

impl Updated {
    /// Writes the text to `file`. One that is there is kept as `FILE.bak`, whose path is returned,
    /// and a ledger is never overwritten.
    pub fn save(&self, file: impl AsRef<Path>) -> Result<Option<PathBuf>, Error> {
        let file = file.as_ref();
        super::save(file, &self.text).map_err(|cause| Error::File { path: file.into(), cause })
    }
}

/// An approved call that the edit does not let through.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// The run that made it.
    pub run: String,
    /// The number of the entry that held it.
    pub seq: u64,
    /// The agents from the root down to the one that made it.
    pub chain: Vec<Text>,
    /// The tool that it called.
    pub tool: Text,
    /// Why. Its wording is not stable.
    pub reason: String,
}
