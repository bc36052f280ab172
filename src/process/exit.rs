//! How a process ended.

use serde::Serialize;

use crate::sys;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
}

impl Exit {
    /// A negative status is a signal.
    pub fn from_status(status: Option<i32>) -> Self {
        let signal = status.filter(|&status| status < 0).map(|status| sys::signal_name(status.saturating_neg()));
        Self { code: status.filter(|&status| status >= 0), signal }
    }

    /// Completes "it …".
    pub fn describe(&self) -> String {
        match (&self.signal, self.code) {
            (Some(signal), _) => format!("was ended by {signal}"),
            (None, Some(code)) => format!("ended with exit code {code}"),
            (None, None) => "ended".into(),
        }
    }
}
