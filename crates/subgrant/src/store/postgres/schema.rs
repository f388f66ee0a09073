//! The tables, their migrations, and every statement.

use std::io;
use std::time::Duration;

use futures_util::future::try_join4;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Statement};

use super::connection::described;
use super::stores::{IfMissing, OTHERS, Others};

/// The schema's version is the number of these that have run. Add to the end, and never edit one.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE subgrant_schema (version integer NOT NULL);
    INSERT INTO subgrant_schema VALUES (0);
    CREATE TABLE subgrant_entries (
        run text COLLATE \"C\" NOT NULL,
        seq bigint NOT NULL,
        line text NOT NULL,
        PRIMARY KEY (run, seq)
    );
    CREATE INDEX subgrant_runs ON subgrant_entries (run) WHERE seq = 0;
"];

/// Writers of one run queue on this, so that a busy run starves none of them.
macro_rules! lock {
    () => {
        "pg_advisory_xact_lock(hashtextextended($1, 0))"
    };
}

macro_rules! micros_now {
    () => {
        "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
    };
}

/// Adds line `$3` at `$2`, only if that place is free, the line before it ends in `$4`, and the
/// time is not past `$5`. So a writer that is behind, or was held up, changes nothing.
const APPEND: &str = concat!(
    "WITH added AS (
        INSERT INTO subgrant_entries
        SELECT $1::text, $2::bigint, $3::text FROM ",
    lock!(),
    "
        WHERE ",
    micros_now!(),
    " <= $5::bigint AND coalesce(
            (SELECT $2 > 0 AND right(line, length($4::text)) = $4
             FROM subgrant_entries WHERE run = $1 AND seq = $2 - 1),
            $2 = 0)
        ON CONFLICT DO NOTHING
        RETURNING true)
    SELECT EXISTS (SELECT FROM added), ",
    micros_now!()
);

pub(super) const PAGE_LINES: usize = 1_000;
pub(super) const PAGE_BYTES: usize = 4_194_304;

/// A page must arrive within the timeout, so it ends at either limit, but not before its second line.
const PAGE: &str = "
    SELECT seq, line FROM (
        SELECT seq, line, sum(octet_length(line)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) AS bytes
        FROM subgrant_entries WHERE run = $1 AND seq >= $2::bigint ORDER BY seq LIMIT 1000) AS page
    WHERE bytes - octet_length(line) < 4194304 OR seq <= $2::bigint + 1 ORDER BY seq";
pub(super) const RUNS: &str = "SELECT run FROM subgrant_entries WHERE seq = 0 ORDER BY run";

/// The row at -1 keeps the run's id from being used again.
pub(super) const PRUNE: &str = "
    WITH pruned AS (DELETE FROM subgrant_entries WHERE run = $1 AND seq >= 0)
    INSERT INTO subgrant_entries VALUES ($1, -1, $2) ON CONFLICT DO NOTHING";

pub(super) struct Statements {
    pub(super) append: Statement,
    pub(super) page: Statement,
    pub(super) lock: Statement,
    pub(super) now: Statement,
}

/// Sets a new connection up, and brings the schema up to date.
pub(super) async fn prepare(
    client: &Client,
    timeout: Duration,
    if_missing: IfMissing,
) -> io::Result<Statements> {
    // A host that stalls with a run locked must lose it well before the others give up.
    let (whole, half) = (timeout.as_millis(), timeout.as_millis() / 2);
    let settings = format!(
        "SET statement_timeout = {whole};
         SET idle_in_transaction_session_timeout = {half};
         SET default_transaction_isolation = 'read committed';
         SELECT set_config('synchronous_commit', 'on', false)
         WHERE current_setting('synchronous_commit') = 'off'"
    );
    client.batch_execute(&settings).await.map_err(described)?;

    // In any other, one character in an argument would keep a call off the record.
    let encoding = client.query_one("SHOW server_encoding", &[]).await.map_err(described)?;
    let encoding: &str = encoding.try_get(0).map_err(described)?;
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        return Err(io::Error::other(format!("its encoding is {encoding}, and must be UTF8")));
    }

    let mut found = version(client).await.map_err(described)?;
    if found < MIGRATIONS.len() {
        found = migrate(client, if_missing).await?;
    }
    if found > MIGRATIONS.len() {
        return Err(io::Error::other(format!(
            "its schema is version {found}, which needs a newer subgrant"
        )));
    }
    let (append, page, lock, now) = try_join4(
        client.prepare(APPEND),
        client.prepare(PAGE),
        client.prepare(concat!("SELECT FROM ", lock!())),
        client.prepare(concat!("SELECT ", micros_now!())),
    )
    .await
    .map_err(described)?;
    Ok(Statements { append, page, lock, now })
}

async fn version(client: &Client) -> Result<usize, tokio_postgres::Error> {
    match client.query_one("SELECT version FROM subgrant_schema", &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(0),
        row => Ok(row?.try_get::<_, i32>(0)?.unsigned_abs() as usize),
    }
}

/// Hosts that start together take turns, and all but the first find nothing left to do.
/// A failure ends the connection, and with it the lock.
async fn migrate(client: &Client, if_missing: IfMissing) -> io::Result<usize> {
    let lock = "SELECT pg_advisory_lock(hashtext('subgrant'), 0)";
    client.batch_execute(lock).await.map_err(described)?;
    let found = version(client).await.map_err(described)?;
    if found == 0 {
        let others = client.query_one(OTHERS, &[]).await.map_err(described)?;
        Others::read(&others)?.permit_new(if_missing)?;
    }
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        let step = format!(
            "BEGIN; {migration}; UPDATE subgrant_schema SET version = {}; COMMIT",
            done + 1
        );
        client.batch_execute(&step).await.map_err(described)?;
    }
    let unlock = "SELECT pg_advisory_unlock(hashtext('subgrant'), 0)";
    client.batch_execute(unlock).await.map_err(described)?;
    Ok(found.max(MIGRATIONS.len()))
}
