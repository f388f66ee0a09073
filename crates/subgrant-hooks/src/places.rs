//! Where the policy and the store of a conversation are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use subgrant::internal::state_folder;
use subgrant::{Object, Store, Value};

use crate::error::{Error, Result};

/// The name of a policy file that nobody named.
pub const POLICY_FILE: &str = "subgrant.yaml";

/// What the hook's command line says. A relative path is taken from the project's folder.
#[derive(Clone, Default)]
pub struct Places {
    /// The policy file. None is the nearest one above where the host started, or else the user's.
    pub policy: Option<PathBuf>,
    /// The policy file of a folder for which there is no other.
    pub fallback: Option<PathBuf>,
    /// The policy file above whichever governs.
    pub within: Option<PathBuf>,
    /// The store. None is the one that the environment names, or else the default.
    pub store: Option<PathBuf>,
    /// The values of the policy's variables, beside `project` and `home`.
    pub vars: Object,
    /// Whether to record every call and stop none.
    pub observes: bool,
}

/// [`Places`], with what it leaves open looked up.
pub struct Located {
    /// The project's folder.
    pub project: PathBuf,
    /// The policy file, which may not exist.
    pub policy: PathBuf,
    /// The store. None is the one that the environment names, or else the project's.
    pub store: Option<PathBuf>,
}

impl Located {
    /// Where the store is, if it is a folder.
    fn store_folder(&self) -> PathBuf {
        let name = self.store.clone().or_else(|| path_in("SUBGRANT_STORE"));
        self.project.join(name.unwrap_or(".subgrant".into()))
    }
}

impl Places {
    /// What governs a host that started in the folder `start`.
    pub fn locate(&self, start: &Path) -> Located {
        self.locate_past(start, None)
    }

    /// The same, as if the folder `passed` had no policy.
    pub(crate) fn locate_past(&self, start: &Path, passed: Option<&Path>) -> Located {
        if let Some(policy) = self.policy.clone() {
            return Located { project: start.into(), policy, store: self.store.clone() };
        }
        let has_policy = |folder: &&Path| {
            let policy = folder.join(POLICY_FILE);
            policy.symlink_metadata().is_ok() && (*folder == start || is_trusted(&policy, start))
        };
        match start.ancestors().filter(|it| Some(*it) != passed).find(has_policy) {
            Some(project) => self.in_project(project),
            None => self.outside_projects(start).unwrap_or_else(|| self.in_project(start)),
        }
    }

    /// What governs a conversation, whose notes have the path `notes` in a store. `now` would
    /// govern a new one.
    ///
    /// `git switch` can take a project's policy away, or bring one. The conversation then stays with
    /// the store that has its run, since a new run would forget its marks, its totals and any revoke.
    pub(crate) fn locate_conversation(&self, start: &Path, now: Located, notes: &Path) -> Located {
        let has_notes = |place: &Located| place.store_folder().join(notes).exists();
        if self.policy.is_some() || has_notes(&now) {
            return now;
        }
        let projects = start.ancestors().map(|folder| self.in_project(folder));
        let Some(before) = projects.chain(self.outside_projects(start)).find(has_notes) else {
            return now;
        };
        // A policy that has appeared is like an edit of the old one. One that is gone keeps its rules.
        if before.project.join(&before.policy).exists() {
            return Located { policy: now.project.join(now.policy), ..before };
        }
        before
    }

    fn in_project(&self, folder: &Path) -> Located {
        Located { project: folder.into(), policy: POLICY_FILE.into(), store: self.store.clone() }
    }

    /// The user's policy or the fallback, if there is one.
    fn outside_projects(&self, start: &Path) -> Option<Located> {
        let policy = user_policy().filter(|file| file.exists()).or(self.fallback.clone())?;
        let repository = start.ancestors().find(|folder| folder.join(".git").exists());
        let is_named = path_in("SUBGRANT_STORE").is_some();
        let store = self.store.clone().or_else(|| user_store().filter(|_| !is_named));
        Some(Located { project: repository.unwrap_or(start).into(), policy, store })
    }

    /// The flags of `subgrant hook` that say all this.
    pub(crate) fn flags(&self) -> Vec<OsString> {
        let mut flags: Vec<OsString> = Vec::new();
        for (flag, path) in [
            ("--policy", &self.policy),
            ("--fallback", &self.fallback),
            ("--within", &self.within),
            ("--store", &self.store),
        ] {
            flags.extend(path.iter().flat_map(|path| [flag.into(), path.into()]));
        }
        for (name, value) in self.vars.iter() {
            let values = value.as_array().unwrap_or(std::slice::from_ref(value));
            let texts = values.iter().filter_map(Value::as_str);
            flags.extend(texts.map(|text| format!("--var={name}={text}").into()));
        }
        flags.extend(self.observes.then(|| "--observe".into()));
        flags
    }
}

/// Where one hook process leaves notes for the next, and where the key is. For a database, that is
/// a folder of the user's on this machine.
pub(crate) fn local_folder(store: &Store) -> Result<PathBuf> {
    match store.path() {
        Some(folder) => Ok(folder.into()),
        None if *store == Store::memory() => Err(Error::StoreInMemory),
        None => Ok(state_folder().ok_or(Error::NoStateFolder)?.join("hooks")),
    }
}

/// A store's name with any password taken out, and whether it had one.
pub fn without_password(name: &str) -> (String, bool) {
    let Some((scheme, rest)) = name.split_once("://") else { return (name.into(), false) };
    // A URL may list several hosts, which a URL parser refuses.
    let (user, place) = match rest.rsplit_once('@') {
        Some((login, place)) => (format!("{}@", login.split(':').next().unwrap_or(login)), place),
        None => (String::new(), rest),
    };
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let options: Vec<&str> = query.split('&').filter(|it| !it.starts_with("password=")).collect();
    let public = format!("{scheme}://{user}{place}?{}", options.join("&"));
    let public = public.trim_end_matches('?');
    (public.into(), public != name.trim_end_matches('?'))
}

/// The path that the environment variable `name` holds.
pub(crate) fn path_in(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The policy of every folder that has none of its own.
pub fn user_policy() -> Option<PathBuf> {
    let set = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let folder = set("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(folder.join("subgrant").join(POLICY_FILE))
}

/// The store of the conversations under that policy.
pub fn user_store() -> Option<PathBuf> {
    Some(state_folder()?.join("store"))
}

/// Anyone can leave a file in `/tmp`, which must not govern the folders below it.
#[cfg(unix)]
fn is_trusted(policy: &Path, start: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let owner = |path: &Path| path.symlink_metadata().map(|file| file.uid()).ok();
    owner(policy).is_some_and(|uid| uid == 0 || Some(uid) == owner(start))
}

#[cfg(not(unix))]
fn is_trusted(_: &Path, _: &Path) -> bool {
    true
}
