//! Why a chain of tokens is refused.

use std::fmt;

/// Why a chain was refused. Its `Display` is fit to send to the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Rejection {
    /// The draft's name for it.
    pub code: RejectionCode,
    /// What is wrong, in words that are not stable.
    pub message: String,
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $text:literal,)*) => {
        /// A stable name for a kind of [`Rejection`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum RejectionCode {
            $($(#[$doc])* $variant,)*
        }

        impl RejectionCode {
            /// The name as the draft spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(RejectionCode::$variant => $text,)*
                }
            }
        }
    };
}

codes! {
    /// The request carried no chain.
    NoDelegationChain = "no_delegation_chain",
    /// A token cannot be read, breaks the format or is too large.
    Malformed = "malformed",
    /// A token holds a number that is not finite.
    NonFinite = "non_finite",
    /// A token repeats a member of an object.
    DuplicateMember = "duplicate_member",
    /// A token is not canonical JSON.
    NonCanonical = "non_canonical",
    /// A token is not signed by a key that may sign it.
    SignatureInvalid = "signature_invalid",
    /// A token was not issued under the one before it.
    ParHashMismatch = "par_hash_mismatch",
    /// The chain is too long, or a token is out of place.
    DepthInvalid = "depth_invalid",
    /// A token names another principal than the first.
    PrincipalAltered = "principal_altered",
    /// A token holds more than its parent.
    NotNarrower = "not_narrower",
    /// A token's time has passed or not yet come, or it outlives its parent.
    Expired = "expired",
    /// The proof of possession is absent, wrong, old or already used.
    HolderBindingFailed = "holder_binding_failed",
    /// A token was revoked.
    Revoked = "revoked",
    /// A token's status list cannot be had, or is stale.
    StatusUnknown = "status_unknown",
    /// The chain is meant for another service.
    AudienceMismatch = "audience_mismatch",
    /// The request resumes a task that another chain began.
    TaskMismatch = "task_mismatch",
}

impl RejectionCode {
    #[cold]
    #[doc(hidden)]
    pub fn because(self, message: impl ToString) -> Rejection {
        Rejection { code: self, message: message.to_string() }
    }

    /// A rejection that says what the token at `index` does wrong.
    #[cold]
    #[doc(hidden)]
    pub fn at(self, index: usize, fault: impl fmt::Display) -> Rejection {
        self.because(format_args!("token {index} {fault}"))
    }
}

impl fmt::Display for RejectionCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
