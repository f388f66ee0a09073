//! Holds up the process's exit for a moment, while threads are appending spooled denials.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::platform;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// How many [`Linger`]s there are.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// While one of these exists, an exiting process waits, for up to [`LONGEST_WAIT`].
pub(super) struct Linger(());

impl Linger {
    pub(super) fn new() -> Linger {
        platform::at_exit(wait);
        COUNT.fetch_add(1, Ordering::SeqCst);
        Linger(())
    }
}

impl Drop for Linger {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::SeqCst);
    }
}

extern "C" fn wait() {
    let since = Instant::now();
    while COUNT.load(Ordering::SeqCst) > 0 && since.elapsed() < LONGEST_WAIT {
        std::thread::sleep(Duration::from_millis(1));
    }
}
