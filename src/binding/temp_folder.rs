//! The temporary folders that TypeScript makes.

use napi_derive::napi;

use crate::log::OrWarn;
use crate::sys::TempFolder;

#[napi]
pub struct NativeTempFolder {
    path: String,
    folder: Option<TempFolder>,
}

#[napi]
impl NativeTempFolder {
    /// If the folder cannot be made, the first write to it fails, and says why.
    #[napi(constructor, catch_unwind)]
    pub fn new(parent: String) -> Self {
        let mut folder = TempFolder::new(parent.as_ref());
        folder.create().or_warn("create a temporary folder");
        Self { path: folder.path().to_string_lossy().into(), folder: Some(folder) }
    }

    #[napi(catch_unwind)]
    pub fn path(&self) -> String {
        self.path.clone()
    }

    /// Removes the folder and its contents. Blocks.
    #[napi(catch_unwind)]
    pub fn remove(&mut self) {
        self.folder = None;
    }
}
