//! The host's access to a kernel's folder. All of it runs in the host's thread pool.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use napi::bindgen_prelude::{AsyncTask, Buffer, ToNapiValue, TypeName};
use napi::{Env, Result, Task};
use napi_derive::napi;
use parking_lot::Mutex;

use super::{NativeProvisioner, coded};
use crate::error::{Code, Error};
use crate::files::{self, Scope, Upload};

type Work<T> = Box<dyn FnOnce() -> io::Result<T> + Send>;

/// Its error has only the cause, and TypeScript says what was being done.
pub struct FileTask<T>(Option<Work<T>>);

fn in_pool<T>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> AsyncTask<FileTask<T>>
where
    FileTask<T>: for<'a> napi::ScopedTask<'a>,
{
    AsyncTask::new(FileTask(Some(Box::new(work))))
}

impl<T: ToNapiValue + TypeName + Send + 'static> Task for FileTask<T> {
    type Output = io::Result<T>;
    type JsValue = T;

    fn compute(&mut self) -> Result<Self::Output> {
        Ok(self.0.take().expect("a task is computed once")())
    }

    fn resolve(&mut self, env: Env, outcome: Self::Output) -> Result<T> {
        outcome.map_err(|error| {
            let failure = match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => {
                    Error::failed(Code::FileNotFound, "it does not exist")
                }
                ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
                    Error::failed(Code::FileRefused, error)
                }
                _ => Error::failed(Code::FileFailed, error),
            };
            coded(&env, failure)
        })
    }
}

pub fn scope_of(is_recursive: bool) -> Scope {
    if is_recursive { Scope::Everything } else { Scope::OneFolder }
}

/// Gives JSON.
#[napi(catch_unwind, ts_return_type = "Promise<string>")]
pub fn list_files(provisioner: &NativeProvisioner, path: String, is_recursive: bool) -> AsyncTask<FileTask<String>> {
    let folder = provisioner.0.files.folder.clone();
    in_pool(move || Ok(folder.list(path.as_ref(), scope_of(is_recursive))?.to_json()))
}

#[napi(catch_unwind, ts_return_type = "Promise<NativeReader>")]
pub fn open_file(provisioner: &NativeProvisioner, path: String) -> AsyncTask<FileTask<NativeReader>> {
    let folder = provisioner.0.files.folder.clone();
    in_pool(move || {
        let file = folder.read(path.as_ref())?;
        Ok(NativeReader { size: file.metadata()?.len() as f64, file: Some(Arc::new(file)) })
    })
}

#[napi(catch_unwind, ts_return_type = "Promise<NativeWriter>")]
pub fn create_file(provisioner: &NativeProvisioner, path: String) -> AsyncTask<FileTask<NativeWriter>> {
    let folder = provisioner.0.files.folder.clone();
    in_pool(move || Ok(NativeWriter(Arc::new(Mutex::new(Some(folder.write(path.as_ref())?))))))
}

/// The folder in which to make a temporary copy of the provisioner's.
#[napi(catch_unwind)]
pub fn folder_for_copies(provisioner: &NativeProvisioner, temp_dir: String) -> String {
    files::folder_for_copies(&provisioner.0.files.folder.path, temp_dir.as_ref()).to_string_lossy().into()
}

#[napi]
pub struct NativeReader {
    #[napi(readonly)]
    pub size: f64,
    file: Option<Arc<File>>,
}

#[napi]
impl NativeReader {
    /// Gives fewer bytes only at the end.
    #[napi(catch_unwind, ts_return_type = "Promise<Buffer>")]
    pub fn read(&self, bytes: u32) -> AsyncTask<FileTask<Buffer>> {
        let file = self.file.clone();
        in_pool(move || {
            let mut piece = Vec::with_capacity(bytes as usize);
            file.map(|file| file.take(bytes.into()).read_to_end(&mut piece)).transpose()?;
            Ok(piece.into())
        })
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.file = None;
    }
}

#[napi]
pub struct NativeWriter(Arc<Mutex<Option<Upload>>>);

#[napi]
impl NativeWriter {
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn write(&self, piece: &[u8]) -> AsyncTask<FileTask<()>> {
        let (upload, piece) = (self.0.clone(), piece.to_vec());
        in_pool(move || upload.lock().iter_mut().try_for_each(|upload| upload.write(&piece)))
    }

    /// Unless it `is_whole`, the file is given up.
    #[napi(catch_unwind, ts_return_type = "Promise<void>")]
    pub fn close(&self, is_whole: bool) -> AsyncTask<FileTask<()>> {
        let upload = self.0.clone();
        in_pool(move || upload.lock().take().filter(|_| is_whole).map_or(Ok(()), Upload::finish))
    }
}
