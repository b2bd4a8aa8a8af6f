//! The limits that users are told about.

pub const MIB: usize = 1 << 20;

pub const BODY_BYTES: usize = 4 * MIB;
/// The bodies of all requests in flight, together. Small bodies do not count.
pub const BODIES_IN_FLIGHT_BYTES: usize = 128 * MIB;
pub const ATTACHMENTS: usize = 16;
pub const FILENAME_BYTES: usize = 1024;
pub const NESTING: usize = 100;
pub const DEFINITION_BYTES: usize = MIB;
pub const REVISION_BYTES: usize = 50 * MIB;
pub const EXPRESSION_BYTES: usize = 4096;
pub const KEY_BYTES: usize = 1024;
pub const TOKEN_MIN_CHARACTERS: usize = 16;

pub const SCRIPT_DEFAULT_SECONDS: u32 = 30;
pub const SCRIPT_MAX_SECONDS: u32 = 840;
pub const SCRIPT_HEAP_BYTES: usize = 256 * MIB;
pub const OUTPUT_BYTES: usize = 4 * MIB;
pub const LOG_BYTES: usize = MIB;
pub const LOG_LINE_BYTES: usize = 16_000;

pub const TOOL_DEFAULT_SECONDS: u32 = 60;
pub const SHELL_DEFAULT_SECONDS: u32 = 300;
pub const SPAWN_DEPTH: u32 = 16;
pub const TASKS: u32 = 10_000;
pub const MAP_CONCURRENCY: u32 = 100;
pub const MAP_RESULT_BYTES: usize = 16 * MIB;
/// The size of an HTTP reply, and of a file that a tool reads or writes.
pub const REPLY_BYTES: usize = 16 * MIB;
/// Definitions that were written at run time, in one page of a list.
pub const DEFINITIONS_PER_PAGE: usize = 1000;
pub const ARTIFACTS: usize = 100;
pub const WORKSPACE_BYTES: usize = 256 * MIB;
pub const WORKSPACE_FILES: usize = 100_000;

/// A payload or output larger than this is given as a link.
pub const INLINE_BYTES: usize = MIB;

/// The longest that a reply is held for a run. API Gateway gives up at 30 seconds.
pub const WAIT_SECONDS: u32 = 25;
