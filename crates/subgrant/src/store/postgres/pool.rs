//! A few connections, shared by all of a store's runs.

use std::io;
use std::sync::{Arc, Condvar, PoisonError};
use std::time::Instant;

use super::address::Address;
use super::connection::{Connection, no_answer};
use super::stores::IfMissing;
use crate::platform::{PerProcess, Process};

const MOST_CONNECTIONS: usize = 8;

pub(super) struct Pool {
    pub(super) address: Address,
    stock: PerProcess<Stock>,
    returned: Condvar,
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
        Pool { address, stock: PerProcess::new(None), returned: Condvar::new() }
    }

    pub(super) fn lend(
        self: &Arc<Pool>,
        deadline: Instant,
        if_missing: IfMissing,
    ) -> io::Result<Lease> {
        let mut slot = self.stock.get().lock().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|stock| !stock.owner.is_current());
        let idle = loop {
            let patience = deadline.checked_duration_since(Instant::now()).ok_or_else(no_answer)?;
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
            lease.connection = Some(Connection::open(&self.address, deadline, if_missing)?);
        }
        Ok(lease)
    }
}

impl Lease {
    /// Runs some statements. A failure ends the connection, and with it any lock that it held.
    pub(super) fn run<T: Send>(
        &mut self,
        work: impl FnOnce(&Connection) -> io::Result<T>,
    ) -> io::Result<T> {
        let connection = self.connection.take().ok_or(io::ErrorKind::NotConnected)?;
        let result = work(&connection)?;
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
