//! A LEDGER argument, which names a file or a run in the store.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use subgrant::Error;

use crate::failure::{Failure, Result};
use crate::options::Shared;

/// How long work goes on before progress is shown, and how often it is redrawn.
const PATIENCE: Duration = Duration::from_millis(300);

/// An open ledger or bundle. If reading it takes long, a terminal shows how far it has got.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    file: Box<dyn Read>,
    progress: Option<Progress>,
}

struct Progress {
    total: u64,
    done: u64,
    since: Instant,
    is_shown: bool,
}

impl Input {
    pub(crate) fn open(ledger: &Path, shared: &Shared) -> Result<Input> {
        // A folder may well have a run's name.
        let (path, file): (PathBuf, Box<dyn Read>) = if ledger.exists() && !ledger.is_dir() {
            let named = |error| Failure::usage(format!("{}: {error}", ledger.display()));
            (ledger.into(), Box::new(File::open(ledger).map_err(named)?))
        } else {
            let (store, run) = (shared.store()?, ledger.to_string_lossy());
            let file = store.read(&run).map_err(|error| match error {
                Error::Store(error) if error.kind() != io::ErrorKind::NotFound => error.into(),
                _ => Failure::usage(format!(
                    "{run}: there is no such file, nor such a run in the store"
                )),
            })?;
            (store.ledger_path(&run).unwrap_or(ledger.into()), file)
        };
        let total =
            path.metadata().ok().filter(|found| found.is_file()).map_or(0, |found| found.len());
        let progress = Progress { total, done: 0, since: Instant::now(), is_shown: false };
        Ok(Input { path, file, progress: io::stderr().is_terminal().then_some(progress) })
    }

    /// For a reader whose own output would be mixed up with the progress.
    pub(crate) fn quietly(mut self) -> Input {
        self.progress = None;
        self
    }

    pub(crate) fn name(&self) -> String {
        self.path.display().to_string()
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.progress.iter_mut().for_each(|progress| progress.advance(count as u64));
        Ok(count)
    }
}

impl Progress {
    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        if self.since.elapsed() >= PATIENCE {
            // A pipe has no length.
            let percent = (self.done * 100).checked_div(self.total);
            let share =
                percent.map(|percent| format!(", {}%", percent.min(100))).unwrap_or_default();
            let _ = write!(io::stderr(), "\rread {} MB{share}", self.done / 1_000_000);
            (self.since, self.is_shown) = (Instant::now(), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\r{:32}\r", "");
        }
    }
}
