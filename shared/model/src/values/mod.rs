//! Checked values that all of oncue passes around.

pub mod anonymous;
pub mod conversation;
pub mod digest;
pub mod envelope;
pub mod folder;
pub mod json;
pub mod limits;
pub mod masking;
pub mod name;
pub mod outcome;
pub mod permission;
pub mod revision;
pub mod secret;
pub mod target;
pub mod time;
pub mod tool;
pub mod trigger_id;
pub mod words;
