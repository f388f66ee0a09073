use std::fmt;

use subgrant_core::Text;
use subgrant_core::entry::Event;

use crate::{CallId, Disposition, Reason, ReasonCode};

/// The answer to a check. Every error is a denial, so there is no third case.
///
/// ```
/// use subgrant::{Authority, Call, Guard, ReasonCode};
///
/// let authority = Authority::builder().scopes(["crm.read"]).row_limit(100).build()?;
/// let guard = Guard::issue("analyst", &authority).start()?;
///
/// let decision = guard.check(Call::new("crm.read").context("rows", 5_000));
/// assert!(!decision.is_allowed());
/// assert_eq!(decision.code(), Some(&ReasonCode::CeilingExceeded));
/// assert_eq!(decision.reasons()[0].limit, 100.into());
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a decision stops nothing unless it is looked at"]
pub struct Decision {
    call_id: Option<CallId>,
    denial: Option<Box<Denial>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Denial {
    reasons: Vec<Reason>,
    disposition: Option<Disposition>,
    approval: Option<Text>,
}

impl Decision {
    /// Whether the call may run.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        self.denial.is_none()
    }

    /// Every reason for a denial, the main one first.
    pub fn reasons(&self) -> &[Reason] {
        self.denial.as_ref().map_or(&[], |denial| &denial.reasons)
    }

    /// The main reason's code.
    pub fn code(&self) -> Option<&ReasonCode> {
        self.reasons().first().map(|reason| &reason.code)
    }

    /// What sort of denial it is.
    pub fn disposition(&self) -> Option<Disposition> {
        self.denial.as_ref()?.disposition
    }

    /// The id of the ledger's entry. A dry run has none, nor has a call that could not be recorded.
    pub fn call_id(&self) -> Option<CallId> {
        self.call_id
    }

    /// The approval that a held call awaits.
    pub fn approval_id(&self) -> Option<&str> {
        let held = self.code() == Some(&ReasonCode::ApprovalRequired);
        self.denial.as_ref().filter(|_| held)?.approval.as_deref()
    }

    /// A denial as an error, for `?`.
    pub fn into_result(self) -> Result<Decision, Denied> {
        if self.is_allowed() { Ok(self) } else { Err(Denied(self)) }
    }

    /// A verdict that no entry records. No reasons means an allow.
    #[inline]
    pub(crate) fn unrecorded(reasons: Vec<Reason>) -> Decision {
        let denial =
            (!reasons.is_empty()).then(|| Denial { reasons, disposition: None, approval: None });
        Decision { call_id: None, denial: denial.map(Box::new) }
    }

    /// A denial whose entry, and so its id, is still to come.
    pub(crate) fn awaiting_its_entry(deny: &subgrant_core::entry::Deny) -> Decision {
        let denial =
            Denial { reasons: deny.reasons.clone(), disposition: deny.disposition, approval: None };
        Decision { call_id: None, denial: Some(Box::new(denial)) }
    }

    #[cold]
    pub(crate) fn refused(reason: Reason) -> Decision {
        Decision::unrecorded(vec![reason])
    }

    #[inline]
    pub(crate) fn of(event: &Event) -> Decision {
        match event {
            Event::Allow(allow) => Decision { call_id: Some(allow.id), denial: None },
            Event::Resume(id) => Decision { call_id: Some(*id), denial: None },
            Event::Deny(deny) => {
                let (reasons, approval) = (deny.reasons.clone(), deny.approval.clone());
                let denial = Denial { reasons, disposition: deny.disposition, approval };
                Decision { call_id: Some(deny.id), denial: Some(Box::new(denial)) }
            }
            _ => {
                Decision::refused(Reason::new(ReasonCode::NoAuthority, "the call was not decided"))
            }
        }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons: Vec<String> = self.reasons().iter().map(Reason::to_string).collect();
        if self.is_allowed() {
            f.write_str("allowed")
        } else {
            write!(f, "denied: {}", reasons.join("; "))
        }
    }
}

/// A denial, as an error.
///
/// ```
/// use subgrant::{Authority, Denied, Guard};
///
/// fn export(guard: &Guard) -> Result<&str, Denied> {
///     guard.enforce("crm.export")?;
///     Ok("every customer")
/// }
///
/// let guard = Guard::issue("analyst", &Authority::builder().scopes(["crm.read"]).build()?).start()?;
/// assert!(export(&guard).is_err());
/// # Ok::<(), subgrant::Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(Decision);

impl Denied {
    /// The denial.
    pub fn decision(&self) -> &Decision {
        &self.0
    }
}
