//! Blobs as files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use oncue_engine::ports::Blobs;
use oncue_engine::{Error, Result};

/// Holds the files that are being written. No blob's name begins with a dot.
const UNFINISHED: &str = ".unfinished";

pub struct FileBlobs {
    root: PathBuf,
}

impl FileBlobs {
    /// Deletes what a crash left half written. The caller must be the folder's only user.
    pub fn new(root: PathBuf) -> Self {
        fs::remove_dir_all(root.join(UNFINISHED)).ok();
        Self { root }
    }

    /// Runs `work` on the blob's path, on a blocking thread. If the file is not there, gives `T`'s default.
    async fn at<T>(&self, name: &str, work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static) -> Result<T>
    where
        T: Default + Send + 'static,
    {
        let path = self.root.join(name);
        let joined = tokio::task::spawn_blocking(move || work(&path)).await;
        match joined.unwrap_or_else(|error| Err(error.into())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
            result => result.map_err(|error| Error::unavailable("use the data folder", error)),
        }
    }
}

/// Replaces the file as a whole, readable by its owner alone, and durably.
pub(crate) fn write_file(path: &Path, data: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    write_file_via(path.parent().ok_or(io::ErrorKind::InvalidInput)?, &path, data)
}

/// Writes a temporary file in the folder `scratch`, and renames it to `path`.
fn write_file_via(scratch: &Path, path: &Path, data: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let new_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder)?;
    fs::create_dir_all(scratch)?;
    let mut file = tempfile::NamedTempFile::new_in(scratch)?;
    file.write_all(data)?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    // A file is durable only once each folder that leads to it is synced. At least three are, since another
    // writer may have just made them and not synced them yet.
    for folder in folder.ancestors().take(new_folders.max(2) + 1) {
        match File::open(folder) {
            // A folder above the data folder may be closed to this user.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            opened => opened?.sync_all()?,
        }
    }
    Ok(())
}

#[async_trait]
impl Blobs for FileBlobs {
    async fn put(&self, name: &str, data: Bytes) -> Result<()> {
        let scratch = self.root.join(UNFINISHED);
        self.at(name, move |path| {
            // The error's kind is dropped, or `at` would take a `NotFound` for success.
            write_file_via(&scratch, path, &data).map_err(|error| io::Error::other(error.to_string()))
        })
        .await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.at(name, |path| fs::read(path).map(|data| Some(data.into()))).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.at(name, |path| fs::remove_file(path)).await
    }

    async fn delete_folder(&self, folder: &str) -> Result<()> {
        self.at(folder, |path| fs::remove_dir_all(path)).await
    }
}
