//! The copy of a workspace that a command runs in.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use oncue_engine::workspace::{Changes, Content, Kind};
use oncue_model::limits;
use oncue_model::values::name::InnerPath;
use tempfile::TempDir;
use walkdir::WalkDir;

/// How a command has changed its copy of the workspace.
#[derive(Default)]
pub struct Diff {
    pub changes: Changes,
    /// The first few of the paths that a workspace cannot hold.
    pub dropped: Vec<String>,
}

/// Deleted when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let parent = std::env::temp_dir().canonicalize()?;
        let scratch = Self(tempfile::Builder::new().prefix("oncue-shell").tempdir_in(parent)?);
        fs::create_dir(scratch.work())?;
        fs::create_dir(scratch.home())?;
        Ok(scratch)
    }

    pub fn work(&self) -> PathBuf {
        self.0.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    /// Links come last, so that nothing is written through one.
    pub fn fill(&self, files: &Changes) -> io::Result<()> {
        let files =
            files.iter().filter_map(|(path, content)| Some((self.work().join(&**path), content.as_ref()?)));
        let (links, others): (Vec<_>, Vec<_>) = files.partition(|(_, content)| content.kind == Kind::Link);
        for (path, Content { kind, modified, bytes }) in others.into_iter().chain(links) {
            fs::create_dir_all(if *kind == Kind::Folder { &path } else { path.parent().unwrap_or(&path) })?;
            match kind {
                Kind::Folder => {}
                Kind::Link => symlink(OsStr::from_bytes(bytes), &path)?,
                Kind::File | Kind::Executable => {
                    let mut file = File::create_new(&path)?;
                    file.write_all(bytes)?;
                    let mode = if *kind == Kind::Executable { 0o755 } else { 0o644 };
                    file.set_permissions(Permissions::from_mode(mode))?;
                    let seconds = (*modified).min(u64::from(u32::MAX));
                    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))?;
                }
            }
        }
        Ok(())
    }

    /// How the folder differs from `before`. Fails if it is over a workspace's limits.
    pub fn diff(&self, before: &Changes) -> io::Result<Diff> {
        let over = |limit: String| io::Error::other(format!("the workspace is over its limit of {limit}"));
        let root = self.work();
        let mut dropped = Vec::new();
        let mut size = 0;
        // A file counts as deleted until the walk finds it.
        let mut changes: Changes = before.keys().map(|path| (path.clone(), None)).collect();
        let entries = WalkDir::new(&root).follow_root_links(false).min_depth(1);
        for (count, entry) in entries.into_iter().enumerate() {
            let entry = entry?;
            let metadata = entry.metadata()?;
            let name = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            if metadata.is_file() {
                size += metadata.len();
            }
            if size > limits::WORKSPACE_BYTES as u64 {
                return Err(over("256 MiB".into()));
            } else if count >= limits::WORKSPACE_FILES {
                return Err(over(format!("{} files", limits::WORKSPACE_FILES)));
            }
            let path =
                name.to_str().and_then(|text| text.parse::<InnerPath>().ok().filter(|path| **path == *text));
            let Some((path, content)) = path.zip(read(&root, entry.path(), &metadata)?) else {
                dropped.push(name.display().to_string());
                continue;
            };
            if before.get(&path).is_some_and(|before| before.as_ref() == Some(&content)) {
                changes.remove(&path);
            } else {
                changes.insert(path, Some(content));
            }
        }
        dropped.truncate(20);
        Ok(Diff { changes, dropped })
    }
}

/// `None` for what a workspace cannot hold.
fn read(root: &Path, path: &Path, metadata: &fs::Metadata) -> io::Result<Option<Content>> {
    let content = |kind, modified, bytes: Vec<u8>| Some(Content { kind, modified, bytes: bytes.into() });
    Ok(if metadata.is_dir() {
        content(Kind::Folder, 0, Vec::new())
    } else if metadata.is_file() {
        let kind = if metadata.mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
        content(kind, u64::try_from(metadata.mtime()).unwrap_or(0), fs::read(path)?)
    } else if metadata.is_symlink() {
        let target = fs::read_link(path)?;
        let depth = path.strip_prefix(root).map_or(0, |inside| inside.components().count() - 1);
        content(Kind::Link, 0, target.as_os_str().as_bytes().to_vec())
            .filter(|_| stays_inside(&target, depth))
    } else {
        None
    })
}

/// A link that is `depth` folders deep may start with at most that many `..`, and have none after them.
/// If every link keeps to this, no chain of links leads out of the workspace, whatever is added later.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let climb = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    climb <= depth && parts[climb..].iter().all(|part| matches!(part, Component::Normal(_)))
}

impl Drop for Scratch {
    /// Makes every folder writable first. Some tools leave read-only folders, which could not be emptied.
    fn drop(&mut self) {
        let entries = WalkDir::new(self.0.path()).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_dir()) {
            fs::set_permissions(entry.path(), Permissions::from_mode(0o700)).ok();
        }
    }
}
