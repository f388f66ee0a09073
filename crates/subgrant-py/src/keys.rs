//! Keys, and signers written in Python.

use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use subgrant::keys::{self, KeyError, Signer};

use crate::callbacks::attempt;
use crate::errors::OrRaise;
use crate::value::to_python;

/// A private key, or an HS256 secret.
#[pyclass(module = "subgrant.wire", frozen)]
pub(crate) struct SigningKey(pub(crate) keys::SigningKey);

#[pymethods]
impl SigningKey {
    /// A new `Ed25519`, `ES256` or `HS256` key.
    #[staticmethod]
    #[pyo3(signature = (alg = "Ed25519"))]
    fn generate(alg: &str) -> PyResult<SigningKey> {
        alg.parse().and_then(keys::SigningKey::generate).map(SigningKey).or_raise()
    }

    /// Reads PEM, a JWK, or an Ed25519 seed in hex.
    #[staticmethod]
    fn parse(text: &str) -> PyResult<SigningKey> {
        keys::SigningKey::parse(text).map(SigningKey).or_raise()
    }

    /// Reads a file that holds what `parse` reads.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<SigningKey> {
        keys::SigningKey::load(path).map(SigningKey).or_raise()
    }

    /// The key of this shared secret.
    #[staticmethod]
    fn hs256(secret: &[u8]) -> PyResult<SigningKey> {
        keys::SigningKey::from_bytes(keys::Algorithm::Hs256, secret).map(SigningKey).or_raise()
    }

    /// Writes a new file with mode 0600, and the public key beside it as `.pub`.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map(drop).or_raise()
    }

    #[getter]
    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey(self.0.verifying_key())
    }

    fn sign<'py>(&self, py: Python<'py>, message: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.sign(message).or_raise()?))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A public key, or an HS256 secret.
#[pyclass(module = "subgrant.wire", frozen, eq)]
#[derive(PartialEq)]
pub(crate) struct VerifyingKey(pub(crate) keys::VerifyingKey);

#[pymethods]
impl VerifyingKey {
    /// Reads a public key as PEM, a JWK or hex.
    #[staticmethod]
    fn parse(text: &str) -> PyResult<VerifyingKey> {
        keys::VerifyingKey::parse(text).map(VerifyingKey).or_raise()
    }

    /// Reads a file that holds what `parse` reads.
    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<VerifyingKey> {
        keys::VerifyingKey::load(path).map(VerifyingKey).or_raise()
    }

    /// The key of this shared secret.
    #[staticmethod]
    fn hs256(secret: &[u8]) -> PyResult<VerifyingKey> {
        keys::VerifyingKey::hs256(secret).map(VerifyingKey).or_raise()
    }

    #[getter]
    fn alg(&self) -> &'static str {
        self.0.algorithm().as_str()
    }

    #[getter]
    fn thumbprint(&self) -> String {
        self.0.thumbprint()
    }

    fn to_hex(&self) -> String {
        self.0.to_hex()
    }

    fn to_pem(&self) -> PyResult<String> {
        self.0.to_pem().or_raise()
    }

    fn to_jwk<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.to_jwk())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A `SigningKey`, or any object with a `verifying_key` and a `sign` method.
pub(crate) enum AnySigner {
    Local(Py<SigningKey>),
    Users(Py<PyAny>, Box<keys::VerifyingKey>),
}

impl AnySigner {
    pub(crate) fn of(key: &Bound<'_, PyAny>) -> PyResult<AnySigner> {
        if let Ok(local) = key.cast::<SigningKey>() {
            return Ok(AnySigner::Local(local.clone().unbind()));
        }
        let public = key.getattr_opt("verifying_key")?.and_then(|it| it.cast_into().ok());
        let public: Bound<'_, VerifyingKey> = public.ok_or_else(|| {
            PyTypeError::new_err(
                "expected a SigningKey, or an object with `verifying_key` and `sign`",
            )
        })?;
        Ok(AnySigner::Users(key.clone().unbind(), Box::new(public.get().0.clone())))
    }
}

impl Signer for AnySigner {
    fn verifying_key(&self) -> keys::VerifyingKey {
        match self {
            AnySigner::Local(key) => key.get().0.verifying_key(),
            AnySigner::Users(_, public) => (**public).clone(),
        }
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        match self {
            AnySigner::Local(key) => key.get().0.sign(message),
            AnySigner::Users(signer, _) => {
                let signed = attempt(|py| signer.call_method1(py, "sign", (message,))?.extract(py));
                signed.map_err(|error| KeyError::new(format!("the signer failed: {error}")))
            }
        }
    }

    fn is_local(&self) -> bool {
        matches!(self, AnySigner::Local(_))
    }
}
