//! The hash chain over entries that Python holds as dicts, for `AuditLog`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use subgrant::Value;
use subgrant_core::digest::Digest;
use subgrant_core::json::NoCanonicalForm;
use subgrant_core::{entry, state};

use crate::value::{snapshot, to_python};

fn refused(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The value as a ledger's line holds it, or with `stored` false, as it is hashed and signed.
#[pyfunction]
#[pyo3(signature = (value, stored=false))]
pub(crate) fn canonical(value: &Bound<'_, PyAny>, stored: bool) -> PyResult<String> {
    let text = snapshot(value).to_canonical().map_err(refused)?;
    Ok(if stored { entry::stored_line(&text).into_owned() } else { text })
}

/// Reads one line, refusing a repeated member.
#[pyfunction]
pub(crate) fn parse_entry<'py>(py: Python<'py>, line: &str) -> PyResult<Bound<'py, PyAny>> {
    to_python(py, &Value::parse(line.as_bytes()).map_err(refused)?)
}

/// The hash of the entry that follows `prev_hash`.
#[pyfunction]
pub(crate) fn hash_entry(prev_hash: &str, members: &Bound<'_, PyAny>) -> PyResult<String> {
    let hash = snapshot(members).as_object().and_then(|members| entry::hash_of(prev_hash, members));
    hash.map(|hash| hash.to_string()).ok_or_else(|| refused(NoCanonicalForm))
}

/// Where the chain first breaks, if it does.
#[pyfunction]
pub(crate) fn check_chain(entries: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    let mut head = Digest::default();
    for (seq, entry) in (0..).zip(entries.try_iter()?) {
        let line = snapshot(&entry?).to_canonical().map_err(|error| error.to_string());
        match line
            .and_then(|line| state::check_link(&line, seq, head).map_err(|fault| fault.detail))
        {
            Ok(hash) => head = hash,
            Err(why) => return Ok(Some(format!("entry {seq}: {why}"))),
        }
    }
    Ok(None)
}
