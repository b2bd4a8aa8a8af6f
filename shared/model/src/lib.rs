//! What oncue's users write and read: definitions and their validation, envelopes and outcomes.
//!
//! Nothing here does I/O, reads a clock or depends on another oncue crate. Each folder uses only those
//! that stand before it:
//!
//! | Folder | Holds |
//! |---|---|
//! | [`values`] | Checked values that all of oncue uses: names, times, JSON, envelopes, permissions |
//! | [`parse`] | Reading YAML and JSON into typed values, with every problem and its line |
//! | [`expression`] | CEL expressions, and the templates that hold them |
//! | [`timetable`] | When a schedule ticks |
//! | [`definitions`] | One type for each kind of file in a project |
//! | [`project`] | A revision: all its definitions, checked against each other |

pub mod definitions;
pub mod expression;
pub mod parse;
pub mod project;
pub mod timetable;
pub mod values;

pub use values::json::{self, Json};
pub use values::limits;
pub use values::time::Time;
pub use values::words::Word;
