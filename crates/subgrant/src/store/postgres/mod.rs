//! Ledgers in PostgreSQL, shared between hosts.

mod address;
mod auth;
mod clock;
mod connection;
mod dial;
mod log;
mod pool;
mod quotas;
mod schema;
mod settings;
mod snapshots;
mod stores;
pub(crate) mod tls;
mod wire;

use std::fmt;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::time::Instant;

use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use self::connection::{Step, Values};
use self::stores::{IfMissing, Others};
use super::log::{Access, Log};
use crate::{Error, StoreError};

/// One database. Its clones share a pool, which connects when it is first needed.
#[derive(Clone)]
pub(crate) struct Database(Arc<pool::Pool>);

impl Database {
    pub(crate) fn at(url: &str) -> Result<Database, Error> {
        let address = address::Address::parse(url);
        let address = address
            .map_err(|why| Error::Invalid(format!("the PostgreSQL URL cannot be used: {why}")))?;
        Ok(Database(Arc::new(pool::Pool::new(address))))
    }

    pub(crate) fn log(&self, run: &str, access: Access) -> Box<dyn Log> {
        Box::new(log::PostgresLog::new(self.clone(), run, access))
    }

    pub(crate) fn runs(&self) -> Result<Vec<String>, StoreError> {
        let names = |rows: Vec<Row>| {
            rows.iter().map(|row| row.try_get(0).map_err(io::Error::other)).collect()
        };
        let runs: Vec<String> = self
            .query(schema::RUNS, &[])
            .and_then(names)
            .map_err(|error| StoreError::new(self, error.kind(), error))?;
        // An empty store beside another is most likely not the one that the agents use.
        if runs.is_empty() {
            self.check_unambiguous()?;
        }
        Ok(runs)
    }

    /// Runs a statement that takes texts and gives them.
    pub(crate) fn sql(&self, sql: &str, texts: &[&str]) -> Result<Vec<String>, StoreError> {
        let values: Vec<_> = texts.iter().map(|text| (text as _, Type::TEXT)).collect();
        let text = |row: &Row| row.try_get(0).map_err(io::Error::other);
        self.query(sql, &values)
            .and_then(|rows| rows.iter().map(text).collect())
            .map_err(|error| StoreError::new(self, error.kind(), error))
    }

    /// Fails if the database holds several stores, and the URL does not say which is meant.
    pub(crate) fn check_unambiguous(&self) -> Result<(), StoreError> {
        self.query(stores::OTHERS, &[])
            .and_then(|rows| rows.iter().try_for_each(|row| Others::read(row)?.rule_out()))
            .map_err(|error| StoreError::new(self, error.kind(), error))
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.0.address.has_credentials()
    }

    /// Replaces a run's rows by one, before the first, that holds its last hash.
    pub(crate) fn prune(&self, run: &str, head: &str) -> Result<(), StoreError> {
        self.query(schema::PRUNE, &[(&run, Type::TEXT), (&head, Type::TEXT)])
            .and_then(|_| self.remove_snapshots(run))
            .map_err(|error| self.failure(run, &error))
    }

    pub(crate) fn reader(&self, run: &str) -> Rows {
        Rows { database: self.clone(), run: run.into(), next: 0, page: Cursor::default() }
    }

    /// Runs one statement, in a transaction of its own.
    fn query(&self, sql: &str, values: Values<'_>) -> io::Result<Vec<Row>> {
        let deadline = self.deadline(Instant::now());
        let steps = [Step::Begin, Step::Query(sql, values), Step::COMMIT];
        let [_, rows, _] = self.0.lend(deadline, IfMissing::Refuse)?.send(deadline, steps)?;
        Ok(rows)
    }

    fn deadline(&self, since: Instant) -> Instant {
        self.0.deadline(since)
    }

    fn failure(&self, run: &str, error: &io::Error) -> StoreError {
        StoreError::new(self.place_of(run), error.kind(), error)
    }

    pub(crate) fn place_of(&self, run: &str) -> String {
        format!("the run {run} in {self}")
    }
}

/// The first value of the first row.
fn first_column<'a, T: FromSql<'a>>(rows: &'a [Row]) -> io::Result<T> {
    let row = rows.first().ok_or_else(|| io::Error::other("the database gave no row"))?;
    row.try_get(0).map_err(io::Error::other)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.address.label)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Database {
    fn eq(&self, other: &Database) -> bool {
        self.0.address.settings == other.0.address.settings
    }
}

impl Eq for Database {}

/// A run's rows, read as the lines of a file.
pub(crate) struct Rows {
    database: Database,
    run: String,
    next: i64,
    page: Cursor<Vec<u8>>,
}

impl Rows {
    fn turn_page(&mut self) -> io::Result<()> {
        let values: Values<'_> = &[(&self.run, Type::TEXT), (&self.next, Type::INT8)];
        let rows = self.database.query(schema::PAGE, values)?;
        let mut page = Vec::new();
        for row in rows {
            page.extend_from_slice(row.try_get::<_, &str>(1).map_err(io::Error::other)?.as_bytes());
            page.push(b'\n');
            self.next = row.try_get::<_, i64>(0).map_err(io::Error::other)? + 1;
        }
        self.page = Cursor::new(page);
        Ok(())
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.page.position() == self.page.get_ref().len() as u64 {
            self.turn_page()?;
        }
        self.page.read(buffer)
    }
}
