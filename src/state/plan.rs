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
pub struct Difference<'a> {
    pub unchanged: Vec<&'a Unit>,
    pub to_load: Vec<&'a Unit>,
    /// Names of unchanged objects, which a cell had bound to something else.
    pub rebound: Vec<String>,
    pub removed: Vec<String>,
    /// Live names of which the snapshot has no saved form.
    pub kept: Vec<String>,
}

impl<'a> Difference<'a> {
    /// `live` describes those of `live_names` that `target` has.
    pub fn new(target: &'a Manifest, live: &Manifest, live_names: &[String]) -> Self {
        let by_form: HashMap<_, _> = live.units.iter().map(|unit| (&unit.form, unit)).collect();
        let (unchanged, to_load): (Vec<_>, _) = target.live_units().partition(|unit| by_form.contains_key(&unit.form));
        let mut rebound = Vec::new();
        for unit in &unchanged {
            for (member, names) in &unit.members {
                let bound = by_form[&unit.form].members.get(member);
                rebound.extend(names.iter().filter(|name| bound.is_none_or(|bound| !bound.contains(name))).cloned());
            }
        }
        let saved: HashSet<_> = target.live_units().flat_map(Unit::names).collect();
        let skipped: HashSet<_> = target.skipped.iter().map(|loss| &loss.name).collect();
        let unsaved = live_names.iter().filter(|name| !saved.contains(name)).cloned();
        let (kept, removed) = unsaved.partition(|name| skipped.contains(name));
        Self { unchanged, to_load: loading_order(to_load), rebound, removed, kept }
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
