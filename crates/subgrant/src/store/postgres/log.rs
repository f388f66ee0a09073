//! One run's rows, as a ledger.
//!
//! A writer that believes it is up to date appends in one round trip, with a statement that does
//! nothing if it was not. Any other locks the run, and catches up first.

use std::io::{self};
use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, try_join, try_join3};
use subgrant_core::time::Timestamp;

use super::Database;
use super::pool::Lease;
use super::schema::{PAGE_BYTES, PAGE_LINES};
use super::stores::IfMissing;
use crate::StoreError;
use crate::store::log::{Access, Append, Fold, Log, archived, no_such_run, tampered, unverified};

/// The longest between deciding an entry and committing it. After that it is decided again.
const SHELF_LIFE: Duration = Duration::from_secs(2);

/// Enough of a line's end to take in its time.
const TAIL_BYTES: usize = 64;

pub(super) struct PostgresLog {
    database: Database,
    run: String,
    lines: i64,
    tail: String,
    /// The server's clock in microseconds, and when that was heard. This host's date is never used.
    clock: Option<(i64, Instant)>,
    /// The server's time after which what is being decided is stale.
    stale_after: i64,
    access: Access,
    deadline: Instant,
    /// The connection that has the run locked.
    locked: Option<Lease>,
    /// Whether others wrote since this last did, in which case an optimistic attempt would be wasted.
    contended: bool,
}

/// Whether catching up also locks the run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lock {
    Take,
    Leave,
}

enum Page {
    /// More may follow.
    Full,
    Last,
}

impl PostgresLog {
    pub(super) fn new(database: Database, run: &str, access: Access) -> PostgresLog {
        PostgresLog {
            deadline: database.deadline(Instant::now()),
            database,
            run: run.into(),
            lines: 0,
            tail: String::new(),
            clock: None,
            stale_after: i64::MAX,
            access,
            locked: None,
            contended: false,
        }
    }

    fn connect(&self) -> io::Result<Lease> {
        let may_begin_a_run = self.lines == 0 && self.access != Access::Read;
        let if_missing = if may_begin_a_run { IfMissing::Create } else { IfMissing::Refuse };
        self.database.0.lend(self.deadline, if_missing)
    }

    /// Catches up and locks, as far as the transaction needs.
    fn prepare(&mut self, fold: &mut Fold<'_>) -> io::Result<()> {
        match self.access {
            Access::Optimistic if !self.contended => Ok(()),
            Access::Read => {
                self.catch_up(fold, Lock::Leave)?;
                if self.lines == 0 { Err(no_such_run()) } else { Ok(()) }
            }
            Access::Optimistic | Access::Write => {
                // A long ledger is read before the lock is taken, so as not to hold the others up.
                if self.lines == 0 {
                    self.catch_up(fold, Lock::Leave)?;
                }
                self.catch_up(fold, Lock::Take)
            }
        }
    }

    fn catch_up(&mut self, fold: &mut Fold<'_>, lock: Lock) -> io::Result<()> {
        let (mut lease, before) = (self.connect()?, self.lines);
        let mut page = self.fold_page(&mut lease, fold, lock);
        while let Ok(Page::Full) = page {
            self.deadline = self.database.deadline(Instant::now());
            page = self.fold_page(&mut lease, fold, Lock::Leave);
        }
        self.contended = before > 0 && self.lines > before;
        // Kept after a failure too, so that `unlock` ends the database's transaction.
        self.locked = (lock == Lock::Take).then_some(lease);
        page.map(drop)
    }

