//! One run's rows, as a ledger.
//!
//! A writer that believes it is up to date appends in one round trip, with a statement that does
//! nothing if it was not. Any other locks the run, and catches up first.

use std::io::{self};
use std::time::{Duration, Instant};

use subgrant_core::Text;
use subgrant_core::quota::Posting;
use subgrant_core::time::Timestamp;
use tokio_postgres::types::{ToSql, Type};

use super::connection::{Step, Values};
use super::pool::Lease;
use super::quotas::{self, Columns};
use super::schema::{self, PAGE_BYTES, PAGE_LINES};
use super::stores::IfMissing;
use super::{Database, first_column};
use crate::StoreError;
use crate::store::log::{
    Access, Append, Fold, Log, Mark, archived, no_such_run, tampered, unverified,
};

/// The longest between deciding an entry and committing it. After that it is decided again.
const SHELF_LIFE: Duration = Duration::from_secs(2);

/// Enough of a line's end to take in its time.
const TAIL_BYTES: usize = 64;

pub(super) struct PostgresLog {
    database: Database,
    run: String,
    lines: i64,
    tail: String,
    /// The server's time after which what is being decided is stale.
    stale_after: i64,
    access: Access,
    deadline: Instant,
    /// The connection that has the run locked.
    locked: Option<Lease>,
    /// Whether others wrote since this last did, in which case an optimistic attempt would be wasted.
    contended: bool,
    /// The accounts of quotas that are locked with the run.
    accounts: Option<Accounts>,
    /// Those of an append that was outdated. Its next attempt locks them as it catches up.
    wanted_accounts: Vec<String>,
    /// What the next append commits with its line.
    attached: Vec<Posting>,
}

struct Accounts {
    ids: Vec<String>,
    last_lines: Vec<(String, String)>,
}

