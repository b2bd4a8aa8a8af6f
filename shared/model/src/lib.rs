//! What oncue's users write and read: definitions and their validation, envelopes and outcomes.
//!
//! Nothing here does I/O, reads a clock or depends on another oncue crate.

pub mod access;
pub mod action;
pub mod anonymous;
pub mod auth;
pub mod bundle;
pub mod config;
pub mod connection;
pub mod conversation;
pub mod digest;
mod endpoint;
pub mod envelope;
pub mod environment;
pub mod event;
pub mod expression;
pub mod flow;
pub mod hook;
pub mod host;
pub mod json;
pub mod limits;
pub mod masking;
pub mod models;
pub mod name;
pub mod outcome;
pub mod permission;
pub mod problem;
pub mod project;
pub mod reader;
pub mod recipe;
mod references;
pub mod retry;
pub mod scenario;
pub mod schedule;
pub mod schema;
pub mod secret;
mod slips;
pub mod template;
pub mod time;
pub mod timetable;
pub mod tool;
pub mod trigger;
mod words;
pub mod workflow;
mod yaml;

pub use json::Json;
pub use time::Time;
pub use words::Word;
