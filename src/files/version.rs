//! What is at a path, by its content. This is part of a stored format: see `docs/snapshot-format.md`.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::folder::Root;
use super::tree::{Kind, Stat, split};
use crate::store::{Blob, Chunks, name_of};

pub const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    #[default]
    Absent,
    File {
        mode: u32,
        content: Blob,
    },
    Folder {
        mode: u32,
    },
    Link {
        target: String,
    },
    /// It can be neither put back nor replaced.
    Unkept(Why),
}

/// Why a path is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    #[error("it is too large to keep, or was")]
    TooLarge,
    #[error("environments, caches, `.git` and special files are not kept")]
    Skipped,
    #[error("it could not be read, or its copy could not be stored")]
    Failed,
    #[error("it was changed outside a cell")]
    ChangedOutside,
    #[error("the folder could not be listed, so what cells did to it is not known")]
    Unwatched,
}

impl Version {
    /// Reads what is at `path`, and adds a file's content to `store` if that is given.
    pub fn read(root: &Root, path: &str, stat: Option<Stat>, store: Option<&Chunks>) -> Self {
        let Some(Stat { kind, mode, size, .. }) = stat else { return Self::Absent };
        let read = || match kind {
            Kind::File => Ok(Self::File { mode, content: read_content(root.read(path)?.take(size), store)? }),
            Kind::Folder => Ok(Self::Folder { mode }),
            Kind::Link => {
                let (above, name) = split(path);
                let target = root.folder(above, false)?.read_link_contents(name)?.into_os_string();
                Ok(Self::Link { target: target.into_string().or(Err(io::ErrorKind::InvalidFilename))? })
            }
            Kind::Skipped | Kind::Other => Ok::<_, io::Error>(Self::Unkept(Why::Skipped)),
        };
        read().unwrap_or(Self::Unkept(Why::Failed))
    }

    pub fn why_unkept(&self) -> Option<Why> {
        if let Self::Unkept(why) = self { Some(*why) } else { None }
    }

    /// Whether both are known to be the same.
    pub fn matches(&self, other: &Self) -> bool {
        self == other && self.why_unkept().is_none()
    }

    pub fn content(&self) -> Option<&Blob> {
        if let Self::File { content, .. } = self { Some(content) } else { None }
    }
}

fn read_content(mut file: impl Read, store: Option<&Chunks>) -> io::Result<Blob> {
    let (mut content, mut chunk) = (Blob::default(), Vec::new());
    while file.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        let name = name_of(&chunk);
        store.map(|store| store.put(&name, &chunk)).transpose()?;
        content.bytes += chunk.len() as u64;
        content.chunks.push(name);
        chunk.clear();
    }
    Ok(content)
}