/// Whether catching up also locks the run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lock {
    Take,
    /// It was taken for an earlier page.
    Keep,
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
            stale_after: i64::MAX,
            access,
            locked: None,
            contended: false,
            accounts: None,
            wanted_accounts: Vec::new(),
            attached: Vec::new(),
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
            page = self.fold_page(
                &mut lease,
                fold,
                if lock == Lock::Take { Lock::Keep } else { lock },
            );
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
        let takes = lock == Lock::Take;
        let ids = if takes { std::mem::take(&mut self.wanted_accounts) } else { Vec::new() };
        let of_accounts: Values<'_> = &[(&ids, Type::TEXT_ARRAY)];
        let asked = Instant::now();
        // In this order, so that the page is read with the lock held.
        let [.., last_lines, rows, now, _] = lease.send(
            self.deadline,
            [
                Step::Begin.only_if(lock != Lock::Keep),
                Step::Query(schema::LOCK, &[(run, Type::TEXT)]).only_if(takes),
                Step::Query(quotas::LOCK, of_accounts).only_if(!ids.is_empty()),
                Step::Query(quotas::LAST_LINES, of_accounts).only_if(!ids.is_empty()),
                Step::Query(schema::PAGE, &[(run, Type::TEXT), (&from, Type::INT8)]),
                Step::Query(schema::NOW, &[]),
                Step::COMMIT.only_if(lock == Lock::Leave),
            ],
        )?;
        self.database.0.clock.hear(first_column(&now)?, asked, Instant::now());
        if !ids.is_empty() {
            self.accounts = Some(Accounts { ids, last_lines: quotas::pairs(&last_lines)? });
        }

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

    /// Locks the run if it is not yet, and then these accounts, in one round trip.
    fn take_accounts(&mut self, ids: Vec<String>) -> io::Result<Vec<(String, String)>> {
        if let Some(held) = self.accounts.as_ref().filter(|held| held.ids == ids) {
            return Ok(held.last_lines.clone());
        }
        // Locks taken out of order could deadlock, so others that are held are given up first.
        let holds_others = self.accounts.take().is_some();
        let begins = holds_others || self.locked.is_none();
        let mut lease = self.locked.take().map_or_else(|| self.connect(), Ok)?;
        let of_accounts: Values<'_> = &[(&ids, Type::TEXT_ARRAY)];
        let [.., last_lines] = lease.send(
            self.deadline,
            [
                Step::ROLLBACK.only_if(holds_others),
                Step::Begin.only_if(begins),
                Step::Query(schema::LOCK, &[(&self.run, Type::TEXT)]).only_if(begins),
                Step::Query(quotas::LOCK, of_accounts),
                Step::Query(quotas::LAST_LINES, of_accounts),
            ],
        )?;
        self.locked = Some(lease);
        let last_lines = quotas::pairs(&last_lines)?;
        self.accounts = Some(Accounts { ids, last_lines: last_lines.clone() });
        Ok(last_lines)
    }

    fn insert(&mut self, line: &str) -> io::Result<Append> {
        let (was_locked, accounts) = (self.locked.is_some(), self.accounts.take());
        let postings = Columns::of(&std::mem::take(&mut self.attached));
        let mut lease = self.locked.take().map_or_else(|| self.connect(), Ok)?;
        let values: [(&(dyn ToSql + Sync), Type); 8] = [
            (&self.run, Type::TEXT),
            (&self.lines, Type::INT8),
            (&line, Type::TEXT),
            (&self.tail, Type::TEXT),
            (&self.stale_after, Type::INT8),
            (&postings.windows, Type::TEXT_ARRAY),
            (&postings.numbers, Type::INT8_ARRAY),
            (&postings.lines, Type::TEXT_ARRAY),
        ];
        let append = if postings.lines.is_empty() {
            Step::Query(schema::APPEND, &values[..5])
        } else {
            Step::Query(schema::APPEND_WITH_POSTINGS, &values)
        };
        // The commit goes in the same round trip, and ends every lock.
        let steps = [Step::Begin.only_if(!was_locked), append, Step::COMMIT];
        let asked = Instant::now();
        let [_, answer, _] = lease.send(self.deadline, steps)?;
        let added: bool = first_column(&answer)?;
        let now = answer.first().map_or(Ok(0), |row| row.try_get(1)).map_err(io::Error::other)?;
        self.database.0.clock.hear(now, asked, Instant::now());
        // The run was locked and had no lines, and the entry was in time: only a pruned run's row is left.
        if !added && was_locked && self.lines == 0 && now <= self.stale_after {
            return Err(archived());
        }
        if !added {
            self.wanted_accounts = accounts.map(|accounts| accounts.ids).unwrap_or_default();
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
        let now = self.database.0.clock.at(Instant::now())?;
        self.stale_after = now.saturating_add(SHELF_LIFE.as_micros() as i64);
        Timestamp::from_micros(now)
    }

    fn append(&mut self, line: &str) -> Result<Append, StoreError> {
        self.insert(line.trim_ascii_end()).map_err(|error| self.database.failure(&self.run, &error))
    }

    fn mark(&self) -> Option<Mark> {
        Some(Mark { bytes: 0, lines: self.lines.unsigned_abs(), tail: self.tail.clone().into() })
    }

    fn skip_to(&mut self, mark: Mark) {
        (self.lines, self.tail) = (mark.lines as i64, String::from_utf8_lossy(&mark.tail).into());
    }

    fn lock_accounts(&mut self, ids: &[Text]) -> Result<Vec<(String, String)>, StoreError> {
        self.take_accounts(ids.iter().map(Text::to_string).collect())
            .map_err(|error| self.database.failure(&self.run, &error))
    }

    fn attach(&mut self, postings: Vec<Posting>) {
        self.attached = postings;
    }

    fn unlock(&mut self) {
        self.accounts = None;
        if let Some(mut lease) = self.locked.take() {
            // A failure ends the connection, which unlocks the run as well.
            let _ = lease.send(self.deadline, [Step::ROLLBACK]);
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
