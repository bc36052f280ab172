//! For steps whose failure must not stop the work around them, such as cleaning up or filling a cache.

use std::fmt::Display;

pub trait OrWarn<T> {
    /// Like `ok`, but logs a failure as "could not `action`". The error's text must hold no code or value of a cell.
    fn or_warn(self, action: &str) -> Option<T>;
}

impl<T, E: Display> OrWarn<T> for Result<T, E> {
    fn or_warn(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!(%error, "could not {action}")).ok()
    }
}
