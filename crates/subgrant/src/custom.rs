//! Ceilings of the user's own.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use subgrant_core::authority::{Authority, Bound, Ceiling, Custom};
use subgrant_core::call::JudgedCall;

use crate::{CustomCeiling, Error, Object, Reason, ReasonCode, Value};

type Reader = Arc<dyn Fn(&Object) -> Option<Arc<dyn CustomCeiling>> + Send + Sync>;

static READERS: RwLock<BTreeMap<String, Reader>> = RwLock::new(BTreeMap::new());

/// Teaches this process to evaluate the ceilings whose `type`, or failing that `key`, is `selector`.
///
/// A ceiling that is read from a ledger or a token, and that nothing is registered for, denies
/// every call.
///
/// ```
/// use std::sync::Arc;
/// use subgrant::{Authority, Call, CustomCeiling, Object, Reason, ReasonCode};
///
/// struct Weekdays;
///
/// impl CustomCeiling for Weekdays {
///     fn permits(&self, _scope: &str, context: &Object) -> Result<(), Box<Reason>> {
///         match context.get("day").and_then(|day| day.as_str()) {
///             Some("sat" | "sun") | None => Err(Reason::new(ReasonCode::CeilingExceeded, "weekdays only").into()),
///             Some(_) => Ok(()),
///         }
///     }
/// }
///
/// let wire = serde_json::json!({"scopes": ["db.write"], "constraints": [{"key": "weekdays"}]});
/// let authority = Authority::from_wire(wire)?;
/// let monday = || Call::new("db.write").context("day", "mon");
/// assert_eq!(authority.permits(monday()).code(), Some(&ReasonCode::UnknownConstraint));
///
/// subgrant::register_ceiling("weekdays", |_wire| Some(Arc::new(Weekdays)))?;
/// assert!(authority.permits(monday()).is_allowed());
/// # Ok::<(), subgrant::Error>(())
/// ```
pub fn register_ceiling(
    selector: &str,
    read: impl Fn(&Object) -> Option<Arc<dyn CustomCeiling>> + Send + Sync + 'static,
) -> Result<(), Error> {
    let probe = Ceiling::from_wire(&Object::from([("key", selector), ("type", selector)]).into());
    if !probe.is_ok_and(|ceiling| matches!(ceiling.bound, Bound::Custom(_))) {
        return Err(Error::Invalid(format!(
            "{selector:?} is a built-in ceiling, and cannot be replaced"
        )));
    }
    let replaced = READERS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(selector.into(), Arc::new(read));
    drop(replaced);
    Ok(())
}

/// The code that evaluates a custom ceiling, if this process has it.
pub fn code_for(custom: &Custom) -> Option<Arc<dyn CustomCeiling>> {
    custom.code.clone().or_else(|| {
        let selector = custom.wire.get("type").or_else(|| custom.wire.get("key"))?.as_str()?;
        let read = READERS.read().ok()?.get(selector)?.clone();
        read(&custom.wire)
    })
}

/// Asks each custom ceiling for its verdict, and notes it among the call's facts.
#[inline]
pub(crate) fn consult(authority: &Authority, call: &mut JudgedCall, strict_metering: bool) {
    for ceiling in &authority.parts().ceilings {
        let Bound::Custom(custom) = &ceiling.bound else { continue };
        let Some(code) = code_for(custom) else { continue };
        let metered = code.metered_field().filter(|_| strict_metering && call.metered);
        let verdict = match metered {
            Some(field) if call.context.get(&field).is_none_or(|value| *value == Value::Null) => {
                let message = format!("a metered call must report its {field}");
                Err(Reason::new(ReasonCode::Unmetered, message).into())
            }
            _ => code.permits(&call.scope, &call.context),
        };
        match verdict {
            Ok(()) => call.facts.ceilings.push(custom.wire.clone()),
            Err(mut reason) => {
                reason.constraint.get_or_insert_with(|| ceiling.key.clone());
                call.facts.refusals.push((custom.wire.clone(), *reason));
            }
        }
    }
}
