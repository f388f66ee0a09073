//! Python's values as the engine's, and back.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use subgrant::{Object, Value};
use subgrant_core::Text;
use subgrant_core::json::MAX_DEPTH;

/// Bounds the work on a value that holds itself, or one list many times over.
const MOST_ITEMS: usize = 1_000_000;

/// Rebuilds `value`, calling nothing that it controls. What cannot be rebuilt is `Opaque`.
#[inline]
pub(crate) fn snapshot(value: &Bound<'_, PyAny>) -> Value {
    Snapshot { items_left: MOST_ITEMS }.of(value, MAX_DEPTH)
}

/// A mapping's members. Anything else gives one opaque member, which the engine refuses.
#[inline]
pub(crate) fn members(mapping: Option<&Bound<'_, PyAny>>) -> Object {
    mapping.map(snapshot).unwrap_or_default().into_members()
}

struct Snapshot {
    items_left: usize,
}

impl Snapshot {
    fn of(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> Value {
        if let Ok(text) = value.cast_exact::<PyString>() {
            text.to_str().map_or(Value::Opaque, Value::from)
        } else if value.is_exact_instance_of::<PyInt>() {
            let unsigned = |_| value.extract::<u64>().map_or(Value::Opaque, Value::from);
            value.extract::<i64>().map_or_else(unsigned, Value::from)
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            number.value().into()
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            flag.is_true().into()
        } else if value.is_none() {
            Value::Null
        } else {
            self.composite(value, depth).unwrap_or(Value::Opaque)
        }
    }

    fn composite(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> Option<Value> {
        let depth = depth.checked_sub(1)?;
        if let Ok(dict) = value.cast_exact::<PyDict>() {
            self.spend(dict.len())?;
            let mut members = Vec::with_capacity(dict.len());
            for (name, member) in dict {
                let name = match self.of(&name, depth) {
                    Value::String(name) => name,
                    // As `json.dumps` writes it. Beside the same text, it makes the mapping opaque.
                    Value::Number(number) => number.to_string().into(),
                    _ => return None,
                };
                members.push((name, self.of(&member, depth)));
            }
            Object::from_members(members).ok().map(Value::Object)
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.spend(list.len())?;
            Some(list.iter().map(|item| self.of(&item, depth)).collect())
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.spend(tuple.len())?;
            Some(tuple.iter().map(|item| self.of(&item, depth)).collect())
        } else {
            static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let plain = PLAIN.import(value.py(), "subgrant._plain", "plain").ok()?;
            let plain = plain.call1((value,)).ok()?;
            (!plain.is(value.py().NotImplemented())).then(|| self.of(&plain, depth))
        }
    }

    fn spend(&mut self, items: usize) -> Option<()> {
        self.items_left.checked_sub(items).map(|left| self.items_left = left)
    }
}

/// A name or a task. A lone surrogate in it becomes U+FFFD, so that the call is still recorded.
#[inline]
pub(crate) fn text(string: &Bound<'_, PyString>) -> Text {
    string.to_string_lossy().into()
}

/// The value as dicts, lists and scalars. What was opaque is None.
pub(crate) fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null | Value::Opaque => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => match number.as_integer() {
            Some(whole) => whole.into_bound_py_any(py),
            None => match number.as_i128().and_then(|whole| u64::try_from(whole).ok()) {
                Some(whole) => whole.into_bound_py_any(py),
                None => number.get().into_bound_py_any(py),
            },
        },
        Value::String(text) => text.as_str().into_bound_py_any(py),
        Value::Array(items) => {
            let items = items.iter().map(|item| to_python(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Object(members) => Ok(to_dict(py, members)?.into_any()),
    }
}

pub(crate) fn to_dict<'py>(py: Python<'py>, members: &Object) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, value) in members.iter() {
        dict.set_item(name.as_str(), to_python(py, value)?)?;
    }
    Ok(dict)
}
