//! The definitions of tools as they were first seen, so that a later change needs a person's review.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use subgrant::Store;
use subgrant::internal::{create_private_folder, write_whole};

use crate::error::PinsError;
use crate::wire::json;

const VERSION: u32 = 1;

/// Every call reads the file, so a server must not be able to grow it without end.
const MAX_BYTES: usize = 16 << 20;

/// A file of pins, which any number of proxies may share.
pub struct Pins {
    path: PathBuf,
}

/// A tool whose server no longer describes it as it was pinned, or added it later.
pub struct Change {
    /// Its name in the policy.
    pub tool: String,
    /// The definition that is trusted. It is null for a tool that was added.
    pub pinned: Value,
    /// The definition that the server last listed.
    pub listed: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    version: u32,
    tools: BTreeMap<String, Pin>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pin {
    pinned: Value,
    /// Kept here so that a review needs no server, and accepts only what it has shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    changed: Option<Value>,
    /// Whether its server added it later, and nobody has reviewed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added: bool,
}

/// How a page of tools differs from the pins.
#[derive(Default)]
pub(crate) struct Compared {
    pub(crate) changed: BTreeSet<String>,
    /// Those that were pinned just now, after their server's first list.
    pub(crate) added: BTreeSet<String>,
}

impl Pins {
    /// The pins in `path`, which need not exist yet. A file that cannot be read is an error.
    pub fn open(path: &Path) -> Result<Pins, PinsError> {
        // Path rules go by real paths, and a write must not replace a link.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let real = path.ancestors().find_map(|known| {
            let rest = path.strip_prefix(known).ok()?.components();
            Some(known.canonicalize().ok()?.components().chain(rest).collect())
        });
        let pins = Pins { path: real.unwrap_or(path) };
        pins.read()?;
        Ok(pins)
    }

    /// Where proxies that [`setup`](crate::setup) starts keep their pins.
    pub fn default_file(store: &Store, policy: &Path) -> PathBuf {
        match store.path() {
            Some(folder) => folder.join("pins.json"),
            None => policy.with_file_name("subgrant.pins.json"),
        }
    }

    /// Where they are kept.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The changes that wait for a review.
    pub fn changes(&self) -> Result<Vec<Change>, PinsError> {
        let tools = self.read()?.tools.into_iter();
        let changes = tools.filter_map(|(tool, pin)| match pin.added {
            true => Some(Change {
                tool,
                pinned: Value::Null,
                listed: pin.changed.unwrap_or(pin.pinned),
            }),
            false => Some(Change { tool, pinned: pin.pinned, listed: pin.changed? }),
        });
        Ok(changes.collect())
    }

    /// Pins the definition that `change` shows, even if the server has since listed another.
    pub fn accept(&self, change: &Change) -> Result<(), PinsError> {
        self.update(|contents| {
            if let Some(pin) = contents.tools.get_mut(&change.tool) {
                (pin.pinned, pin.added) = (change.listed.clone(), false);
                pin.changed.take_if(|later| *later == change.listed);
            }
        })
    }

    /// Whether a tool whose name starts with `prefix` is pinned.
    pub(crate) fn has_any(&self, prefix: &str) -> Result<bool, PinsError> {
        Ok(self.read()?.tools.keys().any(|tool| tool.starts_with(prefix)))
    }

    /// Takes note of one page of tools, by name and as written. `is_later` says whether their
    /// server has been listed before.
    pub(crate) fn compare(
        &self,
        listed: &[(String, &str)],
        is_later: bool,
    ) -> Result<Compared, PinsError> {
        self.update(|contents| {
            let Compared { mut changed, mut added } = Compared::default();
            for (tool, text) in listed {
                let Some(definition) = read_definition(text) else {
                    changed.insert(tool.clone());
                    continue;
                };
                let first_sight = || {
                    added.extend(is_later.then(|| tool.clone()));
                    Pin { pinned: definition.clone(), changed: None, added: is_later }
                };
                let pin = contents.tools.entry(tool.clone()).or_insert_with(first_sight);
                if pin.pinned != definition {
                    pin.changed = Some(definition);
                    changed.insert(tool.clone());
                } else if !changed.contains(tool) {
                    // The server has gone back, and this is no twin of a changed entry in the page.
                    pin.changed = None;
                }
            }
            Compared { changed, added }
        })
    }

    /// Whether `tool` may be called, when `text` is its definition.
    pub(crate) fn is_pinned(&self, tool: &str, text: &str) -> Result<bool, PinsError> {
        let Some(pin) = self.read()?.tools.remove(tool) else {
            return Ok(self.compare(&[(tool.into(), text)], false)?.changed.is_empty());
        };
        Ok(pin.changed.is_none() && read_definition(text) == Some(pin.pinned))
    }

    fn read(&self) -> Result<Contents, PinsError> {
        let text = match fs::read_to_string(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Contents { version: VERSION, tools: BTreeMap::new() });
            }
            text => text.map_err(|error| self.error(error))?,
        };
        let text = text.trim_start_matches('\u{feff}');
        // We never write an empty file, so its pins are lost.
        if text.trim().is_empty() {
            return Err(self.error("it is empty: restore it, or delete it to pin every tool anew"));
        }
        match serde_json::from_str::<Contents>(text) {
            Ok(contents) if contents.version == VERSION => Ok(contents),
            Ok(_) => Err(self.error("a later release wrote it")),
            Err(error) => Err(self.error(format!("it is not a file of pins: {error}"))),
        }
    }

    /// Applies `edit`. A file that it leaves alone is not locked, and so may be read-only.
    fn update<R>(&self, edit: impl Fn(&mut Contents) -> R) -> Result<R, PinsError> {
        let before = self.read()?;
        let mut after = before.clone();
        let result = edit(&mut after);
        if after == before {
            return Ok(result);
        }
        let _lock = self.lock().map_err(|error| self.error(error))?;
        // Another proxy may have written while we waited.
        let mut contents = self.read()?;
        let result = edit(&mut contents);
        let text = serde_json::to_string_pretty(&contents).map_err(|error| self.error(error))?;
        if text.len() > MAX_BYTES {
            return Err(self.error(format!("it would pass the limit of {} MiB", MAX_BYTES >> 20)));
        }
        write_whole(&self.path, format!("{text}\n").as_bytes())
            .map_err(|error| self.error(error))?;
        Ok(result)
    }

    /// The file itself is replaced at each write, so the lock is on one beside it.
    fn lock(&self) -> io::Result<File> {
        create_private_folder(self.path.parent().unwrap_or(&self.path))?;
        let lock = File::create(self.path.with_added_extension("lock"))?;
        lock.lock()?;
        Ok(lock)
    }

    fn error(&self, why: impl ToString) -> PinsError {
        PinsError { path: self.path.clone(), why: why.to_string() }
    }
}

/// None if a client could read it otherwise than we do, or if the file could not hold it.
fn read_definition(text: &str) -> Option<Value> {
    // The first refuses a repeated key. It is given the depth at which the file keeps a definition.
    json::parse(&format!("[[[{text}]]]")).ok()?;
    serde_json::from_str(text).ok()
}
