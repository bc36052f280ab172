//! The state that a fork starts from, on its way from one provisioner to another.

use std::path::Path;
use std::sync::Arc;

use super::State;
use crate::error::{Code, Error};
use crate::runtime::blocking;
use crate::session::{Fault, Session};
use crate::store::{OpenError, Store};
use crate::sys::TempFolder;

/// A store of its own, since the parent may collect the snapshot or be disposed before the fork has started.
pub struct Seed(TempFolder);

impl State {
    /// A copy of the present state, in a new folder under `temp_dir`.
    pub async fn seed(&mut self, session: &mut Session, temp_dir: &Path) -> Result<Seed, Fault> {
        let (manifest, store) = (self.capture(session, None).await?.manifest, self.store().await?);
        let mut folder = TempFolder::new(temp_dir);
        let copy = move || {
            folder.create()?;
            Store::open(folder.path(), "")?.adopt(&store, &manifest)?;
            Ok::<_, OpenError>(Seed(folder))
        };
        Ok(blocking(copy)
            .await
            .map_err(|error| Error::failed(Code::StoreFailed, format!("Cannot copy the kernel's state: {error}")))?)
    }
}

impl Seed {
    pub(super) async fn copy_into(self, store: Arc<Store>) -> Result<(), Error> {
        let copy = move || {
            if store.latest().is_some() {
                let problem = format!("Cannot fork into `{}`: it holds a snapshot already", store.path.display());
                return Err(Error::start(Code::StoreInUse, problem, &["give the fork an empty {snapshotDir}"]));
            }
            let adopt = |seed: Store| Ok(seed.latest().iter().try_for_each(|latest| store.adopt(&seed, latest))?);
            Store::open(self.0.path(), "").and_then(adopt).map_err(|error| {
                Error::start(
                    Code::StoreFailed,
                    format!("Cannot take over the forked state: {error}"),
                    &["check the space on the disk"],
                )
            })
        };
        blocking(copy).await
    }
}
