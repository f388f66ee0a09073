//! A LEDGER argument, which names a file or a run in the store.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::failure::{Failure, Result};
use crate::options::Shared;

/// How long work goes on before progress is shown, and how often it is redrawn.
const PATIENCE: Duration = Duration::from_millis(300);

/// An open ledger or bundle. If reading it takes long, a terminal shows how far it has got.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    file: File,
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
        let mut path = ledger.to_path_buf();
        // A folder may well have a run's name.
        if !ledger.exists() || ledger.is_dir() {
            let in_store = shared.store()?.ledger_path(&ledger.to_string_lossy());
            let missing = || {
                format!("{}: there is no such file, nor such a run in the store", ledger.display())
            };
            path =
                in_store.filter(|path| path.exists()).ok_or_else(|| Failure::usage(missing()))?;
        }
        let file =
            File::open(&path).map_err(|e| Failure::usage(format!("{}: {e}", path.display())))?;
        let total = file.metadata()?.len();
        let progress = Progress { total, done: 0, since: Instant::now(), is_shown: false };
        Ok(Input {
            path,
            file,
            progress: (total > 0 && io::stderr().is_terminal()).then_some(progress),
        })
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
            let percent = (self.done * 100 / self.total).min(100);
            let _ = write!(io::stderr(), "\rreading {percent:3}% of {} MB", self.total / 1_000_000);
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
