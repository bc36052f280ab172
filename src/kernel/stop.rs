//! The stop ladder: when to interrupt a cell, when to stop waiting for it, and when to kill it. It does no I/O.

use std::time::{Duration, Instant};

use super::options::Limits;

/// How long an abort waits for the cell when it may not kill. The caller is promised an answer within a second.
const PATIENCE: Duration = Duration::from_millis(950);
const REPEAT: Duration = Duration::from_millis(500);
const KILL_AFTER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request waits behind a cell that will not stop.
const BUSY_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Abort,
    Deadline,
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Interrupt,
    GiveUp,
    Kill,
}

#[derive(Clone, Copy)]
enum Rung {
    Running {
        deadline: Option<Instant>,
    },
    /// The cell waits on the host, with this much of its time left.
    Paused {
        left: Duration,
    },
    Stopping {
        reason: StopReason,
        next_interrupt: Option<Instant>,
        repeat: Option<Duration>,
        end: (Instant, Step),
    },
}

pub struct Ladder {
    kill_after: Option<Duration>,
    rung: Rung,
}

impl Ladder {
    pub fn new(limits: &Limits, now: Instant) -> Self {
        let deadline = limits.timeout_ms.filter(|&ms| ms > 0).map(|ms| now + Duration::from_millis(ms));
        Self { kill_after: limits.kill_after_ms.map(Duration::from_millis), rung: Rung::Running { deadline } }
    }

    /// The ladder of a request that finds an earlier cell still running.
    pub fn behind_stuck_cell(now: Instant) -> Self {
        let (next_interrupt, end) = (Some(now), (now + BUSY_WAIT, Step::GiveUp));
        let rung = Rung::Stopping { reason: StopReason::Abort, next_interrupt, repeat: Some(REPEAT), end };
        Self { kill_after: None, rung }
    }

    pub fn reason(&self) -> Option<StopReason> {
        match self.rung {
            Rung::Stopping { reason, .. } => Some(reason),
            Rung::Running { .. } | Rung::Paused { .. } => None,
        }
    }

    /// Stops the timeout's clock, or lets it run on.
    pub fn set_paused(&mut self, paused: bool, now: Instant) {
        match self.rung {
            Rung::Running { deadline: Some(deadline) } if paused => self.rung = Rung::Paused { left: deadline - now },
            Rung::Paused { left } if !paused => self.rung = Rung::Running { deadline: Some(now + left) },
            _ => {}
        }
    }

    /// The first reason wins: a deadline that passes during an abort must not relabel the result.
    pub fn stop(&mut self, reason: StopReason, now: Instant) {
        if self.reason().is_some() {
            return;
        }
        let kill_after = self.kill_after.or((reason != StopReason::Abort).then_some(KILL_AFTER_TIMEOUT));
        // Without a kill to come, a second interrupt would only cut the cell's `finally` blocks short.
        let repeat = kill_after.map(|wait| REPEAT.min(wait / 2).max(Duration::from_millis(10)));
        let end = kill_after.map_or((now + PATIENCE, Step::GiveUp), |wait| (now + wait, Step::Kill));
        self.rung = Rung::Stopping { reason, next_interrupt: Some(now), repeat, end };
    }

    /// Makes sure that the cell is given up on soon, whatever its own limits say.
    pub fn hurry(&mut self, now: Instant) {
        self.stop(StopReason::Abort, now);
        if let Rung::Stopping { end, .. } = &mut self.rung
            && end.0 > now + PATIENCE
        {
            *end = (now + PATIENCE, Step::GiveUp);
        }
    }

    /// When [`Self::step`] will next have something to do.
    pub fn due(&self) -> Option<Instant> {
        match self.rung {
            Rung::Running { deadline } => deadline,
            Rung::Paused { .. } => None,
            Rung::Stopping { next_interrupt, end: (end, _), .. } => Some(next_interrupt.map_or(end, |at| at.min(end))),
        }
    }

    pub fn step(&mut self, now: Instant) -> Option<Step> {
        if self.due().is_none_or(|due| now < due) {
            return None;
        }
        self.stop(StopReason::Deadline, now);
        let Rung::Stopping { next_interrupt, repeat, end: (end, last_step), .. } = &mut self.rung else { return None };
        if now >= *end {
            return Some(*last_step);
        }
        *next_interrupt = repeat.map(|repeat| now + repeat);
        Some(Step::Interrupt)
    }
}

#[cfg(test)]
mod tests {
    use super::Step::{GiveUp, Interrupt, Kill};
    use super::*;

    fn limits(timeout_ms: Option<u64>, kill_after_ms: Option<u64>) -> Limits {
        Limits { timeout_ms, kill_after_ms, max_output_chars: None }
    }

    /// Every step for a cell that never stops, with its time in milliseconds.
    fn climb(mut ladder: Ladder, start: Instant) -> Vec<(u128, Step)> {
        let mut steps = Vec::new();
        while let Some(due) = ladder.due().filter(|_| matches!(steps.last(), None | Some((_, Interrupt)))) {
            steps.push(((due - start).as_millis(), ladder.step(due).unwrap()));
        }
        steps
    }

    fn aborted(limits: Limits) -> Vec<(u128, Step)> {
        let now = Instant::now();
        let mut ladder = Ladder::new(&limits, now);
        ladder.stop(StopReason::Abort, now);
        climb(ladder, now)
    }

    #[test]
    fn an_abort_interrupts_once_and_gives_up_within_a_second() {
        assert_eq!(aborted(limits(Some(100), None)), [(0, Interrupt), (950, GiveUp)]);
    }

    #[test]
    fn escalation_repeats_the_interrupt_and_then_kills() {
        let expected = [(0, Interrupt), (500, Interrupt), (1000, Interrupt), (1200, Kill)];
        assert_eq!(aborted(limits(None, Some(1200))), expected);
    }

    #[test]
    fn a_timeout_kills_five_seconds_after_its_first_interrupt() {
        let now = Instant::now();
        let steps = climb(Ladder::new(&limits(Some(100), None), now), now);
        assert_eq!((steps[0], steps[steps.len() - 1]), ((100, Interrupt), (5100, Kill)));
    }

    #[test]
    fn the_clock_stands_still_while_paused() {
        let now = Instant::now();
        let mut ladder = Ladder::new(&limits(Some(100), None), now);
        ladder.set_paused(true, now + Duration::from_millis(30));
        assert_eq!(ladder.due(), None);
        ladder.set_paused(false, now + Duration::from_millis(1000));
        assert_eq!(climb(ladder, now)[0], (1070, Interrupt));
    }

    #[test]
    fn a_timeout_of_zero_is_none() {
        assert_eq!(Ladder::new(&limits(Some(0), None), Instant::now()).due(), None);
    }

    #[test]
    fn a_request_behind_a_stuck_cell_interrupts_ten_times_and_gives_up() {
        let now = Instant::now();
        let steps = climb(Ladder::behind_stuck_cell(now), now);
        assert_eq!((steps.len(), steps[10]), (11, (5000, GiveUp)));
    }
}
