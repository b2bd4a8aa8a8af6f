//! The types that a parameter in a path or a query can have.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use oncue_engine::checked_cursor;
use oncue_engine::run::LogCursor;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::revision::RevisionId;
use oncue_model::values::time::Rfc3339;
use oncue_model::{Time, limits};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::declaration::schema_of;
use crate::problem::{Problem, Reply};
use crate::request::Query;

/// A value that is parsed from text. It can stand in a path, or as an `Option` in a query.
pub trait TextValue: FromStr<Err: Display> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<String>(schemas)
    }
}

impl TextValue for String {}
impl TextValue for Name {}
impl TextValue for RevisionId {}
impl TextValue for LogCursor {}

impl TextValue for bool {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<Self>(schemas)
    }
}

impl TextValue for RunId {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<Self>(schemas)
    }
}

impl TextValue for Status {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<Self>(schemas)
    }
}

impl TextValue for Time {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<Rfc3339>(schemas)
    }
}

/// A query parameter. A caller may leave out any of them.
pub trait QueryValue: Sized {
    fn schema(schemas: &mut SchemaGenerator) -> Value;

    fn read(query: &Query, name: &str) -> Reply<Self>;
}

impl<T: TextValue> QueryValue for Option<T> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        T::schema(schemas)
    }

    fn read(query: &Query, name: &str) -> Reply<Self> {
        query.get(name)
    }
}

/// A parameter whose fault the operation reports itself, so that its own 403 or 404 can come first.
pub type Deferred<T> = Reply<T>;

impl<T: QueryValue> QueryValue for Deferred<T> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        T::schema(schemas)
    }

    fn read(query: &Query, name: &str) -> Reply<Self> {
        Ok(T::read(query, name))
    }
}

/// How many items a page of a list may have.
pub struct PageSize(pub usize);

impl PageSize {
    pub const DEFAULT: Self = Self(50);
    const MAX: usize = 200;
}

impl QueryValue for PageSize {
    fn schema(_: &mut SchemaGenerator) -> Value {
        json!({"type": "integer", "minimum": 1, "maximum": Self::MAX})
    }

    fn read(query: &Query, name: &str) -> Reply<Self> {
        Ok(within(query, name, 1..=Self::MAX)?.map_or(Self::DEFAULT, Self))
    }
}

/// Where the previous page of a list ended.
pub struct PageCursor(pub Option<String>);

impl QueryValue for PageCursor {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<String>(schemas)
    }

    fn read(query: &Query, name: &str) -> Reply<Self> {
        let cursor = query.get::<String>(name)?;
        let checked = cursor.as_deref().map(checked_cursor).transpose();
        checked.map(Self).map_err(|error| Problem::bad_request(error.to_string()))
    }
}

/// How long to hold the reply. More than the limit is taken as the limit.
pub struct Wait(pub Duration);

impl QueryValue for Wait {
    fn schema(_: &mut SchemaGenerator) -> Value {
        json!({"type": "number", "minimum": 0, "maximum": limits::WAIT_SECONDS, "description": "In seconds"})
    }

    fn read(query: &Query, name: &str) -> Reply<Self> {
        let seconds = within::<f64>(query, name, 0.0..=86_400.0)?.unwrap_or(0.0);
        Ok(Self(Duration::from_secs_f64(seconds.min(f64::from(limits::WAIT_SECONDS)))))
    }
}

fn within<T>(query: &Query, name: &str, range: RangeInclusive<T>) -> Reply<Option<T>>
where
    T: FromStr<Err: Display> + PartialOrd + Display,
{
    match query.get::<T>(name)? {
        Some(value) if !range.contains(&value) => {
            Err(Problem::bad_request(format!("`{name}` must be from {} to {}", range.start(), range.end())))
        }
        value => Ok(value),
    }
}
