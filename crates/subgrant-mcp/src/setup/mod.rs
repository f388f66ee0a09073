//! Putting the proxy in front of each server in a client's configuration, with a policy to start from.

mod document;
mod entry;
mod starter;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use subgrant::internal::write_whole;
use subgrant::{Policy, Store};
use subgrant_core::digest::Digest;
use subgrant_core::reason::quoted;

use self::document::{Document, Settings};
use self::entry::Entry;
pub use self::starter::{Preset, is_starter};
use crate::options::ServerName;
use crate::pins::Pins;
use crate::support::local_folder;

const POLICY: &str = "subgrant.yaml";

/// For a folder whose `subgrant.yaml` is about something else, such as a coding agent.
const OWN_POLICY: &str = "subgrant.mcp.yaml";

/// Beside one of these folders, a hook would take `subgrant.yaml` for its own policy.
const CODING_AGENTS: &[&str] = &[".claude", ".codex", ".gemini"];

/// What [`wrap`] is to do. A file that is not given is that of the servers which are already wrapped.
pub struct Setup<'a> {
    /// The client's configuration.
    pub config: &'a Path,
    /// The `subgrant` command.
    pub program: &'a Path,
    /// The policy file, which is written if it is missing.
    pub policy: Option<&'a Path>,
    /// The policy file above that one.
    pub within: Option<&'a Path>,
    /// The store, as [`Store::named`] takes it.
    pub store: Option<&'a Path>,
    /// The values of the policy's variables.
    pub vars: &'a [(String, String)],
    /// The servers to leave as they are.
    pub skip: &'a [String],
}

/// What [`wrap`] did.
pub struct Report {
    /// Each server, by its name in the configuration.
    pub servers: Vec<(String, Outcome)>,
    /// The policy file.
    pub policy: PathBuf,
    /// Whether that was written or added to.
    pub wrote_policy: bool,
    /// The servers of whose tools the policy says nothing, so that all are denied.
    pub unlisted: Vec<ServerName>,
    /// Where the configuration is kept as it was, if it was changed.
    pub backup: Option<PathBuf>,
    /// Whether the store's URL was written into the configuration.
    pub wrote_store_url: bool,
}

