//! What an MCP request means to a policy, for the MCP adapter.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use subgrant::Mode;
use subgrant::mcp::{self, Method};

use crate::guard::Guard;
use crate::value::snapshot;

/// Whether a request of `method` needs no chain.
#[pyfunction]
pub(crate) fn mcp_is_open(method: &str) -> bool {
    match Method::of(method) {
        Method::Open | Method::Notification | Method::List(_) | Method::Listen => true,
        Method::FollowUp | Method::Judged => false,
    }
}

/// The tool and the arguments by which a request is judged.
#[pyfunction]
pub(crate) fn mcp_tool_call<'py>(
    method: &str,
    params: &Bound<'py, PyDict>,
) -> PyResult<(String, Option<Bound<'py, PyAny>>)> {
    let copy = snapshot(params);
    let (tool, args) = mcp::as_tool_call(method, &copy).map_err(PyValueError::new_err)?;
    // The values are the caller's own: one that the copy could not hold would come back as None.
    let given = match mcp::arguments_member(method) {
        Some(member) => params.get_item(member)?,
        None => Some(params.clone().into_any()),
    };
    let (Some(given), Some(args)) = (&given, args.as_object()) else {
        return Ok((tool.into(), given));
    };
    let judged = PyDict::new(params.py());
    for name in args.keys() {
        judged.set_item(name.as_str(), given.get_item(name.as_str())?)?;
    }
    Ok((tool.into(), Some(judged.into_any())))
}

/// If no rule can vouch for the URI among `args`, records a denial and returns its message.
#[pyfunction]
pub(crate) fn mcp_deny_uri(
    py: Python<'_>,
    guard: &Guard,
    method: &str,
    args: &Bound<'_, PyAny>,
) -> PyResult<Option<String>> {
    let Some(why) = mcp::uri_fault(method, &snapshot(args)) else { return Ok(None) };
    guard.engine(py, |guard| {
        let observes = guard.look(|state, _, _| state.root().mode == Mode::Observe);
        Ok((!observes.unwrap_or(false)).then(|| mcp::deny(guard, method, why)))
    })
}
