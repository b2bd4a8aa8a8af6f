//! A run's event log. The newest events are in the run's record, and older ones in numbered pages.
//! The last event is not stored, as it follows from how the run ended.

use std::fmt;
use std::str::FromStr;

use oncue_model::{Json, Time, limits};
use serde::{Deserialize, Serialize};

use super::{Run, RunData};
use crate::storage::{Collection, Record, RecordKey, is_default};
use crate::{Error, Result};

const RECENT_BYTES: usize = 2048;
const PAGE_BYTES: usize = 128_000;
const PAGES_PER_READ: usize = 16;

oncue_model::words! {
    pub enum EventType {
        Started = "STARTED",
        Completed = "COMPLETED",
        Failed = "FAILED",
        Skipped = "SKIPPED",
        Cancelled = "CANCELLED",
        Log = "LOG",
        Retrying = "RETRYING",
        Interrupted = "INTERRUPTED",
        TaskWaiting = "TASK_WAITING",
        ModelCalled = "MODEL_CALLED",
        ToolCalled = "TOOL_CALLED",
        TaskEnded = "TASK_ENDED",
    }
}

oncue_model::words! {
    pub enum Level {
        Debug = "debug",
        Info = "info",
        Warn = "warn",
        Error = "error",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredEvent", into = "StoredEvent")]
pub(crate) struct LogEvent {
    pub at: Time,
    pub kind: EventType,
    pub payload: Option<Json>,
}

/// Without the names of the fields, to keep the run's record small.
type StoredEvent = (Time, EventType, Option<Json>);

impl From<StoredEvent> for LogEvent {
    fn from((at, kind, payload): StoredEvent) -> Self {
        Self { at, kind, payload }
    }
}

impl From<LogEvent> for StoredEvent {
    fn from(event: LogEvent) -> Self {
        (event.at, event.kind, event.payload)
    }
}

impl LogEvent {
    pub fn new(at: Time, kind: EventType, payload: Option<Json>) -> Self {
        let fitted = |payload: Json| {
            if payload.size() > PAGE_BYTES {
                Json::object([("truncated", shorten(payload.text()))])
            } else {
                payload
            }
        };
        Self { at, kind, payload: payload.map(fitted) }
    }

    pub fn line(at: Time, level: Level, message: &str) -> Self {
        let payload = Json::object([("level", level.to_string()), ("message", shorten(message))]);
        Self::new(at, EventType::Log, Some(payload))
    }

    fn size(&self) -> usize {
        32 + self.payload.as_ref().map_or(0, Json::size)
    }
}

fn size_of_all(events: &[LogEvent]) -> usize {
    events.iter().map(LogEvent::size).sum()
}

fn shorten(text: &str) -> String {
    let end = text.floor_char_boundary(limits::LOG_LINE_BYTES);
    if end == text.len() {
        text.to_owned()
    } else {
        format!("{}… ({} more bytes)", &text[..end], text.len() - end)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    #[serde(skip_serializing_if = "is_default")]
    pages: u32,
    /// How many events are in pages.
    #[serde(skip_serializing_if = "is_default")]
    paged: u64,
    /// The size of the `LOG` events so far.
    #[serde(skip_serializing_if = "is_default")]
    logged: usize,
    recent: Vec<LogEvent>,
}

impl Log {
    pub(super) fn push(&mut self, event: LogEvent) {
        if event.kind == EventType::Log {
            if self.logged > limits::LOG_BYTES {
                return;
            }
            self.logged += event.size();
            if self.logged > limits::LOG_BYTES {
                self.recent.push(LogEvent::line(
                    event.at,
                    Level::Warn,
                    "the log is cut off at its limit of 1 MiB",
                ));
                return;
            }
        }
        self.recent.push(event);
    }

    pub(super) fn has_pages(&self) -> bool {
        self.pages > 0
    }

    /// The position after the last stored event.
    pub fn end(&self) -> u64 {
        self.paged + self.recent.len() as u64
    }

    /// Moves the oldest recent events to a page, if the recent ones are too large for the run's record.
    fn take_page(&mut self) -> Option<LogPage> {
        if size_of_all(&self.recent) <= RECENT_BYTES {
            return None;
        }
        let mut size = 0;
        let mut count = 0;
        while size < PAGE_BYTES && count < self.recent.len() {
            size += self.recent[count].size();
            count += 1;
        }
        let page =
            LogPage { number: self.pages, first: self.paged, events: self.recent.drain(..count).collect() };
        self.pages += 1;
        self.paged += count as u64;
        Some(page)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct LogPage {
    number: u32,
    /// The position of its first event.
    first: u64,
    events: Vec<LogEvent>,
}

impl Record for LogPage {}

/// A position in a log, and the page in which to look for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogCursor {
    pub position: u64,
    page: u32,
}

impl LogCursor {
    /// Moves past `events`, of which the first has the position `first`. Gives those that it had not passed.
    pub(crate) fn pass<'a>(&mut self, first: u64, events: &'a [LogEvent]) -> &'a [LogEvent] {
        let seen = self.position.saturating_sub(first) as usize;
        self.position = self.position.max(first + events.len() as u64);
        events.get(seen..).unwrap_or_default()
    }
}

impl fmt::Display for LogCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.position, self.page)
    }
}

