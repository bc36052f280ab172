//! `formatForModel`. Its input comes as objects, since a result's text may hold what JSON for Rust cannot.

use napi::bindgen_prelude::{Either, Unknown};
use napi::{Env, Result};
use napi_derive::napi;

use super::NativeProvisioner;
use crate::output::OutputFolder;
use crate::report;

/// What is cut goes to the output folder of a provisioner, or else to the folder at a path.
#[napi(catch_unwind)]
pub fn format_cell<'env>(
    env: &'env Env,
    cell: Unknown<'_>,
    style: Unknown<'_>,
    destination: Either<&NativeProvisioner, String>,
) -> Result<Unknown<'env>> {
    let folder = match destination {
        Either::A(provisioner) => provisioner.0.output_folder.clone(),
        Either::B(path) => OutputFolder::new(path.into()),
    };
    env.to_js_value(&report::format(env.from_js_value(cell)?, &env.from_js_value(style)?, &folder))
}
