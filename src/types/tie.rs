//! Why a state cannot be brought back exactly.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 200;

/// The first few are what a kernel finds in itself: something that would not go back in time with its memory. The rest
/// are the host's own reasons. It displays as a phrase that can follow "because".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "camelCase")]
pub enum Tie {
    File(String),
    ChangedFile(String),
    SharedMemory(String),
    Socket,
    Pipe,
    Child,
    Thread(String),
    Task,
    HostCall,
    Timer,
    Platform,
    Failure(String),
    /// Only its snapshot is left.
    NoCopy,
    /// Its frozen copy was ended for memory, or after a time of idleness.
    Evicted,
    /// Kernels that were revived from it keep crashing.
    Crashes,
    /// A process cannot leave its sandbox or its machine.
    Confined,
    OtherOptions,
    OwnEnvironment,
    NotKept,
}

impl fmt::Display for Tie {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = MAX_NAME_CHARS;
        match self {
            Self::File(path) => write!(out, "`{path:.limit$}` was open for writing, locked, or a device"),
            Self::ChangedFile(path) => write!(out, "`{path:.limit$}` was open, and has changed since"),
            Self::SharedMemory(path) => write!(out, "`{path:.limit$}` was mapped for writing"),
            Self::Socket => out.write_str("a socket was open"),
            Self::Pipe => out.write_str("a pipe to another process was open"),
            Self::Child => out.write_str("a child process was running"),
            Self::Thread(name) => write!(out, "a thread was at work ({name:.limit$})"),
            Self::Task => out.write_str("an asyncio task or callback was pending"),
            Self::HostCall => out.write_str("a host call was open"),
            Self::Timer => out.write_str("an alarm was set"),
            Self::Platform => out.write_str("this system cannot copy a running process"),
            Self::Failure(cause) => write!(out, "the copy of the process failed: {cause:.limit$}"),
            Self::NoCopy => out.write_str("the process that held that state has ended"),
            Self::Evicted => out.write_str("the copy of the process had been ended to save memory"),
            Self::Crashes => out.write_str("the copy of the process kept crashing"),
            Self::Confined => out.write_str("a process cannot be forked into or out of a sandbox or a launcher"),
            Self::OtherOptions => out.write_str("the options call for another kind of process"),
            Self::OwnEnvironment => out.write_str("each provisioner has a virtual environment of its own"),
            Self::NotKept => out.write_str("that state was not kept"),
        }
    }
}
