//! Policies, in the form that a root entry pins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use subgrant_core::policy::Policy as Compiled;

use crate::Value;

/// What each tool means and what each agent asks for.
#[derive(Clone, Debug)]
pub struct Policy(Arc<Compiled>, PathBuf);

/// A policy was refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

impl Policy {
    #[doc(hidden)]
    pub fn load_computing(path: &Path, computing: &[&str]) -> Result<Policy, PolicyError> {
        let bytes = std::fs::read(path).map_err(|error| PolicyError(error.to_string()))?;
        let value = Value::parse(&bytes).map_err(|error| PolicyError(error.to_string()))?;
        Policy::from_value_computing(&value, computing)
    }

    #[doc(hidden)]
    pub fn from_value_computing(value: &Value, _: &[&str]) -> Result<Policy, PolicyError> {
        Ok(Policy(value.read().map_err(|error| PolicyError(error.to_string()))?, ".".into()))
    }

    #[doc(hidden)]
    pub fn compiled(&self) -> &Arc<Compiled> {
        &self.0
    }

    #[doc(hidden)]
    pub fn base(&self) -> &Path {
        &self.1
    }
}
