//! Works out what an install is to resolve, from what is held and what is asked for. It does no I/O.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::dependents::Base;
use super::requirement;

/// What has been installed. A snapshot stores this.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Held {
    pub requirements: Vec<String>,
    pins: Vec<String>,
    /// Whether the pins were asked for or resumed. Those that a start merely found give way to a snapshot's.
    #[serde(skip)]
    is_settled: bool,
    /// Where the pins are. It comes from the kernel, and is only ever given back to one.
    #[serde(skip)]
    pub layer: Option<PathBuf>,
}

/// Goes to the kernel with a layer, and comes back if it switches to that. It is trusted no more than a `resume` is.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    held: Held,
    is_settled: bool,
    layer: Option<PathBuf>,
}

/// The payload of an install call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub requirements: Vec<String>,
    /// Whether a new requirement adds to an earlier one for the same distribution, rather than replacing it.
    strict: bool,
    /// Whether to take the newest versions of `requirements`, rather than those that are there.
    pub upgrade: bool,
    /// What a snapshot's kernel held.
    resume: Held,
    pub base: Base,
    /// Such as `3.12.1`.
    pub python_version: String,
    /// Tells interpreters apart that cannot share packages.
    pub platform: String,
}

impl Request {
    /// All that is now required, and which of it is new.
    ///
    /// The `standing` ones, of the `packages` option, always hold. Otherwise, as with pip, the latest word on a
    /// distribution is the one that counts.
    pub fn merge(&self, standing: &[String], held: &Held) -> Result<(Vec<String>, Vec<String>), String> {
        let check =
            |texts: &[String]| texts.iter().map(|text| requirement::checked(text)).collect::<Result<Vec<_>, _>>();
        let (standing, new, resumed) =
            (check(standing)?, check(&self.requirements)?, check(&self.resume.requirements)?);
        let held = &held.requirements;
        let mut all = standing.clone();
        all.extend(held.iter().filter(|text| self.strict || !names_any(&new, text)).cloned());
        all.extend(resumed.into_iter().filter(|text| !names_any(&standing, text) && !names_any(held, text)));
        all.extend(new.iter().cloned());
        let mut added = new;
        added.retain(|text| !held.contains(text) && !standing.contains(text));
        for list in [&mut all, &mut added] {
            let mut seen = HashSet::new();
            list.retain(|text| seen.insert(text.clone()));
        }
        Ok((all, added))
    }

    /// Whether it asks only for what is held, as a start does.
    pub fn is_bare(&self) -> bool {
        self.requirements.is_empty() && self.resume.requirements.is_empty()
    }

    /// What this kernel, or the one that it resumes, has had installed.
    pub fn earlier_pins(&self, held: &Held) -> Vec<String> {
        [&held.pins[..], &self.resume.pins].concat()
    }

    /// The versions to stay with, where the requirements allow.
    pub fn preferred_pins(&self, held: &Held) -> Vec<String> {
        let (settled, base) = (held.pins.iter().filter(|_| held.is_settled), self.base.pins());
        let mut preferred = first_of_each_name(settled.chain(&self.resume.pins).chain(&held.pins).chain(&base));
        preferred.retain(|pin| !self.upgrade || !names_any(&self.requirements, pin));
        preferred
    }

    /// What is held once this has been met.
    pub fn offer(&self, held: &Held, requirements: Vec<String>, pins: Vec<String>, layer: Option<PathBuf>) -> Offer {
        let is_settled = held.is_settled || !self.requirements.is_empty() || !self.resume.pins.is_empty();
        Offer { held: Held { requirements, pins, ..Held::default() }, is_settled, layer }
    }
}

impl From<Offer> for Held {
    fn from(Offer { mut held, is_settled, layer }: Offer) -> Self {
        held.requirements.retain(|text| requirement::checked(text).is_ok());
        Self { is_settled, layer, ..held }
    }
}

/// Whether any of `texts` is about the same distribution as `text`.
fn names_any(texts: &[String], text: &str) -> bool {
    let name = requirement::name(text);
    name.is_some() && texts.iter().any(|other| requirement::name(other.trim()) == name)
}

fn first_of_each_name<'a>(pins: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut by_name = BTreeMap::new();
    for pin in pins.filter(|pin| requirement::checked(pin).is_ok() && requirement::is_by_name(pin)) {
        by_name.entry(requirement::name(pin)).or_insert(pin);
    }
    by_name.into_values().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|&text| text.into()).collect()
    }

    fn holding(texts: &[&str]) -> Held {
        Held { requirements: strings(texts), ..Held::default() }
    }

    #[test]
    fn a_new_requirement_replaces_an_installed_one_but_not_a_standing_one() {
        let request = Request { requirements: strings(&["a==2", "b==2", " c", "b==2"]), ..Request::default() };
        let (all, added) = request.merge(&strings(&["a==1"]), &holding(&["a==1", "B==1", "c"])).unwrap();
        assert_eq!((all, added), (strings(&["a==1", "a==2", "b==2", "c"]), strings(&["a==2", "b==2"])));
    }

    #[test]
    fn a_snapshot_gives_way_to_the_options() {
        let request = Request { resume: holding(&["a==1", "b"]), ..Request::default() };
        assert_eq!(request.merge(&strings(&["a==2"]), &holding(&[])).unwrap().0, strings(&["a==2", "b"]));
    }
}
