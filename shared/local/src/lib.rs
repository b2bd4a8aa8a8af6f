//! The engine's ports in one process, for `oncue serve`: an embedded store, files, and a queue in
//! memory that the engine refills from the store at start.
//!
//! Depends on `oncue-model` and `oncue-engine`.

mod blobs;
mod clock;
mod data_folder;
mod disk;
mod host;
mod journal;
pub mod memory;
mod open_files;
mod queue;
mod secrets;
mod store;

pub use blobs::FileBlobs;
pub use data_folder::DATA_MARKER;
pub use host::Host;
pub use open_files::OpenFiles;
pub use queue::{MemoryQueue, Received};
pub use secrets::{EnvSecrets, check_env_file};
pub use store::EmbeddedStore;