impl FromStr for LogCursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (position, page) = text.split_once('-').unwrap_or((text, "0"));
        match (position.parse(), page.parse()) {
            (Ok(position), Ok(page)) => Ok(Self { position, page }),
            _ => Err(format!("`{text}` is not a cursor that this route gave")),
        }
    }
}

impl RunData {
    /// The run's log with `events` added. Pages are written here, and count once the record refers to them.
    /// `write` is the number of the worker's write that will do so.
    pub(crate) async fn extend_log(&self, run: &Run, events: Vec<LogEvent>, write: u32) -> Result<Log> {
        let mut log = run.log.clone();
        for event in events {
            log.push(event);
        }
        while let Some(page) = log.take_page() {
            // A worker that has lost its lease, or a write that was given up, may write this page too.
            // Each has a key of its own, and the one that sorts last is the true page.
            let key =
                RecordKey::LogPage { run: run.reference(), number: page.number, lease: run.leases(), write };
            self.storage.put(key.into(), page).await?;
        }
        Ok(log)
    }

    /// Stored events from `cursor` on, about a reply's worth. It moves the cursor past them.
    pub(crate) async fn read_log(&self, run: &Run, cursor: &mut LogCursor) -> Result<Vec<LogEvent>> {
        let log = &run.log;
        let mut events = Vec::new();
        let mut size = 0;
        while cursor.page < log.pages && cursor.position < log.paged {
            if size > limits::INLINE_BYTES {
                return Ok(events);
            }
            for page in self.log_pages(run, cursor.page).await? {
                let unseen = cursor.pass(page.first, &page.events);
                size += size_of_all(unseen);
                events.extend_from_slice(unseen);
                cursor.page = page.number + 1;
            }
        }
        cursor.page = log.pages;
        events.extend_from_slice(cursor.pass(log.paged, &log.recent));
        Ok(events)
    }

    /// At least one of the log's pages, from `number` on.
    async fn log_pages(&self, run: &Run, number: u32) -> Result<Vec<LogPage>> {
        let mut limit = PAGES_PER_READ;
        loop {
            let all = self.storage.scan::<LogPage>(Collection::LogPages(run.reference()));
            let mut scan = all.starting_at(&format!("{number:010}"));
            let found = scan.next_page(limit).await?.unwrap_or_default();
            let mut versions: Vec<_> = found.chunk_by(|a, b| a.number == b.number).collect();
            if scan.has_more() {
                // The last page may have a later version that did not fit.
                versions.pop();
            }
            let latest = versions.into_iter().filter_map(|versions| versions.last());
            let pages: Vec<_> =
                latest.filter(|page| page.number < run.log.pages).map(|page| page.value.clone()).collect();
            if !pages.is_empty() {
                return Ok(pages);
            }
            if !scan.has_more() {
                return Err(Error::NotFound("a part of the log is gone".into()));
            }
            limit *= 2;
        }
    }
}
