//! Works out what to resolve, from what is installed and what is asked for. It does no I/O.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::dependents::Base;
use super::requirement;
use crate::error::Problem;

/// What has been installed. A snapshot stores this.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Installed {
    pub requirements: Vec<String>,
    pins: Vec<String>,
    /// Whether the pins come from an explicit install or from a snapshot. If they come only from the `packages` option,
    /// a snapshot's pins take precedence.
    #[serde(skip)]
    is_explicit: bool,
    /// The layer that holds the pins. The kernel reported this path, so the host never opens it.
    #[serde(skip)]
    pub layer: Option<PathBuf>,
}

/// The state after an install. The kernel gets it with the new layer, and sends it back once it has switched. A cell
/// could alter it, so its requirements are checked again.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    installed: Installed,
    is_explicit: bool,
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
    /// What was installed when the snapshot that is being restored was saved.
    resume: Installed,
    pub base: Base,
    /// Such as `3.12.1`.
    pub python_version: String,
    /// Tells interpreters apart that cannot share packages.
    pub platform: String,
}

impl Request {
    /// Returns all requirements, and those among them that are new.
    ///
    /// Those of the `packages` option always stay. Otherwise, as with pip, the latest requirement for a distribution
    /// replaces earlier ones.
    pub fn merge(&self, from_options: &[String], installed: &Installed) -> Result<(Vec<String>, Vec<String>), Problem> {
        let check =
            |texts: &[String]| texts.iter().map(|text| requirement::checked(text)).collect::<Result<Vec<_>, _>>();
        let (from_options, new, resumed) =
            (check(from_options)?, check(&self.requirements)?, check(&self.resume.requirements)?);
        let installed = &installed.requirements;
        let mut all = from_options.clone();
        all.extend(installed.iter().filter(|text| self.strict || !names_any(&new, text)).cloned());
        all.extend(resumed.into_iter().filter(|text| !names_any(&from_options, text) && !names_any(installed, text)));
        all.extend(new.iter().cloned());
        let mut added = new;
        added.retain(|text| !installed.contains(text) && !from_options.contains(text));
        for list in [&mut all, &mut added] {
            let mut seen = HashSet::new();
            list.retain(|text| seen.insert(text.clone()));
        }
        Ok((all, added))
    }

    /// Whether it asks for nothing new, as when a kernel restarts.
    pub fn is_bare(&self) -> bool {
        self.requirements.is_empty() && self.resume.requirements.is_empty()
    }

    /// The pins of this kernel's earlier installs, and of the snapshot that it resumes.
    pub fn earlier_pins(&self, installed: &Installed) -> Vec<String> {
        [&installed.pins[..], &self.resume.pins].concat()
    }

    /// The versions to stay with, where the requirements allow.
    pub fn preferred_pins(&self, installed: &Installed) -> Vec<String> {
        let (explicit, base) = (installed.pins.iter().filter(|_| installed.is_explicit), self.base.pins());
        let mut preferred = first_of_each_name(explicit.chain(&self.resume.pins).chain(&installed.pins).chain(&base));
        preferred.retain(|pin| !self.upgrade || !names_any(&self.requirements, pin));
        preferred
    }

    /// The state that will hold if the kernel accepts this install.
    pub fn offer(
        &self,
        installed: &Installed,
        requirements: Vec<String>,
        pins: Vec<String>,
        layer: Option<PathBuf>,
    ) -> Offer {
        let is_explicit = installed.is_explicit || !self.requirements.is_empty() || !self.resume.pins.is_empty();
        Offer { installed: Installed { requirements, pins, ..Installed::default() }, is_explicit, layer }
    }
}

impl From<Offer> for Installed {
    fn from(Offer { mut installed, is_explicit, layer }: Offer) -> Self {
        installed.requirements.retain(|text| requirement::checked(text).is_ok());
        Self { is_explicit, layer, ..installed }
    }
}

/// Whether any of `texts` is about the same distribution or folder as `text`.
fn names_any(texts: &[String], text: &str) -> bool {
    let (name, path) = (requirement::name(text), requirement::path(text));
    texts.iter().map(|other| other.trim()).any(|other| {
        (name.is_some() && requirement::name(other) == name) || (path.is_some() && requirement::path(other) == path)
    })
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

    fn holding(texts: &[&str]) -> Installed {
        Installed { requirements: strings(texts), ..Installed::default() }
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
