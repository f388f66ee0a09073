//! `Decision` and `Reason`.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use subgrant::{CallId, Disposition, Value};
use subgrant_core::call::bounded;
use subgrant_core::invisible;

use crate::value::{snapshot, to_python};

type Reduced<'py> = PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)>;

/// One cause of a refusal.
#[pyclass(module = "subgrant", frozen, eq)]
#[derive(PartialEq)]
pub(crate) struct Reason(pub(crate) subgrant::Reason);

#[pymethods]
impl Reason {
    #[new]
    #[pyo3(signature = (code, constraint=None, limit=None, requested=None, message=""))]
    fn new(
        code: &str,
        constraint: Option<&str>,
        limit: Option<&Bound<'_, PyAny>>,
        requested: Option<&Bound<'_, PyAny>>,
        message: &str,
    ) -> Reason {
        let kept = |value: Option<_>| value.map(|value| bounded(&snapshot(value), 4096));
        let mut reason =
            subgrant::Reason::new(code.into(), message).with(kept(limit), kept(requested));
        reason.constraint = constraint.map(Into::into);
        Reason(reason)
    }

    #[getter]
    fn code(&self) -> &str {
        self.0.code.as_str()
    }

    #[getter]
    fn constraint(&self) -> Option<&str> {
        self.0.constraint.as_deref()
    }

    #[getter]
    fn limit<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.limit)
    }

    #[getter]
    fn requested<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.requested)
    }

    #[getter]
    fn message(&self) -> &str {
        &self.0.message
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &Value::of(&self.0))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        // Python takes variation selectors and fillers for printable.
        let fields = self.__reduce__(py)?.1.repr()?.to_string();
        Ok(format!("Reason{}", invisible::replace(&fields, |c| format!("\\U{:08x}", u32::from(c)))))
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        (self.code(), self.constraint()).into_pyobject(py)?.hash()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py> {
        let fields =
            (self.code(), self.constraint(), self.limit(py)?, self.requested(py)?, self.message());
        Ok((py.get_type::<Reason>(), fields.into_pyobject(py)?))
    }
}

/// The answer to a check: truthy when the call may run.
#[pyclass(module = "subgrant", frozen)]
#[derive(Default)]
pub(crate) struct Decision {
    #[pyo3(get)]
    pub(crate) allowed: bool,
    pub(crate) reasons: Vec<subgrant::Reason>,
    #[pyo3(get)]
    determining_node: Option<Py<PyString>>,
    recorded_as: Option<CallId>,
    given_call_id: Option<String>,
    disposition: Option<Disposition>,
    #[pyo3(get)]
    approval_id: Option<String>,
}

impl Decision {
    #[inline]
    pub(crate) fn of(decision: &subgrant::Decision, node: Option<Py<PyString>>) -> Decision {
        Decision {
            allowed: decision.is_allowed(),
            reasons: decision.reasons().to_vec(),
            determining_node: node,
            recorded_as: decision.call_id(),
            given_call_id: None,
            disposition: decision.disposition(),
            approval_id: decision.approval_id().map(Into::into),
        }
    }

    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.allowed, self.reasons(py)?, &self.determining_node, self.call_id()).into_pyobject(py)
    }
}

#[pymethods]
impl Decision {
    #[new]
    #[pyo3(signature = (allowed, reasons=Vec::new(), determining_node=None, call_id=None))]
    fn new(
        allowed: bool,
        reasons: Vec<Py<Reason>>,
        determining_node: Option<Py<PyString>>,
        call_id: Option<String>,
    ) -> Decision {
        let reasons = reasons.iter().map(|reason| reason.get().0.clone()).collect();
        Decision {
            allowed,
            reasons,
            determining_node,
            given_call_id: call_id,
            ..Decision::default()
        }
    }

    #[staticmethod]
    #[pyo3(signature = (node=None))]
    pub(crate) fn allow(node: Option<Py<PyString>>) -> Decision {
        Decision::new(true, Vec::new(), node, None)
    }

    #[staticmethod]
    #[pyo3(signature = (*reasons, node=None))]
    fn deny(reasons: Vec<Py<Reason>>, node: Option<Py<PyString>>) -> Decision {
        Decision::new(false, reasons, node, None)
    }

    #[getter]
    fn reasons<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.reasons.iter().cloned().map(Reason))
    }

    #[getter]
    fn call_id(&self) -> Option<String> {
        self.recorded_as.map(|id| id.to_string()).or_else(|| self.given_call_id.clone())
    }

    #[getter]
    fn disposition(&self) -> Option<&'static str> {
        self.disposition.map(Disposition::as_str)
    }

    fn explain(&self) -> String {
        let reasons: Vec<String> = self.reasons.iter().map(ToString::to_string).collect();
        if self.allowed { "allowed".into() } else { format!("denied: {}", reasons.join("; ")) }
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(py);
        dict.set_item("allowed", self.allowed)?;
        dict.set_item("reasons", to_python(py, &Value::of(&self.reasons))?)?;
        dict.set_item("determining_node", &self.determining_node)?;
        self.call_id().map(|id| dict.set_item("call_id", id)).transpose()?;
        Ok(dict)
    }

    fn __bool__(&self) -> bool {
        self.allowed
    }

    fn __eq__(&self, py: Python<'_>, other: &Decision) -> PyResult<bool> {
        self.fields(py)?.eq(other.fields(py)?)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.fields(py)?.hash()
    }

    fn __repr__(&self) -> String {
        format!("<Decision {}>", self.explain())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Reduced<'py> {
        Ok((py.get_type::<Decision>(), self.fields(py)?))
    }
}
