//! Reading YAML and JSON into typed values, and reporting every problem with its place.

mod names;
pub mod problem;
pub mod reader;
pub mod schema;
pub(crate) mod slips;
pub mod text;
pub(crate) mod yaml;
