//! A LEDGER argument, which names a file or a run in the store.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use subgrant::evidence::locate;
use subgrant_analysis::Ledger;

use crate::failure::Result;
use crate::options::Shared;

/// How long work goes on before progress is shown, and how often it is redrawn.
const PATIENCE: Duration = Duration::from_millis(300);

/// An open ledger or bundle. If reading it takes long, a terminal shows how far it has got.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    file: Box<dyn Read + Send>,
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
        let (path, file) = locate(ledger, shared.store.as_deref())?;
        Ok(Input::new(path, file))
    }

    /// The same, to be opened when an analysis comes to it.
    pub(crate) fn ledger(ledger: &Path, shared: &Shared) -> Ledger {
        Ledger::named(ledger, shared.store.as_deref()).through(Input::new)
    }

    pub(crate) fn new(path: PathBuf, file: Box<dyn Read + Send>) -> Input {
        let total =
            path.metadata().ok().filter(|found| found.is_file()).map_or(0, |found| found.len());
        let progress = Progress { total, done: 0, since: Instant::now(), is_shown: false };
        Input { path, file, progress: io::stderr().is_terminal().then_some(progress) }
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
        if let Some(progress) = &mut self.progress {
            progress.advance(count as u64);
        }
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
