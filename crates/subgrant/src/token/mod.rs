//! Authority across services that share no store, as chains of signed delegation tokens.
//!
//! The sender [mints](mint) a [`Chain`] from a guard and [presents](Chain::present) it with each
//! request. The receiver's [`Verifier`] turns that into a guard of its own.
//!
//! ```
//! use subgrant::keys::{Algorithm, Signer, SigningKey};
//! use subgrant::token::{Request, Terms, Verifier, mint};
//! use subgrant::{Authority, Call, Guard, Store};
//!
//! let key = SigningKey::generate(Algorithm::Ed25519)?;
//! let authority = Authority::builder().scopes(["pay.refund"]).budget("spend", 100).build()?;
//! let sender = Guard::issue("finance", &authority).start()?;
//! let chain = mint(&sender, &key, &Terms::new().audience("payments").budget("spend", 40))?;
//! assert_eq!(sender.remaining("spend")?, Some(60.0));
//!
//! let verifier = Verifier::builder().trust(key.verifying_key()).audience("payments");
//! let verifier = verifier.store(Store::memory()).build()?;
//! let request = Request::http("POST", "https://payments.example/refunds");
//! let refund = || -> Result<bool, subgrant::Error> {
//!     let guard = verifier.accept(&chain.present(&key, &request)?, &request)?;
//!     Ok(guard.check(Call::new("pay.refund").context("spend", 30)).is_allowed())
//! };
//! assert!(refund()?);
//! assert!(!refund()?);
//! # Ok::<(), subgrant::Error>(())
//! ```

mod chain;
mod constraint;
mod detail;
mod hops;
mod jws;
mod marks;
mod mint;
mod proof;
mod receive;
mod status;
mod verifier;

use std::time::SystemTime;

pub use chain::Chain;
#[doc(hidden)]
pub use mint::with_marks;
pub use mint::{Terms, mint};
pub use proof::{Presentation, Request};
pub(crate) use receive::Received;
#[doc(hidden)]
pub use receive::{bind_task, check_task};
pub use status::status_list;
pub use subgrant_core::error::{Rejection, RejectionCode};
use subgrant_core::time::Timestamp;
pub use verifier::{ValidChain, Verifier, VerifierBuilder};

use crate::Error;

/// The member of an MCP request's `_meta` that holds a [`Presentation`].
pub const MCP_META_KEY: &str = "subgrant/chain";

/// The A2A extension, and the member of a message's metadata, that holds a [`Presentation`].
pub const A2A_EXTENSION: &str = "urn:subgrant:delegation-chain:v1";

/// How many seconds another host's clock may be ahead, and how long a proof is good for.
const LEEWAY: f64 = 60.0;

/// A revision of the token format. A token does not name its own: the verifier is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// The older one, which attenu-guard writes by default. It has no audience and no holder.
    V01,
    /// That of the draft since its revision 02, and the only one that is written.
    #[default]
    V02,
}

impl Profile {
    /// `01` or `02`.
    pub fn as_str(self) -> &'static str {
        match self {
            Profile::V01 => "01",
            Profile::V02 => "02",
        }
    }
}

impl std::str::FromStr for Profile {
    type Err = Error;

    fn from_str(name: &str) -> Result<Profile, Error> {
        let known = [Profile::V01, Profile::V02].into_iter().find(|each| each.as_str() == name);
        known.ok_or_else(|| Error::Invalid(format!("the profile is 01 or 02, not {name:?}")))
    }
}

/// `time` in seconds since the epoch, as tokens write it.
fn seconds(time: Timestamp) -> f64 {
    time.seconds_since(Timestamp::default())
}

/// The time of a claim, brought within the range that a ledger can hold.
fn instant(seconds: f64) -> Timestamp {
    Timestamp::default().after(crate::Number::new(seconds).unwrap_or_default())
}

fn system_now() -> Result<Timestamp, Error> {
    Timestamp::from_system(SystemTime::now()).ok_or_else(no_time)
}

fn no_time() -> Error {
    Error::Invalid("the clock gave no usable time".into())
}
