//! Reading YAML and JSON into typed values, and reporting every problem with its place.

mod names;
pub mod problem;
pub mod reader;
pub mod reference;
pub mod schema;
pub mod text;
pub(crate) mod typos;
pub(crate) mod yaml;
