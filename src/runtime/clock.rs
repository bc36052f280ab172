//! The clock for deadlines, which does not count the time for which this process was paused.
//!
//! After Ctrl+Z, a frozen container or a suspended virtual machine, the system's clock has jumped, while the answers
//! that came meanwhile are still unread. A deadline on that clock would blame a healthy kernel for our own absence.
//!
//! No system notifies a process of every kind of pause. So a task that waits for a deadline reads this clock at every
//! [`TICK`], and a much longer gap between two readings is not counted. The clock therefore also stands still while no
//! task waits: measure a duration with `Instant` instead.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const TICK: Duration = Duration::from_millis(100);
/// A longer gap between two readings is a pause.
const LONGEST_GAP: Duration = Duration::from_millis(250);

static CLOCK: Mutex<Clock> = Mutex::new(Clock { last_read: None, counted: Duration::ZERO });

/// A reading of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(Duration);

struct Clock {
    last_read: Option<Instant>,
    counted: Duration,
}

impl Clock {
    fn read(&mut self, now: Instant) -> Moment {
        let gap = self.last_read.replace(now).map(|last| now - last);
        self.counted += gap.filter(|&gap| gap <= LONGEST_GAP).unwrap_or_default();
        Moment(self.counted)
    }
}

impl Moment {
    pub fn now() -> Self {
        CLOCK.lock().read(Instant::now())
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// Waits until `deadline`, or for ever if there is none.
pub async fn sleep_until(deadline: Option<Moment>) {
    let Some(deadline) = deadline else { return std::future::pending().await };
    while let left = deadline - Moment::now()
        && !left.is_zero()
    {
        tokio::time::sleep(left.min(TICK)).await;
    }
}

/// The output of `work`, or nothing if it takes longer than `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let deadline = Moment::now() + limit;
    tokio::select! {
        biased;
        output = work => Some(output),
        () = sleep_until(Some(deadline)) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_counted_and_a_pause_is_not() {
        let (mut clock, start) = (Clock { last_read: None, counted: Duration::ZERO }, Instant::now());
        let readings = [0, 100, 230, 6230, 6330].map(|ms| clock.read(start + Duration::from_millis(ms)).0.as_millis());
        assert_eq!(readings, [0, 100, 230, 230, 330]);
    }
}
