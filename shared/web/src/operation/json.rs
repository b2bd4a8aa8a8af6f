//! Calling an operation with one JSON object for all its fields, as MCP and the WebSocket do.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use oncue_model::{Json, json};

use super::arguments::{Arguments, names_in};
use super::caller::Caller;
use super::declaration::{Place, Request};
use super::reply::JsonReply;
use crate::outgoing;
use crate::problem::{Problem, Reply};

pub async fn call_with_json<R, T, F>(
    operation: fn(Caller, R) -> F,
    caller: &Caller,
    arguments: JsonArguments,
) -> JsonReply
where
    R: Request,
    T: Into<JsonReply>,
    F: Future<Output = Reply<T>> + Send + 'static,
{
    let reply: Reply<JsonReply> = match arguments.into_request::<R>() {
        // Boxed, so that the future of a protocol does not grow with the operations that it offers.
        Ok(request) => operation(caller.clone(), request).boxed().await.map(Into::into),
        Err(problem) => Err(problem),
    };
    let checked = outgoing::check(&caller.engine, &caller.project_name, reply.as_ref().err()).await;
    checked.and(reply).unwrap_or_else(JsonReply::from)
}

pub struct JsonArguments {
    members: Vec<(String, Json)>,
    /// The path parameters that do not come from `members`.
    path: BTreeMap<&'static str, String>,
}

impl JsonArguments {
    pub fn of(object: &Json) -> Reply<Self> {
        let given =
            json::members(object.raw()).ok_or_else(|| Problem::bad_request("`data` is not an object"))?;
        let members = given.into_iter().map(|(name, value)| {
            // A start answers with `runId`, so that is the name that callers pass on.
            let name = if name == "runId" { "id".to_owned() } else { name.into_owned() };
            (name, Json::from(value))
        });
        Ok(Self { members: members.collect(), path: BTreeMap::new() })
    }

    /// Gives a path parameter its value, so that it is not looked for among the members.
    pub fn with_path(mut self, name: &'static str, value: String) -> Self {
        self.path.insert(name, value);
        self
    }

    /// Takes a member out, as text. It must be there.
    pub fn take(&mut self, name: &str) -> Reply<String> {
        let last = self.members.extract_if(.., |(member, _)| member == name).last();
        last.map(|(_, value)| json::plain_text(value.raw()))
            .filter(|text| !text.is_empty())
            .ok_or_else(|| Problem::bad_request(format!("`{name}` is missing")))
    }

    /// The members that are not path parameters are the body if `R` has one, and otherwise the query.
    fn into_request<R: Request>(mut self) -> Reply<R> {
        let fields = R::fields();
        let mut arguments = Arguments::default();
        for name in names_in(&fields, Place::Path) {
            let value = match self.path.remove(name) {
                Some(value) => value,
                None => self.take(name)?,
            };
            arguments.path.insert(name, value);
        }
        if names_in(&fields, Place::Body).is_empty() {
            for (name, value) in self.members {
                if value.text() != "null" {
                    arguments.query.0.push((name, json::plain_text(value.raw())));
                }
            }
        } else {
            // As text, it comes under the same limits and the same budget as a body that is sent over REST.
            arguments.body = Json::object(self.members).to_string().into();
        }
        arguments.into_request(&fields)
    }
}
