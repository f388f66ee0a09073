//! The engine's errors as Python's exceptions.

use std::io::ErrorKind;

use pyo3::exceptions::{PyFileExistsError, PyFileNotFoundError, PyKeyError, PyValueError};
use pyo3::prelude::*;
use subgrant::Error;

use crate::value::to_dict;

pyo3::import_exception!(subgrant._errors, AuthorityDenied);
pyo3::import_exception!(subgrant._errors, AuthorityError);
pyo3::import_exception!(subgrant._errors, CommittedAuditError);
pyo3::import_exception!(subgrant._errors, DuplicateOutcomeError);
pyo3::import_exception!(subgrant._errors, PolicyError);
pyo3::import_exception!(subgrant._errors, StoreError);
pyo3::import_exception!(subgrant._errors, TokenError);

/// Turns the engine's error into the exception for it.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(error.into()))
    }
}

#[cold]
pub(crate) fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Refused(refusal) => Python::attach(|py| {
            let detail = to_dict(py, &refusal.detail).ok().map(Bound::unbind);
            AuthorityError::new_err((message, refusal.reason.code.to_string(), detail))
        }),
        Error::UnknownNode(node) => PyKeyError::new_err(node),
        Error::DuplicateOutcome => DuplicateOutcomeError::new_err(message),
        Error::Policy(_) => PolicyError::new_err(message),
        Error::Store(error) => match error.kind() {
            ErrorKind::AlreadyExists => PyFileExistsError::new_err(message),
            ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
            _ => StoreError::new_err(message),
        },
        Error::Token(rejection) => TokenError::new_err((message, rejection.code.as_str())),
        _ => PyValueError::new_err(message),
    }
}
