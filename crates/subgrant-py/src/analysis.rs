//! The native half of `subgrant.analysis`.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyMapping;
use subgrant::{Store, Value};
use subgrant_analysis::{self as analysis, Error, Ledger, PolicySource, Style};

use crate::authority::Authority;
use crate::errors::{OrRaise, PolicyError, StoreError};
use crate::evidence::Source;
use crate::value::{snapshot, to_python};

/// A chain of agents, and what the last of them holds.
type Holding = (Vec<String>, Authority);

/// The warnings, the holdings, and whether those are all.
#[pyfunction]
pub(crate) fn check_policy<'py>(
    py: Python<'py>,
    policy: &Bound<'py, PyAny>,
    store: Option<PathBuf>,
    vars: &Bound<'py, PyAny>,
    within: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, Vec<Holding>, bool)> {
    let (policy, store) = (policy_source(policy, vars, within)?, named_store(store.as_deref())?);
    let checked = py.detach(|| analysis::check(&policy, &store)).map_err(exception)?;
    let holdings = checked.holdings.into_iter().map(|holding| {
        (holding.chain.iter().map(ToString::to_string).collect(), Authority(holding.authority))
    });
    Ok((to_python(py, &Value::of(&checked.warnings))?, holdings.collect(), checked.is_complete))
}

/// The gains, the losses, and a replay of each ledger.
#[pyfunction]
pub(crate) fn diff_policies<'py>(
    py: Python<'py>,
    old: &Bound<'py, PyAny>,
    new: &Bound<'py, PyAny>,
    ledgers: Vec<Source>,
    store: Option<PathBuf>,
    vars: &Bound<'py, PyAny>,
    within: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (old, new) = (policy_source(old, vars, within)?, policy_source(new, vars, within)?);
    let found = py.detach(|| {
        let diff = analysis::diff(&old, &new)?;
        let mut replays = Vec::new();
        for source in ledgers {
            replays.push(analysis::replay(&old, &new, ledger(source, store.as_deref()))?);
        }
        Ok(Value::of(&(diff.gains, diff.losses, replays)))
    });
    to_python(py, &found.map_err(exception)?)
}

/// The text, the counts of calls, agents and runs, and where an earlier `output` was kept.
#[pyfunction]
pub(crate) fn learn_policy(
    py: Python<'_>,
    ledgers: Option<Vec<Source>>,
    store: Option<PathBuf>,
    output: Option<PathBuf>,
    strict: bool,
    exact: bool,
) -> PyResult<Bound<'_, PyAny>> {
    let style = match (strict, exact) {
        (true, true) => return Err(PyValueError::new_err("give `strict` or `exact`, not both")),
        (true, false) => Style::Strict,
        (false, true) => Style::Exact,
        (false, false) => Style::Usual,
    };
    let opened = named_store(store.as_deref())?;
    let learned = py.detach(|| {
        let ledgers = match ledgers {
            Some(named) => named.into_iter().map(|it| ledger(it, store.as_deref())).collect(),
            None => Ledger::observed(&opened)?,
        };
        let file = output.as_deref().unwrap_or(Path::new("subgrant.yaml"));
        let learned = analysis::learn_in(style, ledgers, file, &opened)?;
        let kept = if output.is_some() { learned.save()? } else { None };
        Ok((learned, kept))
    });
    let (learned, backup) = learned.map_err(exception)?;
    let fields = to_python(py, &Value::of(&learned))?;
    fields.set_item("backup", backup)?;
    Ok(fields)
}

/// What is proposed, with its gains, its losses, and where an earlier `output` was kept.
#[pyfunction]
pub(crate) fn update_policy<'py>(
    py: Python<'py>,
    policy: &Bound<'py, PyAny>,
    ledgers: Option<Vec<Source>>,
    store: Option<PathBuf>,
    output: Option<PathBuf>,
    vars: &Bound<'py, PyAny>,
    within: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (policy, opened) = (policy_source(policy, vars, within)?, named_store(store.as_deref())?);
    let updated = py.detach(|| {
        let ledgers = match ledgers {
            Some(named) => named.into_iter().map(|it| ledger(it, store.as_deref())).collect(),
            None => Ledger::enforced(&opened)?,
        };
        let updated = analysis::update(&policy, ledgers, &opened)?;
        let kept = output.map(|file| updated.save(file)).transpose()?.flatten();
        Ok((updated, kept))
    });
    let (updated, backup) = updated.map_err(exception)?;
    let fields = to_python(py, &Value::of(&updated))?;
    fields.set_item("gains", to_python(py, &Value::of(&updated.diff.gains))?)?;
    fields.set_item("losses", to_python(py, &Value::of(&updated.diff.losses))?)?;
    fields.set_item("backup", backup)?;
    Ok(fields)
}

#[pyfunction]
pub(crate) fn explain_entry(
    py: Python<'_>,
    source: Source,
    seq: u64,
    store: Option<PathBuf>,
) -> PyResult<Bound<'_, PyAny>> {
    let explained = py.detach(|| analysis::why(ledger(source, store.as_deref()), seq));
    to_python(py, &Value::of(&explained.map_err(exception)?))
}

fn policy_source(
    policy: &Bound<'_, PyAny>,
    vars: &Bound<'_, PyAny>,
    within: Option<&Bound<'_, PyAny>>,
) -> PyResult<PolicySource> {
    let source = written(policy)?.with_vars(snapshot(vars).into_members());
    Ok(match within {
        Some(upper) => source.within(written(upper)?),
        None => source,
    })
}

fn written(policy: &Bound<'_, PyAny>) -> PyResult<PolicySource> {
    if policy.cast::<PyMapping>().is_ok() {
        PolicySource::from_value(snapshot(policy)).or_raise()
    } else {
        PolicySource::read(policy.extract::<PathBuf>()?).or_raise()
    }
}

fn named_store(name: Option<&Path>) -> PyResult<Store> {
    name.map_or_else(Store::from_env, Store::named).or_raise()
}

fn ledger(source: Source, store: Option<&Path>) -> Ledger {
    match source {
        Source::Text(text) => Ledger::from_reader("the ledger", Cursor::new(text)),
        Source::Named(name) => Ledger::named(name, store),
    }
}

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Policy(_) | Error::Folder(_) => PolicyError::new_err(message),
        Error::Store(error) => crate::errors::exception(error.into()),
        Error::Engine(error) => crate::errors::exception(error),
        Error::NotALedger(_) | Error::EmptyLedger(_) => StoreError::new_err(message),
        Error::File { cause, .. } => io::Error::new(cause.kind(), message).into(),
        _ => PyValueError::new_err(message),
    }
}
