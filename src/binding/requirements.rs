//! What the tools must know of a requirement that a model wrote.

use napi_derive::napi;

use crate::packages;

/// Whether it is only a name, with extras, versions and markers: all that a sandboxed cell may ask for.
#[napi(catch_unwind)]
pub fn is_requirement_by_name(requirement: String) -> bool {
    packages::is_by_name(requirement.trim())
}
