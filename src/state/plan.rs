//! What to load, and in which order. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::store::{Manifest, Unit};

/// By rank, except that a unit comes no later than those that need it. `units` has each after those that it needs.
pub fn loading_order(units: Vec<&Unit>) -> Vec<&Unit> {
    let mut needed_by: HashMap<&str, u8> = HashMap::new();
    let mut ranked = Vec::new();
    for unit in units.into_iter().rev() {
        let rank = unit.rank.min(needed_by.get(unit.id.as_str()).copied().unwrap_or(u8::MAX));
        for id in unit.needs.values() {
            needed_by.entry(id).and_modify(|lowest| *lowest = rank.min(*lowest)).or_insert(rank);
        }
        ranked.push((rank, unit));
    }
    ranked.reverse();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, unit)| unit).collect()
}

/// How to get from the live variables back to a snapshot.
#[derive(Default)]
pub struct Difference<'a> {
    /// Units for which the live objects stay.
    pub staying: Vec<&'a Unit>,
    /// Of a pack, only the members that differ.
    pub to_load: Vec<Unit>,
    /// Names of unchanged objects, which a cell had bound to something else.
    pub rebound: Vec<String>,
    pub removed: Vec<String>,
    /// Live names of which the snapshot has no saved form.
    pub unsaved: Vec<String>,
    /// Names that differ, and are left to the thread or task that is working on them.
    pub in_use: Vec<String>,
}

impl<'a> Difference<'a> {
    /// `live` describes those of `live_names` that `target` has. Threads or tasks are working on those `in_use`.
    pub fn new(target: &'a Manifest, live: &Manifest, live_names: &[String], in_use: &HashSet<String>) -> Self {
        let homes: HashMap<_, _> =
            live.units.iter().flat_map(|unit| unit.members.keys().map(move |member| (member, unit))).collect();
        let by_form: HashMap<_, _> = live.units.iter().map(|unit| (&unit.form, unit)).collect();
        let is_live: HashSet<_> = live_names.iter().collect();
        let mut difference = Self::default();
        // The ids of the units that stay although they differ, or hold one that does.
        let mut spared = HashSet::new();
        for unit in target.live_units() {
            let holds_spared = |twin: &&&Unit| {
                let needs_same = |(member, id)| twin.needs.get(member) == Some(id) || spared.contains(id);
                twin.blobs == unit.blobs && unit.needs.iter().all(needs_same)
            };
            let home = unit.members.keys().next().and_then(|member| homes.get(member));
            if let Some(twin) = by_form.get(&unit.form).or(home.filter(holds_spared)) {
                for (member, names) in &unit.members {
                    let is_unbound = |name: &&String| twin.members.get(member).is_none_or(|it| !it.contains(name));
                    difference.rebound.extend(names.iter().filter(is_unbound).cloned());
                }
                spared.extend((twin.id != unit.id).then_some(&unit.id));
            } else if unit.is_pack() {
                difference.add_pack(unit, &homes, in_use);
                continue;
            } else if unit.members.keys().any(|it| in_use.contains(it)) && unit.names().all(|it| is_live.contains(it)) {
                difference.in_use.extend(unit.names().cloned());
                spared.insert(&unit.id);
            } else {
                difference.to_load.push(unit.clone());
                continue;
            }
            difference.staying.push(unit);
        }
        let saved: HashSet<_> = target.live_units().flat_map(Unit::names).collect();
        let skipped: HashSet<_> = target.skipped.iter().map(|loss| &loss.name).collect();
        let others = live_names.iter().filter(|name| !saved.contains(name)).cloned();
        (difference.unsaved, difference.removed) = others.partition(|name| skipped.contains(name));
        difference
    }

    fn add_pack(&mut self, pack: &Unit, homes: &HashMap<&String, &Unit>, in_use: &HashSet<String>) {
        let mut part = pack.clone();
        part.members.retain(|member, names| {
            let is_same = |twin: &&Unit| {
                twin.digests.get(member) == pack.digests.get(member) && twin.members.get(member) == Some(names)
            };
            let differs = !homes.get(member).is_some_and(is_same);
            if differs && in_use.contains(member) {
                self.in_use.extend(names.iter().cloned());
            }
            differs && !in_use.contains(member)
        });
        self.to_load.extend((!part.members.is_empty()).then_some(part));
    }
}

/// Adds units that failed to load to a new snapshot, so that a later start can try again.
///
/// A name that has been bound since is dropped from `failed` for good. What such a unit needs comes along unnamed.
pub fn carry(failed: &mut Vec<Unit>, manifest: &mut Manifest) {
    let skipped = manifest.skipped.iter().map(|loss| &loss.name);
    let bound: BTreeSet<_> = manifest.units.iter().flat_map(Unit::names).chain(skipped).collect();
    let mut needed = HashSet::new();
    let mut kept = Vec::new();
    for mut unit in failed.drain(..).rev() {
        unit.members.values_mut().for_each(|names| names.retain(|name| !bound.contains(name)));
        if unit.names().next().is_some() || needed.contains(&unit.id) {
            needed.extend(unit.needs.values().cloned());
            kept.push(Unit { carried: true, ..unit });
        }
    }
    failed.extend(kept.into_iter().rev());
    let present: HashSet<_> = manifest.units.iter().map(|unit| unit.id.clone()).collect();
    manifest.units.extend(failed.iter().filter(|unit| !present.contains(&unit.id)).cloned());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(name: &str, rank: u8, needs: &[&str]) -> Unit {
        Unit {
            id: name.into(),
            form: name.into(),
            members: [(name.into(), vec![name.into()])].into(),
            needs: needs.iter().map(|&name| (name.into(), name.into())).collect(),
            rank,
            ..Unit::default()
        }
    }

    #[test]
    fn data_that_a_definition_needs_is_loaded_with_the_definitions() {
        let units = [unit("rows", 2, &[]), unit("default", 2, &[]), unit("f", 1, &["default"]), unit("np", 0, &[])];
        let order: Vec<_> = loading_order(units.iter().collect()).iter().map(|unit| unit.id.as_str()).collect();
        assert_eq!(order, ["np", "default", "f", "rows"]);
    }

    #[test]
    fn a_carried_unit_keeps_the_old_form_of_what_it_needs_until_its_name_is_bound() {
        let mut failed = vec![unit("a", 2, &[]), unit("model", 2, &["a"])];
        let mut manifest =
            Manifest { units: vec![Unit { id: "new a".into(), ..unit("a", 2, &[]) }], ..Manifest::default() };
        carry(&mut failed, &mut manifest);
        let names: Vec<_> = manifest.units.iter().map(|unit| (unit.id.as_str(), unit.names().count())).collect();
        assert_eq!(names, [("new a", 1), ("a", 0), ("model", 1)]);

        carry(&mut failed, &mut Manifest { units: vec![unit("model", 2, &[])], ..Manifest::default() });
        assert!(failed.is_empty());
    }
}
