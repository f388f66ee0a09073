//! A policy as it was written, so that findings can point at its lines.

use std::path::{Path, PathBuf};

use subgrant::internal::source::{Document, Known};
use subgrant::{Policy, PolicyError, Value};

/// A policy that has been parsed, and not yet checked.
#[derive(Debug)]
pub struct PolicySource {
    pub(crate) document: Document,
    /// The file beside which its relative folders start. With none, the working directory serves.
    pub(crate) home: Option<PathBuf>,
}

impl PolicySource {
    /// Reads a YAML or JSON file.
    pub fn read(path: impl AsRef<Path>) -> Result<PolicySource, PolicyError> {
        let path = path.as_ref();
        Ok(PolicySource { document: Document::read(path)?, home: Some(path.into()) })
    }

    /// Reads YAML or JSON text.
    pub fn parse(text: &str) -> Result<PolicySource, PolicyError> {
        Ok(PolicySource { document: Document::parse("policy".into(), text)?, home: None })
    }

    /// Reads a value shaped like the file.
    pub fn from_value(value: impl Into<Value>) -> Result<PolicySource, PolicyError> {
        Ok(PolicySource { document: Document::of("policy".into(), &value.into())?, home: None })
    }

    /// Takes its relative folders as if it were the policy file `file`, which need not exist.
    #[must_use]
    pub fn as_if_at(self, file: impl Into<PathBuf>) -> PolicySource {
        PolicySource { home: Some(file.into()), ..self }
    }

    pub(crate) fn compile_at(&self, home: Option<&Path>) -> Result<Policy, PolicyError> {
        Policy::compile(&self.document, home, Known::default())
    }
}
