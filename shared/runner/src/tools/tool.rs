//! What a tool consists of, all derived from its function's signature.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use oncue_model::Json;
use oncue_model::parse::schema::Schema;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema::{self, Derived};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// What a tool does, as far as that decides who may call it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It starts work, or defines what will.
    Spawns,
    WritesWorkspace,
    /// Neither of those.
    Plain,
}

type Handler = dyn for<'a> Fn(&'a Scope<'a>, &'a Json) -> BoxFuture<'a, WorkResult<Json>> + Send + Sync;

/// Adds one Rust type to a generator's definitions, and gives the schema that refers to it.
pub type AddType = fn(&mut SchemaGenerator) -> schemars::Schema;

pub struct Tool {
    pub description: String,
    /// The JSON Schema of its parameters, as models are shown it.
    pub schema: Value,
    /// The same schema, compiled.
    pub validator: Schema,
    pub effect: Effect,
    pub(super) params_type: AddType,
    pub(super) result_type: AddType,
    pub(super) handler: Box<Handler>,
}

impl Tool {
    /// The doc comment of `Params` becomes the tool's description.
    pub(super) fn new<Params, Output, Function>(effect: Effect, function: Function) -> Self
    where
        Params: DeserializeOwned + JsonSchema + 'static,
        Output: Serialize + JsonSchema + Send + 'static,
        Function: for<'a> Fn(&'a Scope<'a>, Params) -> BoxFuture<'a, WorkResult<Output>>,
        Function: Send + Sync + 'static,
    {
        let Derived { description, schema } = schema::derive::<Params>();
        let validator = Schema::compile(&schema).expect("a test compiles every tool's schema");
        let handler: Box<Handler> = Box::new(move |scope, params| {
            let started = parsed::<Params>(params).map(|params| function(scope, params));
            finish(started).boxed()
        });
        Self {
            description,
            schema,
            validator,
            effect,
            params_type: SchemaGenerator::subschema_for::<Params>,
            result_type: SchemaGenerator::subschema_for::<Output>,
            handler,
        }
    }

    /// For tools that share the type of their parameters, and so cannot be described by it.
    pub(super) fn described_as(self, description: String) -> Self {
        Self { description, ..self }
    }

    /// The same for one parameter. A description checks nothing, so the validator need not have it.
    pub(super) fn parameter_described_as(mut self, name: &str, description: String) -> Self {
        self.schema["properties"][name]["description"] = description.into();
        self
    }
}

async fn finish<T: Serialize>(started: WorkResult<BoxFuture<'_, WorkResult<T>>>) -> WorkResult<Json> {
    let call = started?;
    let output = call.await?;
    Ok(Json::of(&output))
}

/// The error leaves out the line and the column, as the caller never saw the parameters as text.
pub fn parsed<T: DeserializeOwned>(params: &Json) -> WorkResult<T> {
    params.read().map_err(|error| {
        let error = error.to_string();
        Failure::business(error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause))
    })
}