/// What became of one server.
pub enum Outcome {
    /// The proxy now stands in front of it.
    Wrapped {
        /// What the policy calls it.
        name: ServerName,
        /// What it was taken for.
        preset: Preset,
        /// Whether it may rely on the client's OAuth, which no longer reaches it.
        may_sign_in: bool,
    },
    /// It already did.
    Kept,
    /// It is not guarded, for this reason.
    Left(&'static str),
}

/// A file that cannot be read, understood or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {why}", path.display())]
pub struct SetupError {
    path: PathBuf,
    why: String,
}

fn at<E: ToString>(path: &Path) -> impl Fn(E) -> SetupError {
    move |why| SetupError { path: path.into(), why: why.to_string() }
}

struct Server {
    key: String,
    settings: Settings,
    entry: Result<Entry, &'static str>,
    /// None for one that is left, or that was wrapped with no name.
    name: Option<ServerName>,
}

/// The files that all of the configuration's proxies share. Clients start them in any folder.
struct Places {
    policy: PathBuf,
    within: Option<PathBuf>,
    store: Store,
    /// A database's URL, which may hold a password.
    store_url: Option<String>,
}

/// Wraps each server that can be. The configuration is written last, and whole or not at all.
pub fn wrap(setup: &Setup<'_>) -> Result<Report, SetupError> {
    let config = setup.config.canonicalize().map_err(at(setup.config))?;
    let before = fs::read_to_string(&config).map_err(at(setup.config))?;
    let text = before.trim_start_matches('\u{feff}');
    let is_toml = setup.config.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    let parsed = if is_toml { Document::toml(text) } else { Document::json(text) };
    let mut document = parsed.map_err(at(setup.config))?;
    let servers = read_servers(&mut document, setup.skip).map_err(at(setup.config))?;

    let places = Places::choose(setup, &servers)?;
    let (policy, unlisted) = policy_for(&places, &config, &servers)?;
    let edits = servers.iter().map(|server| match (&server.entry, &server.name) {
        (Ok(entry), Some(name)) => {
            let store = places.store_url.iter().map(|url| ("SUBGRANT_STORE".into(), url.clone()));
            entry.edits(&server.settings, places.proxy_words(setup, name), store.collect())
        }
        _ => Vec::new(),
    });
    let edits: Vec<_> = edits.collect();
    let is_changed = edits.iter().any(|edits| !edits.is_empty());
    document.edit(edits);

    if let Some(text) = &policy {
        replace(&places.policy, text).map_err(at(&places.policy))?;
    }
    let mut backup = None;
    if is_changed {
        backup = Some(back_up(&config, &before, &places.store).map_err(at(setup.config))?);
        let mark = before.strip_suffix(text).unwrap_or_default();
        replace(&config, &format!("{mark}{}", document.text())).map_err(at(setup.config))?;
    }
    Ok(Report {
        servers: servers.into_iter().map(Server::outcome).collect(),
        wrote_policy: policy.is_some(),
        wrote_store_url: is_changed && places.store_url.is_some(),
        policy: places.policy,
        unlisted,
        backup,
    })
}

fn read_servers(document: &mut Document, skip: &[String]) -> Result<Vec<Server>, String> {
    let mut servers = Vec::new();
    for (key, settings) in document.servers() {
        let entry =
            if skip.contains(&key) { Err("it was skipped") } else { Entry::read(&settings) };
        let name = entry.as_ref().ok().and_then(|entry| entry.option("--name")?.parse().ok());
        servers.push(Server { key, settings, entry, name });
    }
    if servers.is_empty() {
        return Err(
            "it lists no server under `mcpServers`, `servers`, `context_servers`, `mcp` or \
                    `mcp_servers`"
                .into(),
        );
    }
    if let Some(key) = skip.iter().find(|key| servers.iter().all(|server| server.key != **key)) {
        return Err(format!("it has no server {} to skip", quoted(key)));
    }
    let mut taken: Vec<ServerName> = servers.iter().filter_map(|it| it.name.clone()).collect();
    for server in &mut servers {
        if matches!(server.entry, Ok(Entry::Command(_) | Entry::Remote(_))) {
            let name = free_name(&server.key, &taken);
            taken.push(name.clone());
            server.name = Some(name);
        }
    }
    Ok(servers)
}

/// The name nearest to `key` that is not `taken`. Two servers of one name would share rules and pins.
fn free_name(key: &str, taken: &[ServerName]) -> ServerName {
    let plain = key.chars().map(|c| if ServerName::admits(c) { c } else { '-' });
    let plain: String = plain.take(ServerName::MAX_LENGTH - 8).collect();
    let base = Some(plain.trim_matches('-')).filter(|base| !base.is_empty()).unwrap_or("server");
    let (mut name, mut count) = (ServerName(base.into()), 1);
    while taken.contains(&name) {
        count += 1;
        name = ServerName(format!("{base}-{count}"));
    }
    name
}

impl Server {
    fn outcome(self) -> (String, Outcome) {
        let outcome = match (self.entry, self.name) {
            (Err(why), _) => Outcome::Left(why),
            (Ok(Entry::Wrapped(_)), _) | (_, None) => Outcome::Kept,
            (Ok(entry), Some(name)) => {
                Outcome::Wrapped { name, preset: entry.preset(), may_sign_in: entry.may_sign_in() }
            }
        };
        (self.key, outcome)
    }
}

impl Places {
    fn choose(setup: &Setup<'_>, servers: &[Server]) -> Result<Places, SetupError> {
        // A server that is added later must join the others' policy and store, to share their marks.
        let named = || servers.iter().filter(|server| server.name.is_some());
        let in_use =
            |flag| named().find_map(|it| it.entry.as_ref().ok()?.option(flag)).map(Path::new);
        let url_in_use = named().find_map(|server| {
            let variables = server.settings.get("env").or(server.settings.get("environment"))?;
            variables.get("SUBGRANT_STORE")?.as_str().map(Path::new)
        });
        let from_env = std::env::var_os("SUBGRANT_STORE").filter(|name| !name.is_empty());
        let name = setup.store.or(in_use("--store")).or(url_in_use);
        let name = name.or(from_env.as_ref().map(Path::new)).unwrap_or(Path::new(".subgrant"));
        let store = Store::named(name).map_err(at(Path::new("--store")))?;
        if store == Store::memory() {
            return Err(at(name)("proxies cannot share a store in memory"));
        }
        let store_url = store.path().is_none().then(|| name.to_string_lossy().into_owned());

        let policy = setup.policy.or(in_use("--policy")).unwrap_or_else(|| default_policy(servers));
        let absolute = |path: &Path| std::path::absolute(path).map_err(at(path));
        let within = setup.within.or(in_use("--within")).map(absolute).transpose()?;
        Ok(Places { policy: absolute(policy)?, within, store, store_url })
    }

