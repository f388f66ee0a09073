//! Walks a ledger or bundle of ours entry by entry, for the commands that explain or learn from one.

use std::io::{ErrorKind, Read};

use subgrant_core::digest::Digest;
use subgrant_core::entry::{Entry, Fault};
use subgrant_core::state::{Replay, State};

use crate::StoreError;
use crate::source::{Break, Source};

/// Reads entries in order, checking the hash chain and deciding each again, in flat memory.
///
/// It checks no signatures. An entry that does not verify is an error of the kind `InvalidData`.
pub struct Reader<R> {
    name: String,
    source: Source<R>,
    replay: Replay,
    state: Option<State>,
    /// The entry that was given last, which is applied when the next is asked for.
    given: Option<(Entry, Digest)>,
    line: Vec<u8>,
}

/// One entry, and what it was decided from.
pub struct Step<'a> {
    /// Its position.
    pub seq: u64,
    /// What it records.
    pub entry: &'a Entry,
    /// Its text as stored, without the line's end.
    pub line: &'a [u8],
    /// The state just before it. For the root, the state that it makes.
    pub state: &'a State,
}

impl<R: Read> Reader<R> {
    /// Reads `source`, which errors call `name`.
    pub fn new(name: impl ToString, source: R) -> Result<Reader<R>, StoreError> {
        let name = name.to_string();
        let source = Source::open(source).map_err(|e| StoreError::new(&name, e.kind(), e))?;
        let (replay, state, given, line) = Default::default();
        Ok(Reader { name, source, replay, state, given, line })
    }

    /// The next entry, or None at the end. Ask again to follow a ledger that is still being written.
    ///
    /// An unfinished last line was never acknowledged, so it counts as the end.
    pub fn next_step(&mut self) -> Result<Option<Step<'_>>, StoreError> {
        self.catch_up();
        let seq = self.state.as_ref().map_or(0, State::entry_count);
        let failed =
            |fault: Fault| StoreError::new(&self.name, ErrorKind::InvalidData, fault.at_entry(seq));
        let is_bundle = self.source.is_bundle();
        let line = match self.source.next() {
            Ok(Some(line)) => line.trim_ascii(),
            Ok(None) => return Ok(None),
            Err(Break::Cut) if !is_bundle => return Ok(None),
            Err(other) => {
                let unread =
                    |error: std::io::Error| StoreError::new(&self.name, error.kind(), error);
                return Err(other.into_fault().map_or_else(unread, failed));
            }
        };
        let (decoded, hash) = self.replay.link(self.state.as_ref(), line).map_err(failed)?;
        line.clone_into(&mut self.line);
        let state = match &mut self.state {
            Some(state) => state.audit(&decoded.entry).map(|()| state),
            empty => State::from_first(&decoded, hash).map(|state| empty.insert(state)),
        };
        let (state, (entry, _)) =
            (state.map_err(failed)?, self.given.insert((decoded.entry, hash)));
        Ok(Some(Step { seq, entry, line: &self.line, state }))
    }

    /// The state after every entry that has been given. A ledger with none is an error.
    pub fn state(&mut self) -> Result<&State, StoreError> {
        self.catch_up();
        let empty = || StoreError::new(&self.name, ErrorKind::InvalidData, "it holds no entries");
        self.state.as_ref().ok_or_else(empty)
    }

    fn catch_up(&mut self) {
        if let (Some(state), Some((entry, hash))) = (&mut self.state, self.given.take())
            && hash != state.head()
        {
            state.apply(&entry, hash);
        }
    }
}
