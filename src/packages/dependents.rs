//! Keeps an install from breaking the interpreter's own packages.
//!
//! Invariant: if a layer replaces a package, every requirement on it that the interpreter's packages had met is still
//! met.
//!
//! uv cannot be given all of the interpreter's packages to resolve: some are on no index, and they often conflict
//! already. So only the *dependents* that a resolution would break are considered. Each is replaced by a version that
//! fits, or else its requirement is added to the install. A dependent with incomplete metadata can still break.

use std::collections::BTreeMap;

use pep440_rs::{Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};

use super::requirement;

/// What one of the interpreter's packages requires of another.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    dependent: String,
    specifier: String,
    /// The environment marker, which uv evaluates.
    marker: Option<String>,
    /// Whether the dependent came from a folder or a URL, so that what an index has by that name is something else.
    is_direct: bool,
}

/// The interpreter's own packages, as the kernel describes them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Base {
    /// The version of each package, by name.
    pub versions: BTreeMap<String, String>,
    /// The needs on each package. They are slow to find, so the kernel sends only those that we ask for.
    needs: BTreeMap<String, Vec<Need>>,
}

/// One pin for each distribution, and how the interpreter's packages affected the choice.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resolution {
    #[serde(skip)]
    pub pins: Vec<String>,
    /// The dependents that are replaced as well.
    pub replaced: Vec<String>,
    /// The needs that ruled out the first choice of a package, each with that package's name.
    pub held_back: Vec<(String, Need)>,
}

/// Why there is no resolution.
pub enum Failure {
    /// uv failed, with this message.
    Unresolved(String),
    /// The kernel must first send the needs on these packages.
    Unknown(Vec<String>),
    /// `dependent` (a name and a version) has a `requirement` that cannot be met. `cause` is uv's message.
    Breaks { dependent: String, requirement: String, cause: String },
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Unresolved(cause)
    }
}

/// The questions that this module asks of the package index.
pub trait Resolver {
    /// Resolves the install together with the requirements `more`.
    fn resolve(&self, more: &[String]) -> Result<Vec<String>, String>;
    /// Whether the index has exactly this release.
    fn offers(&self, pin: &str) -> bool;
}

/// A need that a resolution does not meet.
struct Broken<'a> {
    name: &'a str,
    need: &'a Need,
    is_upgrade: bool,
}

impl Base {
    /// The interpreter's packages as `name==version`. A layer leaves these out.
    pub fn pins(&self) -> Vec<String> {
        self.versions.iter().map(|(name, version)| format!("{name}=={version}")).collect()
    }

    /// Resolves an install so that it breaks none of the interpreter's packages. A conflict that the `installed` pins
    /// have already is tolerated, since this install did not cause it. `built` has the versions that paths and URLs
    /// turned out to have.
    pub fn resolve(
        &self,
        resolver: &impl Resolver,
        installed: &[String],
        built: &[String],
    ) -> Result<Resolution, Failure> {
        let mut done = Resolution { pins: resolver.resolve(&[])?, ..Resolution::default() };
        // What has been added to the install, to replace dependents and to hold packages back.
        let (mut replacing, mut holding) = (Vec::new(), Vec::new());
        let mut excused = Vec::new();
        loop {
            let changed = self.changed_by(&[&done.pins, built].concat());
            let unknown: Vec<_> = changed.keys().filter(|name| !self.needs.contains_key(*name)).cloned().collect();
            if !unknown.is_empty() {
                return Err(Failure::Unknown(unknown));
            }
            let is_new = |broken: &Broken| {
                let line = broken.requirement();
                !holding.contains(&line) && !excused.contains(&line) && !replacing.contains(&self.other_version(broken))
            };
            let Some(broken) = self.broken_by(&changed).into_iter().find(is_new) else {
                done.replaced.retain(|name| changed.contains_key(name));
                return Ok(done);
            };
            let (Need { dependent, is_direct, .. }, line) = (broken.need, broken.requirement());
            let version = &self.versions[dependent];

            replacing.push(self.other_version(&broken));
            if !is_direct
                && resolver.offers(&format!("{dependent}=={version}"))
                && let Ok(pins) = resolver.resolve(&[&holding[..], &replacing].concat())
            {
                done.pins = pins;
                done.replaced.push(dependent.clone());
                continue;
            }
            replacing.pop();

            match resolver.resolve(&[&holding[..], std::slice::from_ref(&line)].concat()) {
                // With this package held back, the dependents that were replaced because of it can keep their versions.
                Ok(pins) => {
                    let had_effect = pins != resolver.resolve(&holding)?;
                    done.held_back.extend(had_effect.then(|| (broken.name.into(), broken.need.clone())));
                    (done.pins, done.replaced, replacing) = (pins, Vec::new(), Vec::new());
                    holding.push(line);
                }
                Err(_) if self.changed_by(installed).get(broken.name) == changed.get(broken.name) => {
                    excused.push(line);
                }
                Err(cause) => {
                    let requirement = format!("{}{}", broken.name, broken.need.specifier);
                    return Err(Failure::Breaks { dependent: format!("{dependent} {version}"), requirement, cause });
                }
            }
        }
    }

    /// The interpreter's packages that `pins` replace, each with its new version.
    pub fn changed_by(&self, pins: &[String]) -> BTreeMap<String, Version> {
        let changed = |pin: &String| {
            let (name, new) = (requirement::name(pin)?, requirement::version(pin)?.parse::<Version>().ok()?);
            (self.versions.get(&name)?.parse::<Version>().ok().as_ref() != Some(&new)).then_some((name, new))
        };
        pins.iter().filter_map(changed).collect()
    }

    fn broken_by<'a>(&'a self, changed: &BTreeMap<String, Version>) -> Vec<Broken<'a>> {
        let broken = |name: &'a String, need: &'a Need| {
            let (old, new): (Version, _) = (self.versions.get(name)?.parse().ok()?, changed.get(name)?);
            let specifiers: VersionSpecifiers = need.specifier.parse().ok()?;
            let stays = self.versions.contains_key(&need.dependent) && !changed.contains_key(&need.dependent);
            (stays && specifiers.contains(&old) && !specifiers.contains(new)).then(|| Broken {
                name,
                need,
                is_upgrade: *new > old,
            })
        };
        // These come from the kernel, where a cell could forge them. Accept only names and versions, never a path or a
        // URL.
        let is_plain = |text: &str| requirement::checked(text).is_ok() && requirement::is_by_name(text);
        (self.needs.iter().flat_map(|(name, needs)| needs.iter().filter_map(move |need| broken(name, need))))
            .filter(|broken| is_plain(&broken.requirement()) && is_plain(&self.other_version(broken)))
            .collect()
    }

    /// A requirement for another version of the dependent, in the direction that the needed package moved. An old
    /// release often sets no upper bound, so uv would accept it although it does not work.
    fn other_version(&self, Broken { need, is_upgrade, .. }: &Broken) -> String {
        let (name, operator) = (&need.dependent, if *is_upgrade { '>' } else { '<' });
        need.marked(format!("{name}{operator}{}", self.versions[name]))
    }
}

impl Broken<'_> {
    fn requirement(&self) -> String {
        self.need.marked(format!("{}{}", self.name, self.need.specifier))
    }
}

impl Need {
    fn marked(&self, requirement: String) -> String {
        self.marker.iter().fold(requirement, |text, marker| format!("{text} ; {marker}"))
    }
}
