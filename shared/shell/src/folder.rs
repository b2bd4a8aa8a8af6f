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

/// Deleted when dropped.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let scratch = Self(
            tempfile::Builder::new()
                .prefix("oncue-shell")
                .tempdir_in(std::env::temp_dir().canonicalize()?)?,
        );
        [scratch.work(), scratch.home()].iter().try_for_each(fs::create_dir)?;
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
                    file.set_permissions(Permissions::from_mode(if *kind == Kind::Executable {
                        0o755
                    } else {
                        0o644
                    }))?;
                    file.set_modified(
                        SystemTime::UNIX_EPOCH + Duration::from_secs(*modified.min(&u32::MAX.into())),
                    )?;
                }
            }
        }
        Ok(())
    }

    /// How the folder differs from `before`, and the paths that cannot be kept.
    pub fn changes(&self, before: &Changes) -> io::Result<(Changes, Vec<String>)> {
        let (root, mut dropped, mut size) = (self.work(), Vec::new(), 0);
        let mut changes: Changes = before.keys().map(|path| (path.clone(), None)).collect();
        for (count, entry) in
            WalkDir::new(&root).follow_root_links(false).min_depth(1).into_iter().enumerate()
        {
            let (entry, over) =
                (entry?, |limit| io::Error::other(format!("the workspace is over its limit of {limit}")));
            let (metadata, name) =
                (entry.metadata()?, entry.path().strip_prefix(&root).unwrap_or(entry.path()));
            size += if metadata.is_file() { metadata.len() } else { 0 };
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
        Ok((changes, dropped))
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

/// A link may climb at most as high as it stands, and then only descend. If every link does, no
/// chain of them leads out, whatever is added later.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let climb = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    climb <= depth && parts[climb..].iter().all(|part| matches!(part, Component::Normal(_)))
}

impl Drop for Scratch {
    /// Tools leave folders behind that cannot be written, and so not emptied.
    fn drop(&mut self) {
        for entry in
            WalkDir::new(self.0.path()).into_iter().flatten().filter(|entry| entry.file_type().is_dir())
        {
            fs::set_permissions(entry.path(), Permissions::from_mode(0o700)).ok();
        }
    }
}
