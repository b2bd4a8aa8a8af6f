//! Who can read the local server's data, and what the server does when its journal is damaged.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::crashes::large_payload;
use crate::site::{Host, Server, Site, each, folder_of, oncue};

const PROJECT: [(&str, &str); 2] = [("events/e.yaml", "auth: none\nscript: a.js"), ("a.js", "1")];
const PAGE: usize = 4096;

// The tags of the entries in fjall's journal. A commit is a start, its items and an end.
const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;

fn mode(path: &Path) -> String {
    format!("{:o}", std::fs::metadata(path).unwrap().permissions().mode() & 0o777)
}

fn open_to_all(path: &Path) {
    std::fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

async fn complete_runs(site: &Site, count: usize) {
    each(0..count, 4, async |_| site.output(&site.deliver("e", &json!({})).await.run()).await).await;
}

/// Makes the server write to both `store` and `blobs`.
async fn complete_a_large_run(site: &Site) {
    site.output(&site.deliver("e", &large_payload()).await.run()).await;
}

#[tokio::test]
async fn a_data_folder_that_was_made_by_hand_is_closed_to_others() {
    let mut site = Site::prepare(Host::Local, &PROJECT);
    let data = site.path().join(".oncue");
    std::fs::create_dir_all(&data).unwrap();
    open_to_all(&data);
    site.deploy();
    complete_a_large_run(&site).await;
    let folders = [data.clone(), data.join("store"), data.join("blobs")];
    assert_eq!(folders.each_ref().map(|folder| mode(folder)), ["700"; 3]);

    // A backup that is unpacked may come back like this.
    site.server = None;
    for folder in &folders {
        open_to_all(folder);
    }
    site.deploy();
    assert_eq!(folders.each_ref().map(|folder| mode(folder)), ["700"; 3]);
}

#[tokio::test]
async fn in_a_folder_that_holds_other_files_only_oncues_own_are_closed() {
    let data = folder_of(&[("notes.txt", "not oncue's")]);
    open_to_all(data.path());
    let mut site = Site::prepare(Host::Local, &PROJECT);
    site.server = Some(Server::start(&site.path(), &["--data", data.path().to_str().unwrap()]));
    complete_a_large_run(&site).await;
    assert_eq!(mode(&data.path().join("store")), "700");
    assert_eq!(mode(&data.path().join("blobs")), "700");
    assert_eq!(mode(data.path()), "755");
}

/// The journal of a server that has stopped.
struct Journal {
    path: PathBuf,
    /// Up to the end of the last whole commit.
    bytes: Vec<u8>,
    last_sequence_number: u64,
    keyspace: u64,
}

impl Journal {
    fn of(site: &Site) -> Self {
        let path = site.path().join(".oncue/store/0.jnl");
        let mut bytes = std::fs::read(&path).unwrap();
        let number = |at: usize, size: usize| {
            let mut digits = [0; 8];
            digits[..size].copy_from_slice(&bytes[at..at + size]);
            u64::from_le_bytes(digits)
        };
        let mut at: usize = 0;
        let mut committed = 0;
        let mut last_sequence_number = 0;
        let mut keyspace = 0;
        loop {
            match bytes.get(at).copied() {
                Some(START) => {
                    last_sequence_number = number(at + 5, 8);
                    at += 13;
                }
                Some(ITEM) => {
                    keyspace = number(at + 3, 8);
                    let key_and_value = number(at + 11, 2) + number(at + 17, 4);
                    at += 21 + key_and_value as usize;
                }
                Some(END) => {
                    at += 13;
                    committed = at;
                }
                _ => break,
            }
        }
        bytes.truncate(committed);
        assert!(bytes.ends_with(b"FJL\x03"), "the journal's format has changed");
        Self { path, bytes, last_sequence_number, keyspace }
    }

    fn write(&self, at: usize, bytes: &[u8]) {
        File::options().write(true).open(&self.path).unwrap().write_all_at(bytes, at as u64).unwrap();
    }

    /// A commit of four pages that could come next. Its checksum is made up: with a page missing, the
    /// true one would not match either.
    fn next_commit(&self) -> Vec<u8> {
        let key = b"never acknowledged";
        let value = vec![b'v'; 4 * PAGE];
        let mut commit = vec![START];
        commit.extend(1u32.to_le_bytes());
        commit.extend((self.last_sequence_number + 1).to_le_bytes());
        // A plain value, not compressed.
        commit.extend([ITEM, 0, 0]);
        commit.extend(self.keyspace.to_le_bytes());
        commit.extend((key.len() as u16).to_le_bytes());
        commit.extend((value.len() as u32).to_le_bytes().repeat(2));
        commit.extend(key);
        commit.extend(value);
        commit.push(END);
        commit.extend(b"checksumFJL\x03");
        commit
    }
}

/// Starts the site's server if it will start, and gives what it has printed by then.
fn try_to_serve(site: &mut Site) -> String {
    let errors = tempfile::NamedTempFile::new().unwrap();
    let mut command = oncue(&site.path(), &["serve", ".", "--port", "0", "--json"]);
    command.stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
    let mut server = Server { process: command.spawn().unwrap(), url: String::new() };
    let output = serde_json::Deserializer::from_reader(server.process.stdout.take().unwrap());
    let first = output.into_iter::<Value>().next().and_then(Result::ok).unwrap_or_default();
    match first["url"].as_str() {
        Some(url) => {
            server.url = url.to_owned();
            site.server = Some(server);
        }
        None => assert!(!server.process.wait().unwrap().success()),
    }
    format!("{first}\n{}", std::fs::read_to_string(errors.path()).unwrap())
}

fn stored_files(site: &Site) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = WalkDir::new(site.path().join(".oncue/store")).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().to_owned(), std::fs::read(file.path()).unwrap())).collect()
}

