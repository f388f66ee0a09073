//! `subgrant tail`: a ledger's entries as they come, off the path of any call.

mod cursor;
mod otlp;
mod spans;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use subgrant::internal::{Reader, Step};
use subgrant_core::state::Phase;

use self::cursor::Cursor;
use crate::failure::Result;
use crate::input::Input;
use crate::options::Shared;
use crate::terminal::stdout;

const POLL: Duration = Duration::from_millis(200);

/// The most entries between one saving of the cursor and the next.
const BATCH: u64 = 2_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A ledger, or the id of a run in the store
    ledger: PathBuf,
    /// Wait for more entries, until the run is closed
    #[arg(short, long)]
    follow: bool,
    /// Send spans to this OTLP/HTTP receiver, in place of printing. Reads OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// Carry on from the place kept in this file [default with --otlp: one for each run and URL]
    #[arg(long, value_name = "FILE")]
    cursor: Option<PathBuf>,
    /// Start at this entry, whatever the cursor says
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// Accepted for symmetry: the output is always JSON lines
    #[arg(long, hide = true)]
    json: bool,
}

/// Where the entries go.
trait Outlet {
    fn take(&mut self, step: &Step<'_>) -> Result;

    /// Delivers all that was taken.
    fn deliver(&mut self) -> Result;
}

struct Lines<W>(W);

impl<W: Write> Outlet for Lines<W> {
    fn take(&mut self, step: &Step<'_>) -> Result {
        // Parsed and written again, since an entry of a bundle may span lines.
        let entry = subgrant::Value::parse(step.line).map_err(std::io::Error::other)?.to_string();
        Ok(writeln!(self.0, "{entry}")?)
    }

    fn deliver(&mut self) -> Result {
        Ok(self.0.flush()?)
    }
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let mut outlet: Box<dyn Outlet> = match &args.otlp {
        Some(url) => Box::new(spans::Spans::new(otlp::Receiver::at(url, args.follow)?)),
        None => Box::new(Lines(stdout())),
    };
    let input = Input::open(&args.ledger, shared)?.quietly();
    let mut reader = Reader::new(input.name(), input)?;
    let (mut cursor, mut was_closed) = (None, false);
    loop {
        let mut taken = 0;
        while taken < BATCH
            && let Some(step) = reader.next_step()?
        {
            let cursor = match &mut cursor {
                Some(cursor) => cursor,
                None => cursor.insert(Cursor::load(&args, step.state)?),
            };
            if cursor.is_due(&step)? {
                outlet.take(&step)?;
                taken += 1;
            }
        }
        let state = reader.state()?;
        if let Some(cursor) = &mut cursor {
            outlet.deliver()?;
            cursor.save(state)?;
        }
        if taken == BATCH {
            continue;
        }
        // The seal comes a moment after the close, if it comes.
        if !args.follow || was_closed || state.phase() == Phase::Sealed {
            return Ok(());
        }
        was_closed = state.phase() == Phase::Closed;
        std::thread::sleep(POLL);
    }
}
