//! Public sample data, which is not part of this repository.
//!
//! A test that reads it is ignored, and lies in a module `with_samples`, where tests/run finds it.

use std::path::PathBuf;

/// The JSON files under `kind`, in the folder that ONCUE_SAMPLES names. Fails if there are none.
pub fn files(kind: &str) -> Vec<PathBuf> {
    let samples = std::env::var_os("ONCUE_SAMPLES").expect("set ONCUE_SAMPLES to the folder of samples");
    let folder = PathBuf::from(samples).join(kind);
    let files: Vec<PathBuf> = walkdir::WalkDir::new(&folder)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
        .collect();
    assert!(!files.is_empty(), "there are no samples in {}", folder.display());
    files
}
