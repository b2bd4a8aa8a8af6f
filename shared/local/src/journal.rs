//! Checking fjall's journals before it opens them.
//!
//! fjall cuts a journal off at the first entry that it cannot read, however much follows, and will not start
//! if a commit's checksum is wrong, even the last one's. Each commit is synced before the next is written, so
//! a power cut can tear only the last, which was never acknowledged. Damage anywhere else loses data.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Buf;
use memchr::memmem;
use oncue_engine::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

// A commit is a start with its number of items, the items, and an end with their checksum and the trailer.
const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const CLEAR: u8 = 4;
const TRAILER: &[u8] = b"FJL\x03";
const END_BYTES: usize = 1 + 8 + TRAILER.len();

fn skip(bytes: &mut &[u8], count: usize) -> Option<()> {
    bytes.split_off(..count).map(drop)
}

/// What follows the commit at the start of `bytes`, if that is whole.
fn after_commit(mut bytes: &[u8]) -> Option<&[u8]> {
    bytes.try_get_u8().ok().filter(|tag| *tag == START)?;
    let count = bytes.try_get_u32_le().ok()?;
    // The sequence number.
    skip(&mut bytes, 8)?;
    let items = bytes;
    for _ in 0..count {
        match bytes.try_get_u8().ok()? {
            ITEM => {
                // The kind of value, the compression and the keyspace.
                skip(&mut bytes, 1 + 1 + 8)?;
                let key = bytes.try_get_u16_le().ok()?;
                // The value's length before compression.
                skip(&mut bytes, 4)?;
                let value = bytes.try_get_u32_le().ok()?;
                skip(&mut bytes, usize::from(key) + value as usize)?;
            }
            CLEAR => skip(&mut bytes, 8)?,
            _ => return None,
        }
    }
    let checksum = xxh3_64(&items[..items.len() - bytes.len()]);
    bytes.try_get_u8().ok().filter(|tag| *tag == END)?;
    bytes.try_get_u64_le().ok().filter(|stored| *stored == checksum)?;
    bytes.strip_prefix(TRAILER)
}

#[derive(Debug, PartialEq)]
enum State {
    Whole,
    /// The commits up to this offset are whole, and one after it is not.
    TornAt(usize),
    /// More commits follow the one at this offset, which is not whole.
    DamagedAt(usize),
}

/// A journal is made with room to spare, which is all zeros.
fn is_blank(bytes: &[u8]) -> bool {
    const ZEROS: [u8; 4096] = [0; 4096];
    bytes.chunks(ZEROS.len()).all(|chunk| chunk == &ZEROS[..chunk.len()])
}

fn state(journal: &[u8]) -> State {
    let mut rest = journal;
    while let Some(after) = after_commit(rest) {
        rest = after;
    }
    let offset = journal.len() - rest.len();
    if is_blank(rest) {
        return State::Whole;
    }
    let mut trailer_ends = memmem::find_iter(rest, TRAILER).map(|at| at + TRAILER.len());
    let first_end = trailer_ends.find(|end| end.checked_sub(END_BYTES).is_some_and(|tag| rest[tag] == END));
    let Some(end) = first_end else { return State::TornAt(offset) };
    if !is_blank(&rest[end..]) {
        return State::DamagedAt(offset);
    }
    // The damage may have taken the end of one commit, and left the next whole.
    let mut starts = memchr::memchr_iter(START, &rest[..end]);
    if starts.any(|start| after_commit(&rest[start..]).is_some()) {
        State::DamagedAt(offset)
    } else {
        State::TornAt(offset)
    }
}

/// Oldest first.
fn journals(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut numbered = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let number =
            path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jnl")?.parse::<u64>().ok());
        if let Some(number) = number {
            numbered.push((number, path));
        }
    }
    numbered.sort();
    Ok(numbered.into_iter().map(|(_, path)| path).collect())
}

/// Drops a torn last commit, and refuses any other damage without changing anything.
pub fn check(folder: &Path) -> Result<()> {
    let failed = |error| Error::unavailable(&format!("check the journals in {}", folder.display()), error);
    let journals = if folder.exists() { journals(folder).map_err(failed)? } else { Vec::new() };
    for path in &journals {
        match state(&fs::read(path).map_err(failed)?) {
            State::Whole => {}
            State::TornAt(offset) if Some(path) == journals.last() => {
                tracing::warn!(
                    file = %path.display(),
                    "the last commit was cut short, as by a power cut, and is dropped"
                );
                let file = OpenOptions::new().write(true).open(path).map_err(failed)?;
                file.set_len(offset as u64).and_then(|()| file.sync_all()).map_err(failed)?;
            }
            State::TornAt(offset) | State::DamagedAt(offset) => {
                return Err(Error::unreadable(format!(
                    "{file} is damaged at byte {offset}, and holds later writes. Nothing has been changed. \
                     Restore the data folder from a backup. Without one, copy the folder, and then give up \
                     the writes from there on with `truncate -s {offset}` on that file",
                    file = path.display()
                )));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use oncue_engine::ports::{Index, Item, Key};

    use super::*;
    use crate::disk::{Change, Disk};

    /// A journal that fjall has written, and the offset of its last commit.
    fn journal(rng: &mut fastrand::Rng) -> (Vec<u8>, usize) {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path()).unwrap();
        for number in 0..20 {
            let key = Key::new("p", number.to_string());
            let data = (0..rng.usize(5000..9000)).map(|_| rng.u8(1..)).collect();
            let after = Some(Item { key: key.clone(), version: 1, data, index: Index::default() });
            disk.commit([(&key, &Change { before: Index::default(), after })].into_iter()).unwrap();
        }
        let mut bytes = fs::read(&journals(folder.path()).unwrap()[0]).unwrap();
        let rests: Vec<_> =
            std::iter::successors(Some(&bytes[..]), |rest| after_commit(rest)).map(<[u8]>::len).collect();
        assert!(rests.len() > 20);
        let last = bytes.len() - rests[rests.len() - 2];
        bytes.truncate(bytes.len() - rests[rests.len() - 1]);
        (bytes, last)
    }

    #[test]
    fn a_hole_is_taken_for_a_torn_commit_only_within_the_last() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (whole, last) = journal(&mut rng);
        assert_eq!(state(&[&whole[..], &[0; 10_000]].concat()), State::Whole);
        for _ in 0..300 {
            let mut holed = whole.clone();
            let start = rng.usize(..last - 4096);
            holed[start..start + 4096].fill(0);
            assert!(matches!(state(&holed), State::DamagedAt(offset) if offset <= start));

            let mut torn = whole.clone();
            let start = rng.usize(last..whole.len() - 100);
            torn[start..whole.len().min(start + 4096)].fill(0);
            assert_eq!(state(&torn), State::TornAt(last));
        }
    }
}
