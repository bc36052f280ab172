//! The diagnostic log, which `IPYTHON_PROVISIONER_LOG` switches on.
//!
//! It goes to stderr, since stdout may carry a protocol such as MCP. Users paste it into bug reports, so no event may
//! hold a cell's code, its output, a value, or the text of a Python exception.

use napi_derive::napi;
use tracing::Level;

const LEVELS: [Level; 5] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE];

/// Starts the log for the whole process. Until then, an event costs one comparison.
///
/// JavaScript passes the variable's value: Rust does not see what Bun or a worker thread has put in `process.env`.
#[napi(catch_unwind)]
pub fn start_log(setting: String) {
    if setting.eq_ignore_ascii_case("off") {
        return;
    }
    let level = LEVELS.into_iter().find(|level| level.as_str().eq_ignore_ascii_case(&setting));
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(Level::WARN))
        .with_writer(std::io::stderr)
        // A failed write would be reported with `eprintln!`, which panics if stderr is closed.
        .log_internal_errors(false);
    // This fails only if another thread has started the log, whose level then stands.
    if subscriber.try_init().is_ok() && level.is_none() {
        tracing::warn!(
            "IPYTHON_PROVISIONER_LOG is {setting:?}, not off, error, warn, info, debug or trace: using warn"
        );
    }
}

/// Records a failure in TypeScript that no caller will be told of.
#[napi(catch_unwind)]
pub fn log_failure(action: String, cause: String) {
    tracing::warn!(cause, "could not {action}");
}
