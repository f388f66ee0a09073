//! `Authority`, and the engine's side of the ceiling classes.

use std::any::Any;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyMapping, PyString, PyTuple};
use subgrant::{AuthorityBuilder, Call, CustomCeiling, Number, Value};
use subgrant_core::authority::{self as core, Ceiling};

use crate::callbacks::{UsersCeiling, attempt, engine};
use crate::decision::Decision;
use crate::errors::OrRaise;
use crate::value::{members, snapshot, to_dict, to_python};

/// What an agent may do: scopes, the rules on their arguments, ceilings, budgets and a lifetime.
#[pyclass(module = "subgrant", frozen)]
pub(crate) struct Authority(pub(crate) subgrant::Authority);

#[pymethods]
impl Authority {
    #[new]
    #[pyo3(signature = (scopes=None, ceilings=None, ttl=None, *, hands_down=None))]
    fn new(
        py: Python<'_>,
        scopes: Option<&Bound<'_, PyAny>>,
        ceilings: Option<&Bound<'_, PyAny>>,
        ttl: Option<&Bound<'_, PyAny>>,
        hands_down: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Authority> {
        let mut builder = subgrant::Authority::builder();
        for (scope, rules) in scoped(scopes)? {
            builder = builder.scope_with(&scope, rules);
        }
        for (scope, rules) in scoped(hands_down)? {
            builder = builder.hands_down_with(&scope, rules);
        }
        for ceiling in ceilings.map(PyAnyMethods::try_iter).transpose()?.into_iter().flatten() {
            builder = with_ceiling(py, builder, ceiling?)?;
        }
        if let Some(ttl) = seconds(ttl)? {
            builder = builder.ttl(ttl.get());
        }
        builder.build().map(Authority).or_raise()
    }

    #[staticmethod]
    fn from_wire(d: &Bound<'_, PyAny>) -> PyResult<Authority> {
        subgrant::Authority::from_wire(plain(d)?).map(Authority).or_raise()
    }

    #[staticmethod]
    fn from_dict(d: &Bound<'_, PyAny>) -> PyResult<Authority> {
        Authority::from_wire(d)
    }

    #[getter]
    fn scopes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(py, self.0.scopes())
    }

    #[getter]
    fn hands_down<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(py, self.0.hands_down())
    }

    #[getter]
    fn ceilings<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.ceilings_where(py, |_| true)
    }

    #[getter]
    fn ttl<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.ttl().into())
    }

    fn ceilings_for<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyTuple>> {
        self.ceilings_where(py, |ceiling| ceiling.key == key)
    }

    fn ceiling<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyAny>> {
        classes(py)?.call_method1("strictest", (self.ceilings_for(py, key)?,))
    }

    fn meet(&self, other: &Authority) -> Authority {
        Authority(self.0.meet(&other.0))
    }

    pub(crate) fn is_narrower_than(&self, py: Python<'_>, other: &Authority) -> PyResult<bool> {
        let (narrower, deferred) = engine(py, false, || self.0.is_narrower_than(&other.0));
        deferred.map(|()| narrower)
    }

    #[pyo3(signature = (scope, ctx=None, *, args=None))]
    fn permits(
        &self,
        py: Python<'_>,
        scope: &str,
        ctx: Option<&Bound<'_, PyAny>>,
        args: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Decision> {
        let mut call = Call::new(scope);
        (call.request.call.context, call.args) = (members(ctx), args.map(snapshot));
        let (decision, deferred) = engine(py, false, || self.0.permits(call));
        deferred.map(|()| Decision::of(&decision, None))
    }

    fn covers_scope(&self, requested: &str) -> bool {
        self.0.covers_scope(requested)
    }

    fn with_ttl(&self, ttl: Option<&Bound<'_, PyAny>>) -> PyResult<Authority> {
        let parts = core::Parts { ttl: seconds(ttl)?, ..self.0.0.parts().clone() };
        Ok(Authority(subgrant::Authority(core::Authority::new(parts).or_raise()?)))
    }

    fn describe(&self) -> String {
        self.0.to_string()
    }

    fn to_wire<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.to_wire())
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_wire(py)
    }

    fn __le__(&self, py: Python<'_>, other: &Authority) -> PyResult<bool> {
        self.is_narrower_than(py, other)
    }

    fn __eq__(&self, other: &Authority) -> bool {
        self.0 == other.0
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, self.0.0.canonical()).hash()
    }

    fn __repr__(&self) -> String {
        format!("<Authority {}>", self.0)
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (py.get_type::<Authority>().getattr("from_wire")?, (self.to_wire(py)?,)).into_pyobject(py)
    }
}