    /// The command line of a proxy, up to where its server is given.
    fn proxy_words(&self, setup: &Setup<'_>, name: &ServerName) -> Vec<String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut words = vec![text(setup.program), "mcp".into(), "--name".into(), name.to_string()];
        let pins = Pins::default_file(&self.store, &self.policy);
        for (flag, path) in [
            ("--policy", Some(self.policy.as_path())),
            ("--within", self.within.as_deref()),
            ("--store", self.store.path()),
            ("--pins", Some(pins.as_path())),
        ] {
            if let Some(path) = path {
                words.extend([flag.into(), text(path)]);
            }
        }
        for (name, value) in setup.vars {
            words.extend(["--var".into(), format!("{name}={value}")]);
        }
        words
    }
}

fn default_policy(servers: &[Server]) -> &'static Path {
    let Ok(text) = fs::read_to_string(POLICY) else {
        let has_coding_agent = CODING_AGENTS.iter().any(|folder| Path::new(folder).is_dir());
        return Path::new(if has_coding_agent { OWN_POLICY } else { POLICY });
    };
    let is_for_these = is_starter(&text)
        || Policy::parse(&text).is_ok_and(|policy| {
            servers.iter().filter_map(|it| it.name.as_ref()).any(|name| names(&policy, name))
        });
    Path::new(if is_for_these { POLICY } else { OWN_POLICY })
}

/// The text to write to the policy file, if any, and the servers that it still leaves out.
fn policy_for(
    places: &Places,
    config: &Path,
    servers: &[Server],
) -> Result<(Option<String>, Vec<ServerName>), SetupError> {
    let path = places.policy.as_path();
    // The configuration holds secrets, and says whether the proxies start at all.
    let own_files = [Some(config), Some(path), places.within.as_deref(), places.store.path()];
    let own_files: Vec<&Path> = own_files.into_iter().flatten().collect();
    let mut missing: Vec<(&ServerName, Preset)> = servers
        .iter()
        .filter_map(|it| Some((it.name.as_ref()?, it.entry.as_ref().ok()?.preset())))
        .collect();
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => starter::empty(&own_files),
        text => {
            let text = text.map_err(at(path))?;
            let policy = Policy::parse(&text).map_err(at(path))?;
            missing.retain(|(name, _)| !lists(&policy, name));
            text
        }
    };
    if !missing.is_empty() && is_starter(&text) {
        let text = starter::with_servers(&text, &missing);
        // Its user may have rearranged it, and then it is left alone.
        if Policy::parse(&text).is_ok_and(|it| missing.iter().all(|(name, _)| lists(&it, name))) {
            return Ok((Some(text), Vec::new()));
        }
    }
    Ok((None, missing.into_iter().map(|(name, _)| name.clone()).collect()))
}

fn lists(policy: &Policy, server: &ServerName) -> bool {
    names(policy, server) || policy.compiled().tools.contains_key("*")
}

/// A `"*"` does not show that a policy is meant for a server: starters and learned ones have it too.
fn names(policy: &Policy, server: &ServerName) -> bool {
    let prefix = format!("{server}.");
    policy.compiled().tools.keys().any(|tool| tool.starts_with(&prefix))
}

/// Keeps a copy where git and the agent's tools do not reach it, since it may hold secrets.
fn back_up(config: &Path, text: &str, store: &Store) -> io::Result<PathBuf> {
    let name = config.file_name().unwrap_or_default().to_string_lossy();
    let digest = Digest::of(&[text.as_bytes()]);
    let path = local_folder(store)?.join("mcp-backups").join(format!("{digest:.8}-{name}"));
    write_whole(&path, text.as_bytes())?;
    Ok(path)
}

/// Writes a file whole or not at all, keeping its mode and any link to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let Ok(real) = path.canonicalize() else {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        return fs::write(path, text);
    };
    let mode = real.metadata()?.permissions();
    write_whole(&real, text.as_bytes())?;
    fs::set_permissions(&real, mode)
}
