//! The user's own code, as the engine calls it. None of it runs under the ledger's lock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyBool;
use subgrant::internal::Options;
use subgrant::{CustomCeiling, Object, Reason, ReasonCode, Value};
use subgrant_core::Text;
use subgrant_core::time::Timestamp;

use crate::decision::Decision;
use crate::errors::{CommittedAuditError, OrRaise};
use crate::value::{snapshot, to_dict, to_python};

thread_local! {
    /// What a callback raised that the caller must still see, once the engine has answered.
    static DEFERRED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Spares the thread-local lookup in a process where no callback has ever failed.
static EVER_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Runs engine code, letting other threads run if it may wait, and gives what a callback raised.
#[inline]
pub(crate) fn engine<R: Send>(
    py: Python<'_>,
    may_wait: bool,
    work: impl FnOnce() -> R + Send,
) -> (R, PyResult<()>) {
    let result = if may_wait { py.detach(work) } else { work() };
    let deferred = if EVER_DEFERRED.load(Ordering::Relaxed) { DEFERRED.take() } else { None };
    (result, deferred.map_or(Ok(()), Err))
}

fn defer(error: PyErr) {
    EVER_DEFERRED.store(true, Ordering::Relaxed);
    DEFERRED.set(DEFERRED.take().or(Some(error)));
}

/// Calls the user's code. An error becomes text for a denial, and Ctrl-C is raised again afterwards.
pub(crate) fn attempt<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    Python::attach(|py| {
        call(py).map_err(|error| {
            let message = error.to_string();
            if !error.is_instance_of::<PyException>(py) {
                defer(error);
            }
            message
        })
    })
}

/// What this process brings to a run.
pub(crate) fn configure(
    options: &mut Options,
    clock: Option<Py<PyAny>>,
    sinks: Option<&Bound<'_, PyAny>>,
    durability: &str,
) -> PyResult<()> {
    options.durability = durability.parse().or_raise()?;
    if let Some(clock) = clock {
        let now = move || attempt(|py| clock.call_method0(py, "now")?.extract::<f64>(py));
        options.clock = Some(Arc::new(move || Timestamp::from_seconds(now().ok()?)));
    }
    for sink in sinks.map(PyAnyMethods::try_iter).transpose()?.into_iter().flatten() {
        let write = sink?.getattr("write")?.unbind();
        options.sinks.push(Arc::new(move |line| Python::attach(|py| feed(write.bind(py), line))));
    }
    Ok(())
}

fn feed(write: &Bound<'_, PyAny>, line: &str) {
    let py = write.py();
    let entry = Value::parse(line.as_bytes()).unwrap_or_default();
    let Err(cause) = to_python(py, &entry).and_then(|entry| write.call1((entry,))) else { return };
    if !cause.is_instance_of::<PyException>(py) {
        return defer(cause);
    }
    let message = format!("the entry is in the ledger, but a sink failed: {cause}");
    let entry = to_python(py, &entry).ok().map(Bound::unbind);
    let error = CommittedAuditError::new_err((message, entry));
    error.set_cause(py, Some(cause));
    defer(error);
}

/// A ceiling written in Python.
pub(crate) struct UsersCeiling(pub(crate) Py<PyAny>);

impl CustomCeiling for UsersCeiling {
    fn permits(&self, scope: &str, context: &Object) -> Result<(), Box<Reason>> {
        let refusal = |message: String| Reason::new(ReasonCode::CeilingExceeded, message);
        let verdict = attempt(|py| {
            let context = to_dict(py, context)?;
            context.set_item("_scope", scope)?;
            let verdict = self.0.bind(py).call_method1("permits", (context,))?;
            let unexplained = || Some(refusal("a custom ceiling refused it".into()));
            Ok(match verdict.cast::<Decision>().map(|decision| decision.get()) {
                Ok(decision) if decision.allowed => None,
                Ok(decision) => decision.reasons.first().cloned().or_else(unexplained),
                Err(_) if verdict.is(PyBool::new(py, true)) => None,
                Err(_) => unexplained(),
            })
        });
        let failed = |error| Some(refusal(format!("a custom ceiling failed: {error}")));
        verdict.unwrap_or_else(failed).map_or(Ok(()), |reason| Err(reason.into()))
    }

    fn subsumes(&self, other: &Object) -> bool {
        let verdict = attempt(|py| {
            let ours = self.0.bind(py);
            let theirs = ours.get_type().call_method1("from_wire", (to_dict(py, other)?,))?;
            ours.call_method1("subsumes", (theirs,))?.extract::<bool>()
        });
        verdict.unwrap_or(false)
    }

    fn metered_field(&self) -> Option<Text> {
        let field = attempt(|py| {
            let ceilings = py.import("subgrant._ceilings")?;
            Ok(snapshot(&ceilings.call_method1("metered_field", (&self.0,))?))
        });
        // A ceiling that cannot say is taken to be metered, on a field that no call reports.
        field.map_or(Some("?".into()), |field| field.as_str().map(Text::from))
    }
}
