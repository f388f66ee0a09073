//! What the `subgrant` command knows about policies and recorded runs, for your own tests and tools.
//!
//! | Function | Says |
//! |---|---|
//! | [`check()`] | what is doubtful in a policy, and what each agent ends up holding |
//! | [`diff()`] | what each agent gains and loses when one policy replaces another |
//! | [`replay()`] | which recorded calls would then be decided otherwise |
//! | [`learn()`] | a policy that allows what was recorded, and little else |
//! | [`update()`] | the smallest edit that lets through the calls that people approved |
//! | [`why()`] | which rule decided a call, and what would allow it |
//!
//! A policy comes as a [`PolicySource`], and a recorded run as a [`Ledger`]. Nothing here prints,
//! writes to a store or changes the working directory.
#![forbid(unsafe_code)]

mod check;
mod diff;
mod error;
mod fingerprint;
mod learn;
mod recording;
mod scenarios;
mod source;
mod verdict;
mod why;

pub use check::{Checked, Holding, Warning, check};
#[doc(hidden)]
pub use diff::replay_each;
pub use diff::{Change, ChangedCall, Diff, Example, Replay, diff, replay};
pub use error::Error;
pub use learn::{Held, Learned, LeftOut, Style, Updated, learn, learn_in, update};
pub use recording::Ledger;
#[doc(hidden)]
pub use scenarios::{Assertion, Scenario, ScenarioSetting, scenarios, scenarios_with};
pub use source::PolicySource;
pub use verdict::Verdict;
pub use why::{Explanation, Mark, Obstacle, Origin, Ruling, why};
