//! Walks a folder for the files that belong in a revision.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use oncue_local::DATA_MARKER;
use oncue_model::limits;
use oncue_model::parse::problem::{Code, Problem};
use oncue_model::project::bundle::Bundle;
use oncue_model::values::name::InnerPath;
use walkdir::{DirEntry, WalkDir};

/// Enough about a file to tell that it has changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub path: PathBuf,
    size: u64,
    modified: Option<SystemTime>,
}

pub type Stamps = BTreeSet<Stamp>;

pub fn stamps(root: &Path) -> Stamps {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut stamps = Stamps::new();
    for entry in walk.filter_entry(|entry| !is_private(root, entry.path())).flatten() {
        if let Ok(file) = entry.metadata()
            && file.is_file()
        {
            stamps.insert(Stamp {
                path: entry.into_path(),
                size: file.len(),
                modified: file.modified().ok(),
            });
        }
    }
    stamps
}

/// Reads the layers of one project: its own folder, its kits and its tenant.
#[derive(Default)]
pub struct Loader {
    pub problems: Vec<Problem>,
    /// Of all layers so far.
    size: u64,
}

/// Why a file cannot be part of a revision.
struct FileError {
    code: Code,
    message: String,
    remedy: &'static str,
}

fn unreadable(error: &dyn std::error::Error) -> FileError {
    FileError {
        code: Code::Unreadable,
        message: format!("this cannot be read: {error}"),
        remedy: "Make it readable, or remove it",
    }
}

impl Loader {
    /// Reads the folder `root`. `layer` is its path as oncue.yaml has it, and empty for the project's own.
    pub fn layer(&mut self, root: &Path, layer: &str) -> Bundle {
        let mut bundle = Bundle::default();
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let mut entries = walk.filter_entry(|entry| !is_private(root, entry.path()));
        while let Some(entry) = entries.next() {
            let path = match &entry {
                Ok(entry) => entry.path().to_owned(),
                Err(error) => error.path().unwrap_or(root).to_owned(),
            };
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let read =
                entry.map_err(|error| unreadable(&error)).and_then(|entry| self.document(root, &entry));
            match read {
                Ok(Some((path, bytes))) => bundle.add(layer, path, bytes.into()),
                Ok(None) => {}
                // Errors skip the walk's filter, and an editor's hidden lock file is a link to nowhere.
                Err(_) if is_private(root, &path) => {}
                Err(FileError { code, message, remedy }) => {
                    let file = Path::new(layer).join(path.strip_prefix(root).unwrap_or(&path));
                    self.problems.push(Problem::new(&file.display().to_string(), 1, code, message, remedy));
                    if code == Code::TooLarge {
                        break;
                    } else if is_folder {
                        entries.skip_current_dir();
                    }
                }
            }
        }
        bundle
    }

    /// A file's path in the project, and its bytes. `None` for anything but a file.
    fn document(&mut self, root: &Path, entry: &DirEntry) -> Result<Option<(InnerPath, Vec<u8>)>, FileError> {
        if entry.path_is_symlink() {
            let target = entry.path().canonicalize().map_err(|error| unreadable(&error))?;
            if !target.starts_with(root) || is_private(root, &target) {
                return Err(FileError {
                    code: Code::Unreadable,
                    message: "this link leads out of the project's documents".into(),
                    remedy: "Copy what it leads to, or list that folder under `kits`",
                });
            }
        }
        if !entry.file_type().is_file() {
            return Ok(None);
        }
        self.size += entry.metadata().map_err(|error| unreadable(&error))?.len();
        if self.size > limits::REVISION_BYTES as u64 {
            return Err(FileError {
                code: Code::TooLarge,
                message: "with this file, the project is over the limit of 50 MiB".into(),
                remedy: "Move large files out, or into a folder whose name starts with a dot",
            });
        }
        let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
        let Some(path) = name.and_then(|name| name.parse::<InnerPath>().ok()) else {
            return Err(FileError {
                code: Code::Unreadable,
                message: "the file's name is not plain UTF-8 text".into(),
                remedy: "Rename the file",
            });
        };
        let bytes = std::fs::read(entry.path()).map_err(|error| unreadable(&error))?;
        Ok(Some((path, bytes)))
    }
}

/// Dotfiles, data folders and oncue's own output are never part of a revision.
fn is_private(root: &Path, path: &Path) -> bool {
    if is_own_output(path) {
        return true;
    }
    let mut inside = path.ancestors().take_while(|folder| *folder != root);
    inside.any(|part| {
        part.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            || part.join(DATA_MARKER).exists()
    })
}

/// Whether this process's output goes to the file, or that of one under `nohup` did.
fn is_own_output(path: &Path) -> bool {
    /// The device and inode of standard output and error, where they are files.
    static OUTPUTS: LazyLock<Vec<(u64, u64)>> = LazyLock::new(|| {
        let streams =
            [std::io::stdout().as_fd().try_clone_to_owned(), std::io::stderr().as_fd().try_clone_to_owned()];
        let files = streams.into_iter().filter_map(|stream| File::from(stream.ok()?).metadata().ok());
        files.filter(Metadata::is_file).map(|file| (file.dev(), file.ino())).collect()
    });
    let is_open_here = || path.metadata().is_ok_and(|file| OUTPUTS.contains(&(file.dev(), file.ino())));
    path.ends_with("nohup.out") || (!OUTPUTS.is_empty() && is_open_here())
}
