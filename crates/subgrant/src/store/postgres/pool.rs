//! A few connections, shared by all of a store's runs.

use std::io;
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::Instant;

use tokio_postgres::Row;

use super::address::Address;
use super::clock::ServerClock;
use super::connection::{Connection, Step, no_answer};
use super::stores::IfMissing;
use crate::platform::{PerProcess, Process};
use crate::store::queued::queued_at;

const MOST_CONNECTIONS: usize = 8;

pub(super) struct Pool {
    pub(super) address: Address,
    pub(super) clock: ServerClock,
    stock: PerProcess<Stock>,
    returned: Condvar,
    /// When a wait last ran out, unless the server has answered since.
    stalled_at: PerProcess<Instant>,
}

struct Stock {
    owner: Process,
    idle: Vec<Connection>,
    lent: usize,
}

/// A connection on loan. It goes back when this is dropped, unless a statement failed on it.
pub(super) struct Lease {
    pool: Arc<Pool>,
    connection: Option<Connection>,
}

impl Pool {
    pub(super) fn new(address: Address) -> Pool {
        let (stock, stalled_at) = (PerProcess::new(None), PerProcess::new(None));
        let clock = ServerClock::new(Instant::now());
        Pool { address, clock, stock, returned: Condvar::new(), stalled_at }
    }

    /// When a wait that began at `since` must end.
    ///
    /// Time in a binding's queue counts only behind a stall, so a long queue alone denies nothing.
    pub(super) fn deadline(&self, since: Instant) -> Instant {
        let behind_stall = queued_at().filter(|queued| Some(*queued) <= *self.stalled_at());
        behind_stall.map_or(since, |queued| queued.min(since)) + self.address.timeout
    }

    fn stalled_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.stalled_at.get().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes whether the server answered. A failure of another kind comes at once, and tells nothing.
    fn note<T>(&self, result: io::Result<T>) -> io::Result<T> {
        match &result {
            Ok(_) => *self.stalled_at() = None,
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                *self.stalled_at() = Some(Instant::now());
            }
            Err(_) => {}
        }
        result
    }

    pub(super) fn lend(
        self: &Arc<Pool>,
        deadline: Instant,
        if_missing: IfMissing,
    ) -> io::Result<Lease> {
        let mut slot = self.stock.get().lock().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|stock| !stock.owner.is_current());
        let idle = loop {
            let Some(patience) = deadline.checked_duration_since(Instant::now()) else {
                return self.note(Err(no_answer()));
            };
            let stock = slot.get_or_insert_with(|| Stock {
                owner: Process::current(),
                idle: vec![],
                lent: 0,
            });
            if stock.lent < MOST_CONNECTIONS {
                stock.lent += 1;
                break stock.idle.pop();
            }
            slot = self
                .returned
                .wait_timeout(slot, patience)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        };
        drop(slot);

        let mut lease =
            Lease { pool: self.clone(), connection: idle.filter(|idle| idle.is_usable(deadline)) };
        if lease.connection.is_none() {
            lease.connection =
                Some(self.note(Connection::open(&self.address, deadline, if_missing))?);
        }
        Ok(lease)
    }
}

impl Lease {
    /// Sends statements in one round trip. A failure ends the connection, and any lock that it held.
    pub(super) fn send<const N: usize>(
        &mut self,
        deadline: Instant,
        steps: [Step<'_>; N],
    ) -> io::Result<[Vec<Row>; N]> {
        let connection = self.connection.take().ok_or(io::ErrorKind::NotConnected)?;
        let result = self.pool.note(connection.send(deadline, steps))?;
        self.connection = Some(connection);
        Ok(result)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(stock) =
            &mut *self.pool.stock.get().lock().unwrap_or_else(PoisonError::into_inner)
        {
            stock.lent = stock.lent.saturating_sub(1);
            stock.idle.extend(self.connection.take());
        }
        // All, since one that has run out of time would not pass the turn on.
        self.pool.returned.notify_all();
    }
}