/// Damages a page in the middle of the journal, and later puts the page back.
async fn assert_refused_and_untouched(damage: fn(&mut [u8])) {
    const RUNS: usize = 40;
    let mut site = Site::start(Host::Local, &PROJECT);
    complete_runs(&site, RUNS).await;
    site.server = None;
    let journal = Journal::of(&site);
    assert!(journal.bytes.len() > 8 * PAGE);
    let middle = journal.bytes.len() / 2 / PAGE * PAGE;
    let sound = &journal.bytes[middle..middle + PAGE];
    let mut damaged = sound.to_vec();
    damage(&mut damaged);
    journal.write(middle, &damaged);

    let before = stored_files(&site);
    let said = try_to_serve(&mut site);
    assert!(site.server.is_none(), "it started: {said}");
    assert!(said.contains("0.jnl") && said.contains("backup"), "{said}");
    assert!(stored_files(&site) == before, "the store was changed");

    journal.write(middle, sound);
    site.deploy();
    assert_eq!(site.runs("").await.len(), RUNS);
}

#[tokio::test]
async fn a_page_of_zeros_in_the_middle_of_the_journal_stops_the_start_and_destroys_nothing() {
    assert_refused_and_untouched(|page| page.fill(0)).await;
}

#[tokio::test]
async fn a_flipped_bit_in_the_middle_of_the_journal_stops_the_start_and_destroys_nothing() {
    // In the middle of a run's record, where only the commit's checksum tells.
    assert_refused_and_untouched(|page| {
        let at = page.windows(7).position(|word| word == b"event:e").unwrap();
        page[at] ^= 1;
    })
    .await;
}

#[tokio::test]
async fn a_last_commit_that_lacks_a_page_is_dropped_and_all_before_it_stands() {
    let mut site = Site::start(Host::Local, &PROJECT);
    let mut accepted = 0;
    for missing in ["middle", "first", "last"] {
        complete_runs(&site, 3).await;
        accepted += 3;
        site.server = None;

        let journal = Journal::of(&site);
        let mut commit = journal.next_commit();
        let begin = journal.bytes.len();
        let end = begin + commit.len();
        let page = match missing {
            "first" => begin / PAGE,
            "middle" => begin / PAGE + 2,
            _ => (end - 1) / PAGE,
        };
        // What earlier commits wrote to that page was synced, and stays.
        let lost_from = (page * PAGE).max(begin);
        let lost_until = ((page + 1) * PAGE).min(end);
        commit[lost_from - begin..lost_until - begin].fill(0);
        journal.write(begin, &commit);

        let said = try_to_serve(&mut site);
        assert!(site.server.is_some(), "without the {missing} page it did not start: {said}");
        assert!(missing != "middle" || said.to_lowercase().contains("warn"), "{said}");
        assert_eq!(site.runs("").await.len(), accepted);
    }
    complete_runs(&site, 1).await;
    site.deploy();
    assert_eq!(site.runs("").await.len(), accepted + 1);
}
