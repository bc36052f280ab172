//! The checks of uv for the `doctor` command.

use std::path::Path;

use napi::Result;
use napi_derive::napi;

use crate::cache::user_cache;
use crate::packages;

/// Each uv that an install would try, in order, for a host with these variables (JSON).
#[napi(catch_unwind)]
pub fn find_uvs(variables: String, cwd: String) -> Result<Vec<String>> {
    let variables = super::parse_variables(&variables)?;
    let found = packages::find_uvs(&variables, Path::new(&cwd), user_cache(&variables).as_deref());
    Ok(found.iter().map(|path| path.to_string_lossy().into()).collect())
}

/// Why the uv whose `--version` printed this would be passed over, if so.
#[napi(catch_unwind)]
pub fn uv_problem(printed: String) -> Option<String> {
    packages::uv_problem(&printed)
}