impl Authority {
    fn ceilings_where<'py>(
        &self,
        py: Python<'py>,
        wanted: impl Fn(&Ceiling) -> bool,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let as_object = |ceiling: &Ceiling| {
            let code = match &ceiling.bound {
                core::Bound::Custom(custom) => subgrant::internal::code_for(custom),
                _ => None,
            };
            match code.as_deref().and_then(|code| (code as &dyn Any).downcast_ref()) {
                Some(UsersCeiling(object)) => Ok(object.bind(py).clone()),
                None => classes(py)?.call_method1("from_wire", (to_dict(py, &ceiling.to_wire())?,)),
            }
        };
        let ceilings = self.0.0.parts().ceilings.iter().filter(|ceiling| wanted(ceiling));
        PyTuple::new(py, ceilings.map(as_object).collect::<PyResult<Vec<_>>>()?)
    }
}

fn classes(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("subgrant._ceilings")
}

/// Scopes from a collection of names, or from a mapping of names to their rules.
fn scoped(scopes: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<(String, Value)>> {
    let Some(scopes) = scopes else { return Ok(Vec::new()) };
    if scopes.is_instance_of::<PyString>() {
        return Err(PyValueError::new_err("scopes are a collection of strings, not one string"));
    }
    let mapping = scopes.cast::<PyMapping>().ok();
    let with_rules = |scope: PyResult<Bound<'_, PyAny>>| {
        let scope: String =
            scope?.extract().map_err(|_| PyValueError::new_err("a scope must be a string"))?;
        let rules = mapping.map(|mapping| plain(&mapping.get_item(&scope)?)).transpose()?;
        Ok((scope, rules.unwrap_or_default()))
    };
    scopes.try_iter()?.map(with_rules).collect()
}

fn with_ceiling(
    py: Python<'_>,
    builder: AuthorityBuilder,
    ceiling: Bound<'_, PyAny>,
) -> PyResult<AuthorityBuilder> {
    let (wire, has_own_code): (Bound<'_, PyAny>, bool) =
        classes(py)?.call_method1("examine", (&ceiling,))?.extract()?;
    Ok(match plain(&wire)? {
        Value::Object(wire) if has_own_code => {
            builder.custom(wire, Arc::new(UsersCeiling(ceiling.unbind())))
        }
        wire => builder.ceiling(Ceiling::from_wire(&wire)),
    })
}

fn seconds(ttl: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Number>> {
    let refused = || PyValueError::new_err("a ttl is a finite number of seconds, or None");
    ttl.map(|ttl| snapshot(ttl).as_number().ok_or_else(refused)).transpose()
}

fn plain(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    let value = snapshot(value);
    value.to_canonical().map(|_| value).map_err(|error| PyValueError::new_err(error.to_string()))
}

fn ceiling(wire: &Bound<'_, PyAny>) -> PyResult<Ceiling> {
    Ceiling::from_wire(&plain(wire)?).or_raise()
}

/// A built-in ceiling's written form, the field that it reads, and its description.
#[pyfunction]
pub(crate) fn normal_ceiling<'py>(wire: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    let (py, ceiling) = (wire.py(), ceiling(wire)?);
    (to_dict(py, &ceiling.to_wire())?, ceiling.field.as_str(), ceiling.to_string())
        .into_pyobject(py)
}

/// The written form of the one ceiling that demands what both do, where there is one.
#[pyfunction]
pub(crate) fn meet_ceilings<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    to_python(a.py(), &ceiling(a)?.meet(&ceiling(b)?).map(|both| both.to_wire()).into())
}

/// Teaches this process to evaluate the ceilings whose `type`, or failing that `key`, is `key`.
#[pyfunction]
pub(crate) fn register_ceiling(key: &str, cls: Bound<'_, PyAny>) -> PyResult<()> {
    let missing = |_| PyTypeError::new_err("a ceiling's class needs `from_wire`");
    let from_wire = cls.getattr("from_wire").map_err(missing)?.unbind();
    let read = move |wire: &subgrant::Object| {
        let ceiling = attempt(|py| from_wire.call1(py, (to_dict(py, wire)?,))).ok()?;
        Some(Arc::new(UsersCeiling(ceiling)) as Arc<dyn CustomCeiling>)
    };
    subgrant::register_ceiling(key, read).or_raise()
}
