//! The server's time, as near as this process knows it. This host's own date is never used.
//!
//! All the runs of a store share it. If each went by its own last answer, which may have waited
//! long for a commit, entries of two runs could be dated in the wrong order.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

const NOT_HEARD: i64 = i64::MIN;

pub(super) struct ServerClock {
    start: Instant,
    /// What the server's clock said at `start`, in microseconds.
    at_start: AtomicI64,
}

impl ServerClock {
    pub(super) fn new(start: Instant) -> ServerClock {
        ServerClock { start, at_start: NOT_HEARD.into() }
    }

    /// Notes that the server read `time` between `asked` and `answered`.
    ///
    /// The estimate moves only as far as it must to agree, so a slow answer does not set it back.
    pub(super) fn hear(&self, time: i64, asked: Instant, answered: Instant) {
        let [least, most] = [answered, asked].map(|at| time.saturating_sub(self.micros_to(at)));
        // One microsecond allows for the rounding of both clocks.
        let agreeing = |known: i64| known.min(most.saturating_add(1)).max(least);
        self.at_start.update(Ordering::Relaxed, Ordering::Relaxed, agreeing);
    }

    /// The server's time at `now`, in microseconds. None until it has been heard.
    pub(super) fn at(&self, now: Instant) -> Option<i64> {
        let at_start = Some(self.at_start.load(Ordering::Relaxed)).filter(|it| *it != NOT_HEARD)?;
        at_start.checked_add(self.micros_to(now))
    }

    fn micros_to(&self, at: Instant) -> i64 {
        at.saturating_duration_since(self.start).as_micros().try_into().unwrap_or(i64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_change_of_the_servers_clock_sets_it_back() {
        let start = Instant::now();
        let (clock, after) = (ServerClock::new(start), |us| start + Duration::from_micros(us));
        assert_eq!(clock.at(start), None);

        clock.hear(5_050, after(0), after(100));
        assert_eq!(clock.at(after(100)), Some(5_050));
        // This answer waited for a commit, and the next is the quickest yet.
        clock.hear(5_210, after(200), after(900));
        assert_eq!(clock.at(after(900)), Some(5_850));
        clock.hear(6_005, after(1_000), after(1_010));
        assert_eq!(clock.at(after(1_010)), Some(6_005));

        clock.hear(3_000, after(2_000), after(2_010));
        assert_eq!(clock.at(after(2_010)), Some(3_011));
    }
}
