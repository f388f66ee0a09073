//! The policy file: reading it, compiling it, and saying what is wrong with it.

mod agents;
mod approvers;
pub(crate) mod arguments;
mod cache;
mod compile;
mod context;
mod current;
mod document;
mod doubts;
mod layer;
mod origin;
mod origin_doubts;
mod preset;
mod quotas;
pub(crate) mod reader;
mod recipe;
mod schema;
mod tools;
mod vars;
mod within;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use subgrant_core::policy::Policy as Compiled;

use crate::{Object, PolicyError, Value};
use compile::Known;
pub(crate) use current::{Current, Source};
use document::Document;
use layer::Layer;
use recipe::Recipe;
pub(crate) use vars::PRINCIPAL;
pub use vars::folder_vars;

/// Reading documents and reporting faults in them, for the command's other files.
pub mod source {
    pub use subgrant_core::error::policy::{Fault, Position, Problem};

    pub use super::compile::Known;
    pub use super::document::{Document, Kind, Member, Node};
    pub use super::reader::{Reader, nearest};
    pub use super::schema::schema;
}

impl crate::Authority {
    /// Reads what one agent of a policy asks for: `scopes`, `hands_down`, `ceilings` and so on.
    #[doc(hidden)]
    pub fn from_request(request: &Value) -> Result<crate::Authority, crate::Error> {
        let invalid = |error: PolicyError| crate::Error::Invalid(error.to_string());
        let document = Document::of("authority".into(), request).map_err(invalid)?;
        let mut reader = reader::Reader::default();
        reader.keys(&document.top, &["scopes", "hands_down", "ttl", "ceilings", "budgets"]);
        let no_tools = (&Default::default(), &Default::default());
        let authority = agents::request(&mut reader, &document.top, no_tools);
        let authority = authority.filter(|_| reader.problems.is_empty());
        authority.map(crate::Authority).ok_or_else(|| invalid(document.refuse(reader.problems)))
    }
}

/// What each tool means and what each agent asks for. Cloning is cheap.
///
/// One fault refuses the whole policy, and the error lists them all:
///
/// ```
/// let error = subgrant::Policy::parse("
/// version: 1
/// root: triage
/// agents:
///   triage: {scope: [crm.read]}
/// ").unwrap_err();
/// assert!(error.to_string().contains(r#"5:12: unknown key "scope": did you mean `scopes`?"#));
/// ```
#[derive(Clone, Debug)]
pub struct Policy {
    compiled: Arc<Compiled>,
    recipe: Arc<Recipe>,
    doubts: Arc<[(&'static str, source::Fault)]>,
}

impl Policy {
    /// Reads a YAML or JSON file. The folders in its rules are relative to the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Policy, PolicyError> {
        Policy::compile(&Document::read(path.as_ref())?, Some(path.as_ref()), Known::default())
    }

    /// Reads YAML or JSON text. The folders in its rules are relative to the working directory.
    pub fn parse(text: &str) -> Result<Policy, PolicyError> {
        Policy::compile(&Document::parse("policy".into(), text)?, None, Known::default())
    }

    /// Reads a value shaped like the file. Folders are relative to the working directory.
    pub fn from_value(value: impl Into<Value>) -> Result<Policy, PolicyError> {
        Policy::compile(&Document::of("policy".into(), &value.into())?, None, Known::default())
    }

    /// The engine's form, with its folders still as written, and stand-ins for its variables.
    #[doc(hidden)]
    pub fn compiled(&self) -> &Arc<Compiled> {
        &self.compiled
    }

    /// The folder that the rules' folders are relative to.
    #[doc(hidden)]
    pub fn base(&self) -> &Path {
        &self.recipe.own.base
    }

    /// The real path of a folder that a rule names.
    #[doc(hidden)]
    pub fn resolve(&self, folder: &str) -> Result<String, String> {
        crate::paths::resolve_folder(self.base(), folder)
    }

    /// Compiles a document, which was read from `file` if that is given.
    #[doc(hidden)]
    pub fn compile(
        document: &Document,
        file: Option<&Path>,
        known: Known<'_>,
    ) -> Result<Policy, PolicyError> {
        Policy::compile_within((document, file), None, known)
    }

    /// As [`Policy::compile`], within the policy of `upper` if there is one.
    #[doc(hidden)]
    pub fn compile_within(
        own: (&Document, Option<&Path>),
        upper: Option<(&Document, Option<&Path>)>,
        known: Known<'_>,
    ) -> Result<Policy, PolicyError> {
        Policy::compile_for(own, upper, known, &Object::new())
    }

    /// The same, with the values that its runs will have, so that a run need not compile it again.
    #[doc(hidden)]
    pub fn compile_for(
        own: (&Document, Option<&Path>),
        upper: Option<(&Document, Option<&Path>)>,
        known: Known<'_>,
        given: &Object,
    ) -> Result<Policy, PolicyError> {
        let layer = |(document, file)| Layer::new(document, file).map(Arc::new);
        let recipe = Recipe::new(layer(own)?, upper.map(layer).transpose()?, known);
        // A value that will not do is refused when a run starts.
        let values = vars::chosen(&recipe.variables, given).unwrap_or_default();
        Arc::new(recipe).load(values)
    }

    /// The rules that do not do what they seem to, each with the code of its warning.
    #[doc(hidden)]
    pub fn doubts(&self) -> &[(&'static str, source::Fault)] {
        &self.doubts
    }

    /// Says those on standard error, once in each process.
    pub(crate) fn warn(&self) {
        doubts::tell(&self.doubts);
    }
}
