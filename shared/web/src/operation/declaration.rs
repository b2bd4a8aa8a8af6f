//! Declaring the fields of a request, and of its body.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::arguments::Arguments;
use crate::problem::Reply;

/// All that a caller gives an operation. Declare one with `request!`.
pub trait Request: Sized + Send + 'static {
    fn fields() -> Vec<Field>;

    fn read(arguments: Arguments) -> Reply<Self>;
}

/// For an operation that takes nothing.
impl Request for () {
    fn fields() -> Vec<Field> {
        Vec::new()
    }

    fn read(_: Arguments) -> Reply<Self> {
        Ok(())
    }
}

/// Where a field stands in an HTTP request.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Path,
    Query,
    Header,
    Body,
}

/// A parameter or a field of the body, as the API's documents describe it.
pub struct Field {
    pub place: Place,
    pub name: &'static str,
    description: &'static str,
    type_schema: fn(&mut SchemaGenerator) -> Value,
}

impl Field {
    pub fn new(place: Place, name: &'static str, type_schema: fn(&mut SchemaGenerator) -> Value) -> Self {
        Self { place, name, description: "", type_schema }
    }

    /// The header whose value a received body has as `idempotency_key`.
    pub fn idempotency_key_header() -> Self {
        Self::new(Place::Header, "Idempotency-Key", schema_of::<String>)
    }

    pub fn described(self, description: &'static str) -> Self {
        Self { description: description.trim(), ..self }
    }

    pub fn schema(&self, schemas: &mut SchemaGenerator) -> Value {
        let mut schema = (self.type_schema)(schemas);
        if !self.description.is_empty() {
            schema["description"] = self.description.into();
        }
        schema
    }
}

pub fn schema_of<T: JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    schemas.subschema_for::<T>().into()
}

/// Declares a struct that is a [`Request`]. Each of the three sections may be left out.
///
/// ```text
/// request! {
///     pub struct RenameRun {
///         path { id: RunId, }      // Each is a `TextValue`.
///         query { wait: Wait, }    // Each is a `QueryValue`. A doc comment becomes its description.
///         body: NewName,           // A `BodyFields`. The struct gets the field `body: Body<NewName>`.
///     }
/// }
/// ```
///
/// The query is read first, then the path. The body is read when the operation asks for it.
macro_rules! request {
    (
        pub struct $request:ident {
            $(path { $($path:ident: $path_type:ty,)+ })?
            $(query { $($(#[doc = $doc:literal])* $query:ident: $query_type:ty,)+ })?
            $(body: $body_type:ty,)?
        }
    ) => {
        pub struct $request {
            $($(pub $path: $path_type,)+)?
            $($($(#[doc = $doc])* pub $query: $query_type,)+)?
            $(pub body: $crate::operation::Body<$body_type>,)?
        }

        impl $crate::operation::Request for $request {
            fn fields() -> Vec<$crate::operation::Field> {
                let parameters: Vec<$crate::operation::Field> = vec![
                    $($($crate::operation::Field::new(
                        $crate::operation::Place::Path,
                        stringify!($path),
                        <$path_type as $crate::operation::TextValue>::schema,
                    ),)+)?
                    $($($crate::operation::Field::new(
                        $crate::operation::Place::Query,
                        stringify!($query),
                        <$query_type as $crate::operation::QueryValue>::schema,
                    ).described(concat!($($doc),*)),)+)?
                ];
                parameters
                    .into_iter()
                    $(.chain(<$body_type as $crate::operation::BodyFields>::fields()))?
                    .collect()
            }

            fn read(arguments: $crate::operation::Arguments) -> $crate::problem::Reply<Self> {
                Ok(Self {
                    $($($query: arguments.query(stringify!($query))?,)+)?
                    $($($path: arguments.path(stringify!($path))?,)+)?
                    $(body: arguments.into_body::<$body_type>(),)?
                })
            }
        }
    };
}
pub(crate) use request;

/// Declares a struct that is a `BodyFields`. Each field is a `BodyValue`, followed by its name in JSON, and a
/// doc comment becomes its description.
///
/// ```text
/// body_fields! {
///     pub struct NewName {
///         process_name: Option<String> = "processName",
///     }
/// }
/// ```
macro_rules! body_fields {
    (
        $visibility:vis struct $body:ident {
            $($(#[doc = $doc:literal])* $field:ident: $field_type:ty = $name:literal,)+
        }
    ) => {
        $visibility struct $body {
            $($(#[doc = $doc])* $field: $field_type,)+
        }

        impl $crate::operation::BodyFields for $body {
            fn fields() -> Vec<$crate::operation::Field> {
                vec![$($crate::operation::Field::new(
                    $crate::operation::Place::Body,
                    $name,
                    <$field_type as $crate::operation::BodyValue>::schema,
                ).described(concat!($($doc),*)),)+]
            }

            fn read(fields: &mut oncue_model::parse::reader::Fields) -> Option<Self> {
                // Every field is read before the first `?`, so that one reply lists all the issues.
                $(let $field = <$field_type as $crate::operation::BodyValue>::read(fields, $name);)+
                Some(Self { $($field: $field?,)+ })
            }
        }
    };
}
pub(crate) use body_fields;
