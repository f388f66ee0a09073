//! One connection, used from blocking code with a deadline on every wait.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::time::Instant;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::Client;

use super::address::Address;
use super::schema::{self, Statements};
use super::stores::IfMissing;
use crate::platform::Process;

pub(super) struct Connection {
    /// None only while it is dropped.
    open: Option<Open>,
    owner: Process,
}

struct Open {
    session: Session,
    driver: Driver,
}

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) statements: Statements,
}

impl Connection {
    pub(super) fn open(
        address: &Address,
        deadline: Instant,
        if_missing: IfMissing,
    ) -> io::Result<Connection> {
        let (owner, tls) = (Process::current(), address.trust.connector()?);
        let driver = Driver(Some(Builder::new_current_thread().enable_all().build()?));
        let session = driver.wait(deadline, async {
            let (client, socket) = address.config.connect(tls).await.map_err(described)?;
            tokio::spawn(socket);
            let statements = schema::prepare(&client, address.timeout, if_missing).await?;
            Ok(Session { client, statements })
        })?;
        Ok(Connection { open: Some(Open { session, driver }), owner })
    }

    /// Runs some statements. After a failure, the connection must not be used again.
    pub(super) fn run<'a, T: Send, F>(
        &'a self,
        deadline: Instant,
        work: impl FnOnce(&'a Session) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = Result<T, tokio_postgres::Error>> + Send,
    {
        let open = self.open.as_ref().ok_or(ErrorKind::NotConnected)?;
        let work = work(&open.session);
        open.driver.wait(deadline, async { work.await.map_err(described) })
    }

    /// Whether the server has not hung up, as it does when it restarts. This waits for nothing.
    pub(super) fn is_usable(&self, deadline: Instant) -> bool {
        let poll = |_| async {
            // Once for the socket to be polled, and once for its task to see the result.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            Ok(())
        };
        self.owner.is_current()
            && self.run(deadline, poll).is_ok()
            && self.open.as_ref().is_some_and(|open| !open.session.client.is_closed())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // In a fork, the socket and the poller are still the parent's.
        std::mem::forget(self.open.take_if(|_| !self.owner.is_current()));
    }
}

/// Drives one connection on whichever thread is using it.
struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T: Send>(
        &self,
        deadline: Instant,
        work: impl Future<Output = io::Result<T>> + Send,
    ) -> io::Result<T> {
        let runtime = self.0.as_ref().ok_or(ErrorKind::NotConnected)?;
        let timed = async {
            tokio::time::timeout_at(deadline.into(), work).await.map_err(|_| no_answer())?
        };
        if Handle::try_current().is_err() {
            return runtime.block_on(timed);
        }
        // Tokio will not block a thread that the caller's own runtime is on.
        let waited = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(timed)).join());
        waited.unwrap_or_else(|_| Err(io::Error::other("the driver panicked")))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

pub(super) fn no_answer() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the database did not answer in time")
}

/// The server's own words where there are any. Their detail, which can quote a row, is left out.
pub(super) fn described(error: tokio_postgres::Error) -> io::Error {
    io::Error::other(match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    })
}
