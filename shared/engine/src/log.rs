//! A run's event log. The newest events ride in the run's record, older ones in numbered pages,
//! and the last is derived from how the run ended.

use std::fmt;
use std::str::FromStr;

use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::Rfc3339;
use oncue_model::{Json, Time, limits};
use serde::{Deserialize, Serialize};

use crate::ports::Expect;
use crate::records::Record;
use crate::redactor::Redacted;
use crate::run::{Run, is_default};
use crate::{Engine, Result};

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
pub struct Event(Time, EventType, Option<Json>);

impl Event {
    pub fn new(at: Time, kind: EventType, payload: Option<Json>) -> Self {
        let cut = |payload: Json| Json::object([("truncated", shorten(payload.text()))]);
        Self(
            at,
            kind,
            payload.map(|payload| if payload.size() > PAGE_BYTES { cut(payload) } else { payload }),
        )
    }

    pub fn line(at: Time, level: Level, message: &str) -> Self {
        Self::new(
            at,
            EventType::Log,
            Some(Json::object([("level", level.to_string()), ("message", shorten(message))])),
        )
    }

    fn size(&self) -> usize {
        32 + self.2.as_ref().map_or(0, Json::size)
    }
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
    recent: Vec<Event>,
}

impl Log {
    pub fn push(&mut self, event: Event) {
        if event.1 == EventType::Log {
            if self.logged > limits::LOG_BYTES {
                return;
            }
            self.logged += event.size();
            if self.logged > limits::LOG_BYTES {
                return self.recent.push(Event::line(
                    event.0,
                    Level::Warn,
                    "the log is cut off at its limit of 1 MiB",
                ));
            }
        }
        self.recent.push(event);
    }

    pub fn has_pages(&self) -> bool {
        self.pages > 0
    }

    /// The position after the last stored event.
    pub fn end(&self) -> u64 {
        self.paged + self.recent.len() as u64
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct LogPage {
    number: u32,
    first: u64,
    events: Vec<Event>,
}

impl Record for LogPage {}

/// A position in a log, and the page in which to look for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    pub position: u64,
    page: u32,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.position, self.page)
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (position, page) = text.split_once('-').unwrap_or((text, "0"));
        let cursor =
            position.parse().ok().zip(page.parse().ok()).map(|(position, page)| Self { position, page });
        cursor.ok_or_else(|| format!("`{text}` is not a cursor that this route gave"))
    }
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct EventView {
    pub at: Rfc3339,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub source: String,
    pub payload: Redacted<Json>,
}

impl Engine {
    /// The run's log with `events` added. Pages are written here, and count once the record refers to them.
    pub(crate) async fn extend_log(&self, run: &Run, events: &[Event], write: u32) -> Result<Log> {
        let mut log = run.log.clone();
        events.iter().for_each(|event| log.push(event.clone()));
        while log.recent.iter().map(Event::size).sum::<usize>() > RECENT_BYTES {
            let mut size = 0;
            let fitting = log.recent.iter().take_while(|event| {
                let fits = size < PAGE_BYTES;
                size += event.size();
                fits
            });
            let count = fitting.count();
            let page =
                LogPage { number: log.pages, first: log.paged, events: log.recent.drain(..count).collect() };
            // A worker that lost its lease, or a write that was given up, may write this page too. The latest is the true one.
            let key =
                run.reference().part(format!("log/{:010}/{:010}/{write:010}", log.pages, run.tally.leases));
            self.put(key, page, Expect::Anything).await?;
            log.pages += 1;
            log.paged += count as u64;
        }
        Ok(log)
    }

    /// Events from `after` on, and where to go on. There are none only at the end of the log.
    pub async fn events(&self, run: &Run, after: Cursor) -> Result<(Vec<EventView>, Cursor)> {
        let redactor = self.redactor_for(run).await?;
        let (mut views, mut cursor, mut size) = (Vec::new(), after, 0);
        let mut take = |first: u64, events: &[Event], cursor: &mut Cursor| {
            for Event(at, kind, payload) in events.iter().skip(cursor.position.saturating_sub(first) as usize)
            {
                let payload = payload.clone().unwrap_or_else(|| Json::object([("actionType", run.kind)]));
                views.push(EventView {
                    at: Rfc3339(*at),
                    kind: *kind,
                    source: run.envelope.trigger.clone(),
                    payload: redactor.event(&payload),
                });
            }
            cursor.position = cursor.position.max(first + events.len() as u64);
        };
        while cursor.page < run.log.pages && cursor.position < run.log.paged {
            if size > limits::INLINE_BYTES {
                return Ok((views, cursor));
            }
            for page in self.pages(run, cursor.page).await? {
                let before = cursor.position;
                take(page.first, &page.events, &mut cursor);
                size += if cursor.position > before { page.events.iter().map(Event::size).sum() } else { 0 };
                cursor.page = page.number + 1;
            }
        }
        cursor.page = run.log.pages;
        take(run.log.paged, &run.log.recent, &mut cursor);
        if cursor.position == run.log.end() {
            take(run.log.end(), self.last_event(run).await?.as_slice(), &mut cursor);
        }
        Ok((views, cursor))
    }

    /// At least one of the log's pages, from `number` on.
    async fn pages(&self, run: &Run, number: u32) -> Result<Vec<LogPage>> {
        let (partition, from) = (run.reference().partition(), format!("log/{number:010}"));
        let mut limit = PAGES_PER_READ;
        loop {
            let found = self.range::<LogPage>(&partition, "log/", &from, limit).await?;
            let mut versions: Vec<_> = found.chunk_by(|a, b| a.number == b.number).collect();
            if found.len() == limit {
                // The last page may have a later version that did not fit.
                versions.pop();
            }
            let latest =
                versions.into_iter().filter_map(|versions| versions.last().map(|page| page.value.clone()));
            let pages: Vec<_> = latest.filter(|page| page.number < run.log.pages).collect();
            match pages.is_empty() {
                true if found.len() < limit => {
                    return Err(crate::Error::NotFound("a part of the log is gone".into()));
                }
                true => limit *= 2,
                false => return Ok(pages),
            }
        }
    }

    async fn last_event(&self, run: &Run) -> Result<Option<Event>> {
        let Some(end) = &run.end else { return Ok(None) };
        let result = async || {
            Ok(match run.kind {
                ActionType::Script => {
                    let output = self.output(run).await?.into_inner();
                    Json::object([("spawnedId", Json::null()), ("scriptOutput", output)])
                }
                ActionType::Recipe | ActionType::Workflow => Json::object([("spawnedId", run.id())]),
            })
        };
        let (kind, payload) = match run.status {
            Status::Completed => (EventType::Completed, result().await?),
            Status::Failed => (EventType::Failed, result().await?),
            Status::Skipped => (EventType::Skipped, self.fetch(&run.reference(), &end.output).await?),
            _ => (EventType::Cancelled, Json::empty_object()),
        };
        Ok(Some(Event(end.at, kind, Some(payload))))
    }
}
