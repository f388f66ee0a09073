//! A compiled policy that is kept on disk, since a hook's process cannot keep one in memory.
//!
//! It is signed for all that it was made from, so it is used only where compiling would give the
//! same. Its folders are still as written: each run finds out afresh where they lead.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use subgrant_core::digest::Digest;
use subgrant_core::policy::Policy as Compiled;

use super::document::Document;
use super::layer::Layer;
use super::recipe::Recipe;
use super::{Known, Policy};
use crate::keys::{SigningKey, cache};
use crate::{Object, PolicyError, Value, platform};

/// Where one policy file is kept for one set of values.
struct Slot {
    file: PathBuf,
    /// Names all that the compiled policy depends on.
    purpose: String,
    secret: SigningKey,
}

impl Policy {
    /// Loads `file` for runs that have `values`, by way of a cache in the folder of a store's key.
    ///
    /// The result may hold those values for good, and then starts no run that has others.
    #[doc(hidden)]
    pub fn load_cached(
        file: &Path,
        known: Known<'_>,
        values: &Object,
        key_folder: &Path,
    ) -> Result<Policy, PolicyError> {
        let text = Document::text_of(file)?;
        let slot = Slot::of(file, &text, known, values, key_folder);
        if let Some(policy) = slot.as_ref().and_then(|slot| slot.load(file, known)) {
            return Ok(policy);
        }
        let document = Document::parse(file.display().to_string(), &text)?;
        let policy = Policy::compile_for((&document, Some(file)), None, known, values)?;
        if let Some(slot) = slot.filter(|_| policy.can_be_cached()) {
            // A failure costs only time.
            slot.save(&policy.compiled);
        }
        Ok(policy)
    }

    /// Whether the compiled form is all that a run needs. A warning must be given each time, a key's
    /// file may change by itself, and a variable that is still open takes the document to fill in.
    fn can_be_cached(&self) -> bool {
        self.doubts.is_empty()
            && self.compiled.approvers.as_ref().is_none_or(|approvers| approvers.files.is_empty())
            && self.recipe.variables.iter().all(|name| self.compiled.vars.get(name).is_some())
    }
}

impl Slot {
    /// None until the folder has a key, which its first run makes.
    fn of(
        file: &Path,
        text: &str,
        known: Known<'_>,
        values: &Object,
        key_folder: &Path,
    ) -> Option<Slot> {
        let secret = cache::secret_of(key_folder)?;
        let real = platform::real_path(file).ok()?;
        let values = Value::from(values.clone()).to_canonical().ok()?;
        let name = Digest::of(&[format!("{real:?} {known:?} {values}").as_bytes()]);
        // Two builds of one version may compile a policy differently.
        let program = std::env::current_exe().and_then(|program| program.metadata()).ok()?;
        let (bytes, built) = (program.len(), program.modified().ok()?);
        let (version, text) = (env!("CARGO_PKG_VERSION"), Digest::of(&[text.as_bytes()]));
        Some(Slot {
            file: key_folder.join(format!("compiled-policies/{name:.32}")),
            purpose: format!("subgrant/2 policy {version} {bytes} {built:?} {name} {text}"),
            secret,
        })
    }

    fn load(&self, file: &Path, known: Known<'_>) -> Option<Policy> {
        let stored = std::fs::read(&self.file).ok()?;
        let body = cache::authentic(&self.secret, &self.purpose, &stored)?;
        let compiled: Compiled = serde_json::from_slice(body).ok()?;
        let own = Layer::without_text(file, compiled.vars.keys().cloned().collect())?;
        let recipe = Arc::new(Recipe::new(Arc::new(own), None, known));
        Some(Policy { compiled: Arc::new(compiled), recipe, doubts: Arc::default() })
    }

    fn save(&self, compiled: &Compiled) -> Option<()> {
        let stored = cache::signed(&self.secret, &self.purpose, serde_json::to_vec(compiled).ok()?);
        platform::write_whole(&self.file, &stored?).ok()
    }
}