    /// Folds the next page. It starts at the last line seen, to check that it still stands.
    fn fold_page(
        &mut self,
        lease: &mut Lease,
        fold: &mut Fold<'_>,
        lock: Lock,
    ) -> io::Result<Page> {
        let (run, from) = (&self.run, (self.lines - 1).max(0));
        let locks = lock == Lock::Take;
        let (rows, now) = lease.run(|connection| {
            connection.run(self.deadline, |session| async move {
                // Sent together and in this order, so that the page is read with the lock held.
                let (client, sql) = (&session.client, &session.statements);
                let lock = async {
                    try_join(client.batch_execute("BEGIN"), client.execute(&sql.lock, &[run])).await
                };
                let lock = async { OptionFuture::from(locks.then_some(lock)).await.transpose() };
                let (_, rows, now) = try_join3(
                    lock,
                    client.query(&sql.page, &[run, &from]),
                    client.query_one(&sql.now, &[]),
                )
                .await?;
                Ok((rows, now.try_get(0)?))
            })
        })?;
        self.clock = Some((now, Instant::now()));

        let mut lines = rows.iter().map(|row| row.try_get::<_, &str>(1).map_err(io::Error::other));
        if self.lines > 0
            && !lines.next().transpose()?.is_some_and(|last| last.ends_with(&self.tail))
        {
            return Err(tampered("cut short or rewritten"));
        }
        for line in lines {
            let line = line?;
            fold(line.as_bytes()).map_err(|fault| unverified(self.lines, &fault))?;
            self.advance(line);
        }
        let bytes: usize =
            rows.iter().flat_map(|row| row.try_get::<_, &str>(1)).map(str::len).sum();
        let is_full = rows.len() >= 2 && (rows.len() >= PAGE_LINES || bytes >= PAGE_BYTES);
        Ok(if is_full { Page::Full } else { Page::Last })
    }

    fn insert(&mut self, line: &str) -> io::Result<Append> {
        // With the run locked, the commit goes in the same round trip, and ends the lock.
        let commits = self.locked.is_some();
        let mut lease = self.locked.take().map_or_else(|| self.connect(), Ok)?;
        let PostgresLog { run, lines, tail, stale_after, .. } = &*self;
        let (added, now): (bool, i64) = lease.run(|connection| {
            connection.run(self.deadline, |session| async move {
                let (client, sql) = (&session.client, &session.statements);
                let commit = commits.then(|| client.batch_execute("COMMIT"));
                let commit = async { OptionFuture::from(commit).await.transpose() };
                let (row, _) = try_join(
                    client.query_one(&sql.append, &[run, lines, &line, tail, stale_after]),
                    commit,
                )
                .await?;
                Ok((row.try_get(0)?, row.try_get(1)?))
            })
        })?;
        self.clock = Some((now, Instant::now()));
        // The run was locked and had no lines, and the entry was in time: only a pruned run's row is left.
        if !added && commits && self.lines == 0 && now <= self.stale_after {
            return Err(archived());
        }
        if !added {
            return Ok(Append::Outdated);
        }
        self.advance(line);
        Ok(Append::Written)
    }

    fn advance(&mut self, line: &str) {
        let start = line.floor_char_boundary(line.len().saturating_sub(TAIL_BYTES));
        line.split_at(start).1.clone_into(&mut self.tail);
        self.lines += 1;
    }
}

impl Log for PostgresLog {
    fn intend(&mut self, access: Access, since: Instant) {
        (self.access, self.deadline) = (access, self.database.deadline(since));
    }

    fn lock(&mut self, fold: &mut Fold<'_>) -> Result<u64, StoreError> {
        self.stale_after = i64::MAX;
        self.prepare(fold).map_err(|error| self.database.failure(&self.run, &error))?;
        // A row is whole or absent, so no line is ever torn.
        Ok(0)
    }

    fn now(&mut self) -> Option<Timestamp> {
        let (heard, at) = self.clock?;
        let now = heard.checked_add(at.elapsed().as_micros().try_into().ok()?)?;
        self.stale_after = now.saturating_add(SHELF_LIFE.as_micros() as i64);
        Timestamp::from_micros(now)
    }

    fn append(&mut self, line: &str) -> Result<Append, StoreError> {
        self.insert(line.trim_ascii_end()).map_err(|error| self.database.failure(&self.run, &error))
    }

    fn unlock(&mut self) {
        if let Some(mut lease) = self.locked.take() {
            // A failure ends the connection, which unlocks the run as well.
            let _ = lease.run(|connection| {
                connection.run(self.deadline, |session| session.client.batch_execute("ROLLBACK"))
            });
        }
    }

    fn contents(&mut self) -> Result<Vec<u8>, StoreError> {
        self.unlock();
        let mut contents = Vec::new();
        io::copy(&mut self.database.reader(&self.run), &mut contents)
            .map_err(|error| self.database.failure(&self.run, &error))?;
        Ok(contents)
    }
}
