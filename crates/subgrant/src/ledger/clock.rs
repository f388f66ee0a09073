//! A run's time, which never goes back, and which keeps passing when the clock is set back.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use subgrant_core::time::Timestamp;

use crate::StoreError;
use crate::platform::PerProcess;
use crate::store::Location;

/// A clock that is behind by no more than this is waited for. Otherwise each small difference
/// between two clocks would push the run's time further ahead.
const JITTER: Duration = Duration::from_secs(1);

/// How far the system's clock may move on before it is compared with the monotonic one again.
const TRUSTED_MICROS: i64 = 1000;

/// Tells the time, or None if it cannot.
pub type Clock = Arc<dyn Fn() -> Option<Timestamp> + Send + Sync>;

/// Reads the user's clock, if there is one. That is the user's code, so no lock may be held.
#[inline]
pub(super) fn given_time(
    clock: Option<&Clock>,
    location: &Location,
) -> Result<Option<Timestamp>, StoreError> {
    match clock {
        Some(clock) => clock().map(Some).ok_or_else(|| no_time(location)),
        None => Ok(None),
    }
}

#[cold]
pub(super) fn no_time(location: &Location) -> StoreError {
    location.error(ErrorKind::Other, "the clock gave no usable time")
}

/// What a clock said.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    /// The system's or the database's time, and when it was read by this host's monotonic clock.
    Real(Timestamp, Instant),
    /// The time on the user's clock, which need not keep pace with any other.
    Given(Timestamp),
}

impl Reading {
    fn time(self) -> Duration {
        let (Reading::Real(time, _) | Reading::Given(time)) = self;
        since_epoch(time)
    }

    /// How much time has passed since `earlier`. A step back counts as none.
    fn since(self, earlier: Reading) -> Duration {
        match (earlier, self) {
            (Reading::Real(_, then), Reading::Real(_, now)) => now.saturating_duration_since(then),
            _ => self.time().saturating_sub(earlier.time()),
        }
    }
}

/// One run's time in this process.
#[derive(Clone, Copy, Default)]
pub(super) struct RunClock {
    /// Since the epoch. It is finer than a [`Timestamp`], so that many short steps add up.
    now: Duration,
    last_reading: Option<Reading>,
    /// The last time that was given out.
    latest: Timestamp,
}

impl RunClock {
    /// As [`RunClock::advance`], for the system's or the database's time.
    ///
    /// Reading the monotonic clock too would add a tenth to the quickest calls. So it is skipped
    /// while the time only creeps forward from a reading that was compared with it.
    #[inline]
    pub(super) fn advance_to(
        &mut self,
        time: Timestamp,
        latest_entry: Timestamp,
    ) -> Option<Timestamp> {
        if let Some(Reading::Real(compared, _)) = self.last_reading
            && time >= self.latest.max(latest_entry)
            && time.micros() - compared.micros() <= TRUSTED_MICROS
        {
            self.latest = time;
            return Some(time);
        }
        self.advance(Reading::Real(time, Instant::now()), latest_entry)
    }

    /// The run's time at `reading`, where its latest entry is dated `latest_entry`.
    #[inline]
    pub(super) fn advance(
        &mut self,
        reading: Reading,
        latest_entry: Timestamp,
    ) -> Option<Timestamp> {
        let passed = self.last_reading.map(|last| reading.since(last)).unwrap_or_default();
        let expected = self.now + passed;
        let was_set_back = reading.time() + JITTER < expected;
        let now = if was_set_back { expected } else { reading.time().max(self.now) };
        self.now = now.max(since_epoch(latest_entry));
        self.last_reading = Some(reading);
        let now = Timestamp::from_micros(self.now.as_micros().try_into().ok()?)?;
        self.latest = self.latest.max(now);
        Some(self.latest)
    }

    fn is_ahead(&self) -> bool {
        self.last_reading.is_some_and(|reading| reading.time() + JITTER < self.now)
    }
}

/// The clocks of a gate's runs whose time is ahead of the clock. A service may open a run afresh
/// for each request, and the time between two requests has to count.
#[derive(Clone)]
pub(crate) struct RunsAhead(Arc<PerProcess<HashMap<String, RunClock>>>);

impl Default for RunsAhead {
    fn default() -> RunsAhead {
        RunsAhead(Arc::new(PerProcess::new(None)))
    }
}

impl RunsAhead {
    /// The clock that was kept for a run, or else a new one.
    pub(super) fn recall(&self, run: &Location) -> RunClock {
        let clocks = self.0.get().lock().unwrap_or_else(PoisonError::into_inner);
        clocks.as_ref().and_then(|clocks| clocks.get(&run.to_string()).copied()).unwrap_or_default()
    }

    /// Keeps a run's clock for as long as it is ahead.
    pub(super) fn update(&self, run: &Location, clock: RunClock) {
        let mut clocks = self.0.get().lock().unwrap_or_else(PoisonError::into_inner);
        if clock.is_ahead() {
            clocks.get_or_insert_default().insert(run.to_string(), clock);
        } else if let Some(clocks) = clocks.as_mut() {
            clocks.remove(&run.to_string());
        }
    }
}

fn since_epoch(time: Timestamp) -> Duration {
    Duration::from_micros(time.micros().unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run's times, given pairs of the system's time and the monotonic clock's, all in seconds.
    fn times(readings: &[(f64, f64)]) -> Vec<f64> {
        let (mut clock, start, epoch) = (RunClock::default(), Instant::now(), Timestamp::default());
        let advance = |&(time, passed): &(f64, f64)| {
            let at = start + Duration::from_secs_f64(passed);
            let reading = Reading::Real(Timestamp::from_seconds(time).unwrap(), at);
            clock.advance(reading, epoch).unwrap().seconds_since(epoch)
        };
        readings.iter().map(advance).collect()
    }

    #[test]
    fn time_passes_while_the_clock_is_behind_and_its_correction_adds_none() {
        let readings = [(5000.0, 0.0), (1410.0, 10.0), (1470.0, 70.0), (5080.0, 80.0)];
        assert_eq!(times(&readings), [5000.0, 5010.0, 5070.0, 5080.0]);
    }

    #[test]
    fn an_idle_run_loses_no_time_once_the_clock_has_passed_its_last_entry() {
        assert_eq!(times(&[(5000.0, 0.0), (5060.0, 3660.0)]), [5000.0, 8660.0]);
    }

    #[test]
    fn jitter_does_not_add_up_and_a_suspended_host_catches_up() {
        let readings = [(10.0, 0.0), (9.75, 0.25), (19.0, 10.0), (28.5, 20.0), (900.0, 21.0)];
        assert_eq!(times(&readings), [10.0, 10.0, 19.0, 28.5, 900.0]);
    }
}
