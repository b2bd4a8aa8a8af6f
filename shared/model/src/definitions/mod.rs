//! What users write in oncue.yaml and in the folders beside it, as checked types.

pub mod access;
pub mod action;
pub mod auth;
pub mod config;
pub mod connection;
pub mod environment;
pub mod event;
pub mod flow;
pub mod hook;
pub mod host;
pub mod models;
pub mod recipe;
pub mod retry;
pub mod scenario;
pub mod schedule;
pub mod trigger;
pub mod workflow;
