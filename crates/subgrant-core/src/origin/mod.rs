//! Where a value came from: the user's words, or a field of a result that a policy trusts.
//!
//! A ledger keeps what the user said, and [`Fingerprint`]s of what results held. [`Origins`] is the
//! fold of those, and answers the `from` rule.

mod authored;
mod echo;
mod fingerprint;
mod known;
pub mod links;
mod markup;
mod needs;
pub mod normal;
mod result;
mod result_field;
mod words;

pub use fingerprint::Fingerprint;
pub use known::{Origins, Sighting};
pub use needs::Needs;
pub use result::{Findings, Interest, MAX_VALUES_IN_A_RESULT};
pub use result_field::ResultField;
pub use words::{MAX_MESSAGE_BYTES, Message};

use crate::json::Value;
use crate::reason::quoted;
use crate::{Format, Text};

/// The source that stands for what the user said.
pub const USER: &str = "user";

/// The longest name of a source or of a mark.
const MAX_NAME_BYTES: usize = 64;

/// Reads the name of a source or of a mark. The error is a clause that follows the name.
pub fn read_name(name: &str) -> Result<Text, String> {
    let is_letter = |letter: char| letter.is_alphanumeric() || "_-.:".contains(letter);
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_letter) {
        return Ok(name.into());
    }
    Err(format!("is not a name of up to {MAX_NAME_BYTES} letters, digits, `_`, `-`, `.` and `:`"))
}

/// All that a rule is judged by, apart from the call itself.
///
/// A [`Format`] alone stands for a run in which nothing has happened yet.
#[derive(Clone, Copy, Debug)]
pub struct Grounds<'a> {
    /// The edition of the rules.
    pub format: Format,
    /// The marks that the run carries.
    pub marks: &'a [Text],
    /// What its sources have given.
    pub given: Given<'a>,
}

/// What a run's sources have given.
#[derive(Clone, Copy, Debug)]
pub enum Given<'a> {
    /// Nothing, so every `from` fails.
    Nothing,
    /// Any value that could be, for asking whether a call might ever pass.
    Anything,
    /// What one run has recorded.
    In(&'a Origins),
}

impl Grounds<'static> {
    /// The most that any run allows: no mark is set, and every value was given.
    pub const AT_BEST: Grounds<'static> =
        Grounds { format: Format::LATEST, marks: &[], given: Given::Anything };
}

impl From<Format> for Grounds<'_> {
    #[inline]
    fn from(format: Format) -> Self {
        Grounds { format, marks: &[], given: Given::Nothing }
    }
}

impl Given<'_> {
    /// Whether one of `sources` gave `value`. The error is a clause that follows "but".
    pub(crate) fn check(self, sources: &[Text], value: &Value) -> Result<(), String> {
        let Some(text) = normal::text_of(value) else {
            return Err("no source can give an empty or long text, a flag or a mapping".into());
        };
        let origins = match self {
            Given::Anything => return Ok(()),
            Given::Nothing => return Err(format!("{} did not", quoted(&text))),
            Given::In(origins) => origins,
        };
        if origins.gave(sources, &text) {
            return Ok(());
        }
        // A line of recipients passes when each of its addresses does.
        let parts = normal::addresses(&text).unwrap_or_else(|| vec![&text]);
        let Some(stranger) = parts.iter().find(|part| !origins.gave(sources, part)) else {
            return Ok(());
        };
        Err(match origins.sighting(stranger) {
            Some(Sighting { tool, seq }) => format!(
                "{} first appeared in the result of {}, entry {seq}",
                quoted(stranger),
                quoted(tool)
            ),
            None => format!("{} did not", quoted(stranger)),
        })
    }
}
