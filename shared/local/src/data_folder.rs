//! A data folder: its lock, its format, and who may read it.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use oncue_engine::{Error, FORMAT, Result, require_format};

use crate::blobs::write_file;

/// The lock file, which also tells a data folder from the rest of a project.
pub const DATA_MARKER: &str = ".oncue-data";
const STORE: &str = "store";
const BLOBS: &str = "blobs";
const FORMAT_FILE: &str = "format";
const OWN_ENTRIES: [&str; 7] = [DATA_MARKER, STORE, BLOBS, FORMAT_FILE, "admin-token", "url", "lost+found"];
const OWNER_ONLY: u32 = 0o700;

pub struct DataFolder {
    path: PathBuf,
    /// The system lets go of it when the process dies.
    _lock: File,
}

impl DataFolder {
    /// Refuses a folder that is in use or that a later version has written, before anything in it is touched.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| failed(path, error);
        DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(path).map_err(failed)?;
        let lock = File::create(path.join(DATA_MARKER)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Conflict(format!(
                "another `oncue serve` is using the data folder {}; stop it, or choose another with --data",
                path.display()
            )),
            TryLockError::Error(error) => failed(error),
        })?;
        let folder = Self { path: path.to_owned(), _lock: lock };
        if let Some(format) = folder.format()? {
            require_format(format)?;
        }
        folder.restrict_to_owner().map_err(failed)?;
        Ok(folder)
    }

    pub fn store(&self) -> PathBuf {
        self.path.join(STORE)
    }

    pub fn blobs(&self) -> PathBuf {
        self.path.join(BLOBS)
    }

    fn format(&self) -> Result<Option<u8>> {
        match fs::read_to_string(self.path.join(FORMAT_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed(&self.path, error)),
            Ok(text) => Ok(Some(text.trim().parse().unwrap_or(0))),
        }
    }

    /// Records this version's format. Call it before the first write, so that an earlier version refuses the
    /// folder and does not misread it.
    pub fn upgrade_format(&self) -> Result<()> {
        if self.format()? == Some(FORMAT) {
            return Ok(());
        }
        write_file(&self.path.join(FORMAT_FILE), format!("{FORMAT}\n").as_bytes())
            .map_err(|error| failed(&self.path, error))
    }

    /// The store and the blobs are always restricted. The folder itself keeps its mode if it also holds other
    /// things, or is somebody else's.
    fn restrict_to_owner(&self) -> io::Result<()> {
        let names =
            fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        if names.iter().all(|name| OWN_ENTRIES.iter().any(|own| name == own)) {
            fs::set_permissions(&self.path, Permissions::from_mode(OWNER_ONLY)).ok();
        }
        for folder in [self.store(), self.blobs()] {
            DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(OWNER_ONLY))?;
        }
        Ok(())
    }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::unavailable(&format!("use the data folder {}", path.display()), error)
}
