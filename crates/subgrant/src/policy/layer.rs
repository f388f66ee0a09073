//! One policy as it was written, from which each run's rules are made.

use std::path::{Path, PathBuf};

use subgrant_core::Text;
use subgrant_core::approvers::Approvers;
use subgrant_core::error::policy::{Fault, MAX_FAULTS, Problem};
use subgrant_core::json::{Object, Value};
use subgrant_core::policy::{Policy as Compiled, Source};

use super::approvers;
use super::compile::{self, Known, Level};
use super::document::Document;
use super::vars::{self, stand_in};
use crate::PolicyError;

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(super) document: Document,
    /// The folder that its rules' folders are relative to.
    pub(super) base: PathBuf,
    source: Option<Source>,
    /// None if it has no `vars`.
    declared: Option<Vec<Text>>,
    /// Read once, since their keys may be in files.
    approvers: Option<Approvers>,
}

impl Layer {
    /// `document` was read from `file`, if that is given.
    pub(super) fn new(document: &Document, file: Option<&Path>) -> Result<Layer, PolicyError> {
        let declared = vars::declared(&document.top).map_err(|found| document.refuse(found))?;
        let unreadable = |error| PolicyError::unreadable(&document.name, &error);
        let mut base =
            file.map_or_else(std::env::current_dir, std::path::absolute).map_err(unreadable)?;
        let mut source = None;
        if file.is_some() {
            // A pipe has no real path.
            let real = crate::platform::real_path(&base).unwrap_or_else(|_| base.clone());
            let lines = compile::lines(&document.top);
            source = Some(Source { file: real.to_string_lossy().into(), lines });
            base.pop();
        }
        let approvers = approvers::read(&document.top, &base).map_err(|it| document.refuse(it))?;
        Ok(Layer { document: document.clone(), base, source, declared, approvers })
    }

    /// Stands for `file`, which is already compiled. It does not compile, since it has no rules.
    pub(super) fn without_text(file: &Path, variables: Vec<Text>) -> Option<Layer> {
        let document = Document::of(file.display().to_string(), &Value::Null).ok()?;
        let base = std::path::absolute(file).ok()?.parent()?.into();
        Some(Layer { document, base, source: None, declared: Some(variables), approvers: None })
    }

    /// Whether a file of an approver's key has changed since this was read from its own file.
    pub(super) fn has_stale_keys(&self) -> bool {
        let has_key_files = self.approvers.as_ref().is_some_and(|it| !it.files.is_empty());
        let read_again = || approvers::read(&self.document.top, &self.base).ok().flatten();
        self.source.is_some() && has_key_files && read_again() != self.approvers
    }

    pub(super) fn without_approvers(&self) -> Layer {
        Layer { approvers: None, ..self.clone() }
    }

    pub(super) fn variables(&self) -> &[Text] {
        self.declared.as_deref().unwrap_or_default()
    }

    /// Its rules with these values, and with a stand-in for each variable that they lack.
    pub(super) fn compile(
        &self,
        values: &Object,
        known: Known<'_>,
        level: Level<'_>,
    ) -> Result<Compiled, PolicyError> {
        let top = &self.document.top;
        let compiled = match &self.declared {
            None => compile::policy(top, known, level),
            Some(declared) => vars::fill(top, declared, values)
                .and_then(|filled| compile::policy(&filled.top, known, level)),
        };
        let compiled = compiled.map_err(|found| self.refuse(found))?;
        Ok(Compiled { source: self.source.clone(), approvers: self.approvers.clone(), ..compiled })
    }

    /// The variables that no rule uses, and text that only looks like one.
    pub(super) fn doubts(&self) -> Vec<(&'static str, Fault)> {
        let top = &self.document.top;
        let found = match &self.declared {
            None => vars::literal(top),
            Some(declared) => vars::fill(top, declared, &Object::new())
                .map_or_else(|_| Vec::new(), |filled| vars::unused(top, declared, &filled)),
        };
        if found.is_empty() {
            return Vec::new();
        }
        self.document.locate(found).into_iter().map(|fault| ("binds_nothing", fault)).collect()
    }

    /// Each of `problems`, at its place in the document.
    pub(super) fn locate(&self, found: Vec<(&'static str, Problem)>) -> Vec<(&'static str, Fault)> {
        let located = |(code, problem)| Some((code, self.document.locate(vec![problem]).pop()?));
        found.into_iter().take(MAX_FAULTS).filter_map(located).collect()
    }

    fn refuse(&self, mut problems: Vec<Problem>) -> PolicyError {
        for problem in &mut problems {
            for name in self.variables() {
                problem.message = stand_in::named(&problem.message, name);
            }
        }
        self.document.refuse(problems)
    }
}
