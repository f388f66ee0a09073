//! Assertions about a policy, run on the real engine.

mod attenu;
mod play;
mod steps;

use std::path::{Path, PathBuf};

use subgrant::internal::source::Document;
use subgrant::{Object, Reason};

use crate::{Error, Verdict};

/// Plays each scenario in a file, ours or attenu-guard's, as a run in memory.
///
/// `default_policy` serves where the file names no policy. An assertion that fails is no error.
///
/// ```
/// use subgrant_analysis::scenarios;
///
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("desk.yaml");
/// std::fs::write(&file, "
/// policy: {version: 1, root: a, tools: {lookup: crm.read}, agents: {a: {scopes: [crm.read]}}}
/// steps:
///   - {call: lookup, expect: allow}
///   - {call: export, expect: deny, because: no_authority}
/// ")?;
/// for assertion in &scenarios(&file, "subgrant.yaml")?[0].assertions {
///     assert_eq!(assertion.failure(), None);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn scenarios(
    file: impl AsRef<Path>,
    default_policy: impl AsRef<Path>,
) -> Result<Vec<Scenario>, Error> {
    scenarios_with(file, &ScenarioSetting::new(default_policy.as_ref()))
}

/// What the caller gives to every scenario of a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ScenarioSetting {
    /// The policy file, where the file names none.
    pub policy: PathBuf,
    /// The policy file above it, in place of any that the file names.
    pub within: Option<PathBuf>,
    /// The values of the variables that a scenario leaves out.
    pub vars: Object,
}

impl ScenarioSetting {
    /// A default policy file, and nothing else.
    pub fn new(policy: impl Into<PathBuf>) -> ScenarioSetting {
        ScenarioSetting { policy: policy.into(), within: None, vars: Object::new() }
    }
}

/// As [`scenarios()`], in a setting.
pub fn scenarios_with(
    file: impl AsRef<Path>,
    setting: &ScenarioSetting,
) -> Result<Vec<Scenario>, Error> {
    let document = Document::read(file.as_ref())?;
    let has = |key: &str| document.top.get(key).is_some();
    let is_ours = has("policy") || has("steps") || has("scenarios");
    if has("root") && (!is_ours || has("assertions")) {
        let scenario = attenu::play(&document.top).map_err(|problems| document.refuse(problems))?;
        return Ok(vec![scenario]);
    }
    play::file(&document, file.as_ref(), setting)
}

/// One run that [`scenarios()`] played.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// What the file calls it.
    pub name: Option<String>,
    /// Its calls and hand-offs, in order.
    pub assertions: Vec<Assertion>,
}

/// What was expected of one call or hand-off, and what happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assertion {
    /// The file's name for the agent that made it.
    pub node: String,
    /// The tool, scope or hand-off.
    pub action: String,
    /// What the file expects.
    pub expect: Verdict,
    /// The reason code that the file expects.
    pub because: Option<String>,
    /// What the engine said.
    pub actual: Verdict,
    /// Why it was refused, the main reason first.
    pub reasons: Vec<Reason>,
}

impl Assertion {
    /// The code of the main reason.
    pub fn code(&self) -> Option<&str> {
        self.reasons.first().map(|reason| reason.code.as_str())
    }

    /// How it failed, or None if it held.
    pub fn failure(&self) -> Option<String> {
        let why = self.reasons.first().map_or("allowed".into(), ToString::to_string);
        if self.actual != self.expect {
            return Some(format!("expected {} but got {}: {why}", self.expect, self.actual));
        }
        let because = self.because.as_deref().filter(|_| self.actual != Verdict::Allow)?;
        (Some(because) != self.code())
            .then(|| format!("expected the reason {because} but got: {why}"))
    }
}
