//! Errors on their way to JavaScript.

use std::io::ErrorKind;

use napi::JsError;
use subgrant::{Error, Object, Value};

pub type Result<T> = std::result::Result<T, Failure>;

/// An error of the engine's. The package throws it as the class that it names.
pub struct Failure(Box<Error>);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure(Box::new(error.into()))
    }
}

/// A `TypeError`.
pub(crate) fn invalid(message: impl ToString) -> Failure {
    Error::Invalid(message.to_string()).into()
}

impl From<Failure> for napi::Error {
    /// The message is `[class, message, code, detail]` in JSON. The status tells it from napi's own.
    fn from(Failure(error): Failure) -> napi::Error {
        let none = &Object::new();
        let (class, code, detail) = match &*error {
            Error::Refused(refusal) => {
                ("AuthorityError", refusal.reason.code.as_str(), &refusal.detail)
            }
            Error::Token(rejection) => ("TokenError", rejection.code.as_str(), none),
            Error::Policy(_) => ("PolicyError", "", none),
            Error::Store(error) => ("StoreError", store_code(error.kind()), none),
            Error::UnknownNode(_) => ("RangeError", "", none),
            _ => ("TypeError", "", none),
        };
        let parts =
            serde_json::json!([class, error.to_string(), code, Value::of(detail).as_object()]);
        napi::Error::new(napi::Status::Unknown, parts.to_string())
    }
}

impl From<Failure> for JsError {
    fn from(failure: Failure) -> JsError {
        napi::Error::from(failure).into()
    }
}

fn store_code(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::AlreadyExists => "exists",
        ErrorKind::NotFound => "not_found",
        ErrorKind::InvalidData => "invalid",
        _ => "unavailable",
    }
}
