//! What Windows lacks: namespaces, launchers and processes that are copied from a running one.

use std::io;
use std::path::{Path, PathBuf};

use super::{Child, Handle, Socket};
use crate::sys::Command;

pub const HAS_NAMESPACES: bool = false;
/// A launcher needs one stream as both stdin and stdout, which can be closed in one direction.
pub const HAS_LAUNCHERS: bool = false;

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn bound_sockets() -> Vec<PathBuf> {
    Vec::new()
}

pub fn restricted_files(_: &Path) -> Vec<PathBuf> {
    Vec::new()
}

/// Here a lock belongs to its open file already.
pub fn isolate_sqlite_locks() {}

pub enum Rendezvous {}

pub struct Waiting {
    pub child: Child,
}

impl Rendezvous {
    pub fn new() -> io::Result<Self> {
        unsupported()
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn accept(self, _: u32) -> io::Result<Waiting> {
        match self {}
    }
}

impl Waiting {
    pub fn give(self, _: &[Handle]) -> io::Result<Child> {
        unsupported()
    }
}

impl Child {
    pub fn spawn(_: &Command, _: Vec<Handle>) -> io::Result<Self> {
        unsupported()
    }

    pub fn family(&self) -> Option<(String, String)> {
        None
    }

    pub fn resume(&self) {}

    pub fn find_descendant(&self, _: u32) -> Option<u32> {
        None
    }

    pub fn terminate_after(&self, _: std::time::Duration) {}

    pub fn kill_session(&self) {}
}

impl Socket {
    pub fn adopt(_: Handle) -> io::Result<Self> {
        unsupported()
    }

    pub fn duplicate(&self) -> io::Result<Handle> {
        unsupported()
    }

    pub fn end_writing(&self) {}
}
