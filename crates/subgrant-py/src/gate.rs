//! The native halves of `Gate` and `Run`.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyMapping, PyString};
use subgrant::internal::warn_of_unknown_arguments;
use subgrant::{Answer, Error, Gate, Object, Run, Store, Value};
use subgrant_core::policy::Policy as Compiled;

use crate::callbacks::{attempt, configure, engine};
use crate::errors::OrRaise;
use crate::guard::Guard;
use crate::keys::signer;
use crate::permit::{Approval, Permit};
use crate::value::{snapshot, text, to_dict};

#[pyclass(module = "subgrant._native", frozen)]
pub(crate) struct Kernel(pub(crate) Gate);

#[pymethods]
impl Kernel {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are `Gate`'s own")]
    fn new(
        policy: Option<&Bound<'_, PyAny>>,
        store: Option<PathBuf>,
        mode: &str,
        context_fns: HashMap<String, Py<PyAny>>,
        on_ask: Option<Py<PyAny>>,
        durability: &str,
        clock: Option<Py<PyAny>>,
        key: Option<&Bound<'_, PyAny>>,
        within: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Kernel> {
        let mut builder = Gate::builder().mode(mode.parse().or_raise()?);
        configure(&mut builder.options, clock, None, durability)?;
        if let Some(store) = store {
            builder = builder.store(Store::named(store).or_raise()?);
        }
        if let Some(key) = key {
            builder = match key.extract::<PathBuf>() {
                Ok(file) => builder.key_file(file).or_raise()?,
                Err(_) => builder.key(signer(key)?),
            };
        }
        builder = match policy {
            None => builder,
            Some(policy) if policy.cast::<PyMapping>().is_ok() => {
                builder.policy_value(&snapshot(policy)).or_raise()?
            }
            Some(path) => builder.policy_file(path.extract::<PathBuf>()?),
        };
        builder = match within {
            None => builder,
            Some(upper) if upper.cast::<PyMapping>().is_ok() => {
                builder.within_value(&snapshot(upper)).or_raise()?
            }
            Some(path) => builder.within_file(path.extract::<PathBuf>()?),
        };
        for (tool, compute) in context_fns {
            builder = builder
                .context_fn(&tool, move |args| attempt(|py| context(compute.bind(py), args)));
        }
        if let Some(ask) = on_ask {
            builder = builder.on_ask(move |approval| {
                let answer =
                    attempt(|py| ask.call1(py, (Approval(approval.clone()),))?.extract(py));
                let answer: Option<(bool, String)> = answer.ok()?;
                answer.map(
                    |(approved, by)| {
                        if approved { Answer::Approve(by) } else { Answer::Reject(by) }
                    },
                )
            });
        }
        builder.build().map(Kernel).or_raise()
    }

    fn run(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        principal: Option<&str>,
        vars: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<NativeRun> {
        let vars = vars.map(snapshot);
        let (run, deferred) = engine(py, true, || self.0.run_with_vars(name, principal, vars));
        deferred.and(run.map(NativeRun).or_raise())
    }

    #[getter]
    fn root_agent(&self) -> PyResult<Option<String>> {
        self.look(|policy| Some(policy.root.to_string()))
    }

    #[getter]
    fn agents<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(py, self.look(|policy| names(policy.agents.keys()))?)
    }

    fn lists_tool(&self, name: &Bound<'_, PyString>) -> PyResult<bool> {
        self.look(|policy| policy.lists_tool(&text(name)))
    }

    fn tool_entry(&self, name: &Bound<'_, PyString>) -> PyResult<Option<String>> {
        self.look(|policy| Some(policy.tool_entry(&text(name))?.0.to_string()))
    }

    fn may_hold(&self, tool: &Bound<'_, PyString>) -> PyResult<bool> {
        self.look(|policy| policy.may_hold(&text(tool)))
    }

    /// A policy that cannot be loaded now is reported when a run starts.
    fn note_schema(&self, tool: &Bound<'_, PyString>, schema: &Bound<'_, PyAny>) {
        _ = self.look(|policy| warn_of_unknown_arguments(policy, &text(tool), &snapshot(schema)));
    }

    fn refuse(&self, tool: &Bound<'_, PyString>, why: &str) -> Permit {
        Permit::of(subgrant::Permit::without_identity(&text(tool), why))
    }
}

impl Kernel {
    fn look<R: Default>(&self, look: impl FnOnce(&Compiled) -> R) -> PyResult<R> {
        Ok(self.0.policy().or_raise()?.map(|policy| look(policy.compiled())).unwrap_or_default())
    }
}

fn names(names: impl Iterator<Item = impl ToString>) -> Vec<String> {
    names.map(|name| name.to_string()).collect()
}

fn context(compute: &Bound<'_, PyAny>, args: &Object) -> PyResult<Object> {
    // It would be given None for such an argument, and might report less than the call does.
    if !args.values().all(Value::is_plain) {
        return Err(PyTypeError::new_err("an argument is not a plain value"));
    }
    match snapshot(&compute.call1((to_dict(compute.py(), args)?,))?) {
        Value::Object(context) => Ok(context),
        _ => Err(PyTypeError::new_err("it must return a dict")),
    }
}

#[pyclass(module = "subgrant._native", frozen)]
pub(crate) struct NativeRun(pub(crate) Run);

#[pymethods]
impl NativeRun {
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    #[getter]
    fn root(&self) -> Guard {
        Guard::of(self.0.root().clone())
    }

    #[getter]
    fn path(&self) -> Option<&std::ffi::OsStr> {
        self.0.path().map(AsRef::as_ref)
    }

    #[getter]
    fn policy_changed(&self) -> bool {
        self.0.policy_changed()
    }

    fn told(&self, py: Python<'_>, words: &Bound<'_, PyString>) -> PyResult<()> {
        let words = text(words);
        self.engine(py, |run| run.told(&words))
    }

    fn approve(&self, py: Python<'_>, approval_id: &str, by: &str) -> PyResult<()> {
        self.engine(py, |run| run.approve(approval_id, by))
    }

    fn reject(&self, py: Python<'_>, approval_id: &str, by: &str) -> PyResult<()> {
        self.engine(py, |run| run.reject(approval_id, by))
    }

    fn approvals(&self, py: Python<'_>) -> PyResult<Vec<Approval>> {
        Ok(self.engine(py, Run::approvals)?.into_iter().map(Approval).collect())
    }

    fn approval_history(&self, py: Python<'_>) -> PyResult<Vec<Approval>> {
        Ok(self.engine(py, Run::approval_history)?.into_iter().map(Approval).collect())
    }

    fn approval(&self, py: Python<'_>, approval_id: &str) -> PyResult<Option<Approval>> {
        Ok(self.engine(py, |run| run.approval(approval_id))?.map(Approval))
    }

    #[getter]
    fn head(&self, py: Python<'_>) -> PyResult<String> {
        self.engine(py, Run::head)
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.engine(py, Run::close)
    }
}

impl NativeRun {
    fn engine<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Run) -> Result<R, Error> + Send,
    ) -> PyResult<R> {
        let (result, deferred) = engine(py, true, || work(&self.0));
        deferred.and(result.or_raise())
    }
}
