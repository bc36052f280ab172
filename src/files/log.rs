//! What each cell did to files, and the way from one state's files to another's. No I/O.
//!
//! Cells form a tree, since a cell can follow an undo. Each that changed a file adds a delta to that tree, and each
//! state of the kernel's history has a position in it. A delta at which no state lies any more is merged into the next,
//! so the log stays as short as the history, and still leads back to the beginning.
//!
//! This is part of a stored format: see `docs/snapshot-format.md`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::version::{Version, Why};
use crate::store::Serial;

/// The place after a delta. 0 is the place before them all.
pub type Position = u64;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Log {
    deltas: BTreeMap<Position, Delta>,
    /// A state that is not listed lies where the one before it does.
    positions: BTreeMap<Serial, Position>,
    /// Where the folder is.
    pub head: Position,
    /// Where an undo is taking it.
    pub destination: Option<Position>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Delta {
    parent: Position,
    edits: BTreeMap<String, Edit>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Edit {
    pub before: Version,
    pub after: Version,
    /// Why what earlier cells of the same delta did to this path cannot be put back.
    pub gap: Option<Why>,
}

/// What a path must hold, and what it is then given.
pub type Step = (Version, Version);

impl Edit {
    pub fn is_empty(&self) -> bool {
        self.gap.is_none() && self.before.matches(&self.after)
    }

    fn followed_by(self, next: Self) -> Self {
        if next.gap.is_none() && self.after.matches(&next.before) {
            return Self { after: next.after, ..self };
        }
        Self { gap: next.gap.or(self.after.why_unkept()).or(Some(Why::ChangedOutside)), ..next }
    }

    fn steps(&self) -> impl DoubleEndedIterator<Item = Step> {
        let gap = self.gap.map(|why| (Version::Unkept(why), Version::Unkept(why)));
        gap.into_iter().chain([(self.before.clone(), self.after.clone())])
    }
}

impl Log {
    pub fn position_of(&self, state: Serial) -> Position {
        self.positions.range(..=state).next_back().map_or(0, |(_, &position)| position)
    }

    /// Says that `state` has the files as they are now. It forgets later states, whose host died without saving them.
    pub fn mark(&mut self, state: Serial) {
        self.positions.split_off(&state);
        self.positions.insert(state, self.head);
    }

    pub fn push(&mut self, edits: BTreeMap<String, Edit>) {
        let position = self.deltas.keys().next_back().map_or(1, |last| last + 1);
        self.deltas.insert(position, Delta { parent: self.head, edits });
        self.head = position;
    }

    /// `position` first.
    fn lineage(&self, position: Position) -> Vec<Position> {
        let parent = |position: &Position| self.deltas.get(position).map(|it| it.parent).filter(|it| it < position);
        std::iter::successors(Some(position), parent).filter(|position| self.deltas.contains_key(position)).collect()
    }

    /// For each path that differs, the steps from the head to `destination`.
    pub fn route(&self, destination: Position) -> BTreeMap<String, Vec<Step>> {
        let (mut back, mut forward) = (self.lineage(self.head), self.lineage(destination));
        while !back.is_empty() && back.last() == forward.last() {
            back.pop();
            forward.pop();
        }
        let mut route: BTreeMap<String, Vec<Step>> = BTreeMap::new();
        for (path, edit) in back.iter().flat_map(|position| &self.deltas[position].edits) {
            route.entry(path.clone()).or_default().extend(edit.steps().rev().map(|(before, after)| (after, before)));
        }
        for (path, edit) in forward.iter().rev().flat_map(|position| &self.deltas[position].edits) {
            route.entry(path.clone()).or_default().extend(edit.steps());
        }
        route
    }

    /// Keeps only what leads to the head, and to these states.
    pub fn trim(&mut self, states: &[Serial]) {
        let latest = self.positions.keys().next_back().copied();
        self.positions = states.iter().copied().chain(latest).map(|state| (state, self.position_of(state))).collect();
        let wanted: BTreeSet<_> = self.positions.values().copied().chain([self.head]).chain(self.destination).collect();
        let needed: BTreeSet<_> = wanted.iter().flat_map(|&position| self.lineage(position)).collect();
        self.deltas.retain(|position, _| needed.contains(position));
        for &position in needed.difference(&wanted) {
            let children: Vec<_> = self.deltas.iter().filter(|(_, it)| it.parent == position).map(|it| *it.0).collect();
            if let [child] = children[..]
                && let Some((mut merged, later)) = self.deltas.remove(&position).zip(self.deltas.remove(&child))
            {
                for (path, edit) in later.edits {
                    let edit = match merged.edits.remove(&path) {
                        Some(earlier) => earlier.followed_by(edit),
                        None => edit,
                    };
                    merged.edits.extend((!edit.is_empty()).then_some((path, edit)));
                }
                self.deltas.insert(child, merged);
            }
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.deltas.values().flat_map(|delta| delta.edits.values()).flat_map(|edit| [&edit.before, &edit.after])
    }
}

/// Takes each step whose start is what the path holds by then. Gives where that ends, and why if it is short of the goal.
pub fn follow<'a>(found: &'a Version, steps: &'a [Step]) -> (&'a Version, Option<Why>) {
    let Some((_, goal)) = steps.last().filter(|(_, goal)| !goal.matches(found)) else { return (found, None) };
    let step =
        |now: &'a Version, (from, to): &'a Step| if now.matches(from) && to.why_unkept().is_none() { to } else { now };
    let reached = steps.iter().fold(found, step);
    let unkept = || steps.iter().find_map(|(from, to)| from.why_unkept().or(to.why_unkept()));
    (reached, (!reached.matches(goal)).then(|| unkept().unwrap_or(Why::ChangedOutside)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Files = BTreeMap<String, Version>;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_state_that_is_kept_can_be_returned_to(
            moves in proptest::collection::vec((any::<bool>(), 0..3u32, 0..4u32, any::<prop::sample::Index>()), 0..40),
        ) {
            let (mut log, mut files) = (Log::default(), Files::new());
            let mut states = BTreeMap::from([(1, Files::new())]);
            for (serial, (is_undo, name, mode, target)) in (2..).zip(moves) {
                if is_undo {
                    let (&state, expected) = states.iter().nth(target.index(states.len())).unwrap();
                    for (path, steps) in log.route(log.position_of(state)) {
                        let found = files.remove(&path).unwrap_or_default();
                        let (reached, obstacle) = follow(&found, &steps);
                        prop_assert_eq!(obstacle, None);
                        files.insert(path, reached.clone());
                    }
                    files.retain(|_, version| *version != Version::Absent);
                    prop_assert_eq!(&files, expected);
                    log.head = log.position_of(state);
                } else {
                    let after = Version::Folder { mode };
                    let before = files.insert(name.to_string(), after.clone()).unwrap_or_default();
                    log.push([(name.to_string(), Edit { before, after, gap: None })].into());
                }
                log.mark(serial);
                states.insert(serial, files.clone());
                states.retain(|&state, _| state == 1 || state + 4 > serial);
                log.trim(&states.keys().copied().collect::<Vec<_>>());
                prop_assert!(log.deltas.len() <= 2 * states.len());
            }
        }
    }
}
