//! Runs a script in a fresh context, and turns what it gives into an outcome.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::rc::Rc;

use boa_engine::builtins::error::Error as ErrorData;
use boa_engine::builtins::promise::{OperationType, Promise, PromiseState};
use boa_engine::context::HostHooks;
use boa_engine::error::EngineError;
use boa_engine::module::IdleModuleLoader;
use boa_engine::object::builtins::JsPromise;
use boa_engine::{Context, JsError, JsObject, JsResult, JsValue, Source, js_string};
use oncue_model::values::masking::shorten;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, json, limits};

use super::clock::EngineClock;
use super::source::Sources;
use super::values::Payload;
use super::{date, global, modules, values};
use crate::protocol::Job;

const CALL_DEPTH: usize = 4000;

/// A context that no script has touched.
pub struct Prepared {
    context: Context,
    oncue: JsObject,
    hooks: Rc<Hooks>,
    clock: Rc<EngineClock>,
}

#[derive(Default)]
struct Hooks {
    /// The promises that were rejected with nobody to handle it.
    rejections: RefCell<Vec<JsObject<Promise>>>,
}

impl HostHooks for Hooks {
    /// A script's zone is UTC, whatever the machine's.
    fn local_timezone_offset_seconds(&self, _unix_time_seconds: i64) -> i32 {
        0
    }

    fn promise_rejection_tracker(
        &self,
        promise: &JsObject<Promise>,
        operation: OperationType,
        _: &mut Context,
    ) {
        match operation {
            OperationType::Reject => self.rejections.borrow_mut().push(promise.clone()),
            OperationType::Handle => {
                self.rejections.borrow_mut().retain(|rejected| !JsObject::equals(rejected, promise))
            }
        }
    }
}

impl Prepared {
    pub fn new(statement_limit: u64) -> io::Result<Self> {
        let hooks = Rc::new(Hooks::default());
        let clock = Rc::new(EngineClock::default());
        let prepare = || -> JsResult<Self> {
            let mut context = Context::builder()
                .host_hooks(hooks.clone())
                .clock(clock.clone())
                // The usual loader would let `import()` read files.
                .module_loader(Rc::new(IdleModuleLoader))
                .instructions_remaining(statement_limit as usize)
                .build()?;
            context.runtime_limits_mut().set_recursion_limit(CALL_DEPTH);
            context.runtime_limits_mut().set_stack_size_limit(1 << 22);
            date::install(&mut context)?;
            values::prepare(&mut context)?;
            Ok(Self {
                oncue: global::install(&mut context)?,
                context,
                hooks: hooks.clone(),
                clock: clock.clone(),
            })
        };
        prepare().map_err(|error| io::Error::other(error.to_string()))
    }

    pub fn run(&mut self, mut job: Job, payload: String, sources: &mut Sources) -> Verdict {
        let function = match sources.function(std::mem::take(&mut job.source)) {
            Ok(function) => function,
            Err(error) => {
                return Verdict::technical(format!(
                    "syntax-error: {}:{}: {}",
                    job.path, error.line, error.message
                ));
            }
        };
        let verdict =
            self.call(&function, &job, payload).unwrap_or_else(|error| self.thrown(error, &job.path));
        // Running out inside a promise's job does not reach us as an error.
        if self.context.instructions_remaining() == 0 {
            let limit = job.statement_limit;
            return Verdict::technical(format!(
                "statement-limit: {} ran past script.statementLimit, {limit}",
                job.path
            ));
        }
        verdict
    }

    fn call(&mut self, function: &str, job: &Job, payload: String) -> JsResult<Verdict> {
        let context = &mut self.context;
        self.clock.set(job.now);
        modules::begin(&job.path, context);
        let payload = job.payload_name.as_deref().map(|name| Payload { name, text: payload });
        global::set(&self.oncue, "params", values::params(&job.params, payload, context)?);
        global::set(&self.oncue, "context", values::to_js(&job.context, context)?);
        let function =
            context.eval(Source::from_bytes(function).with_path(Path::new(&job.path)))?.to_object(context)?;
        let result = function.call(&JsValue::undefined(), &[], context)?;
        context.run_jobs()?;
        let unhandled = self.hooks.rejections.take().into_iter().next().filter(|_| !result.is_promise());
        match unhandled.map(|promise| JsPromise::from(promise).state()) {
            Some(PromiseState::Rejected(reason)) => Err(JsError::from_opaque(reason)),
            _ => verdict_of(&result, context),
        }
    }

    /// The output holds the message alone; the file and line go to the log.
    fn thrown(&mut self, error: JsError, path: &str) -> Verdict {
        let context = &mut self.context;
        let trace = error.to_string();
        let location = location_in(&trace).unwrap_or(path).to_owned();
        match error.as_engine() {
            Some(EngineError::RuntimeLimit(limit)) => {
                return Verdict::technical(format!("recursion-limit: {location}: {limit}"));
            }
            Some(crash) => return Verdict::technical(format!("engine-crash: {location}: {crash}")),
            None => {}
        }
        let value = error.into_opaque(context).unwrap_or_default();
        let described = global::describe(&value, context);
        let hint = if described.contains("require is not defined") { "; use oncue.require" } else { "" };
        global::log("error", format!("{location}: uncaught {described}{hint}"), context);

        let message = values::text_property(&value, "message", context).filter(|message| !message.is_empty());
        let message = shorten(&message.unwrap_or(described), limits::INLINE_BYTES / 8);
        let from_a_request = value.as_object().is_some_and(|object| object.is::<ErrorData>())
            && values::text_property(&value, "name", context).as_deref() == Some(global::REQUEST_ERROR);
        let outcome =
            values::text_property(&value, "outcome", context).and_then(|outcome| outcome.parse().ok());
        let outcome = outcome.filter(|outcome| from_a_request && *outcome != Outcome::Success);
        let wait = value
            .as_object()
            .and_then(|error| error.get(js_string!("retryAfterSeconds"), context).ok()?.as_number());
        Verdict {
            retry_after_seconds: wait.map(|seconds| seconds as u32),
            ..Verdict::error(outcome.unwrap_or(Outcome::BusinessError), message)
        }
    }
}

/// `path:line` of the innermost frame in boa's trace, whose lines read `at name (path:line:column)`.
fn location_in(trace: &str) -> Option<&str> {
    trace.lines().filter(|line| line.starts_with("    at ")).find_map(|line| {
        let (location, column) = line.split_once(" (")?.1.strip_suffix(')')?.rsplit_once(':')?;
        column.parse::<u32>().ok().map(|_| location)
    })
}

fn verdict_of(result: &JsValue, context: &mut Context) -> JsResult<Verdict> {
    let unserializable = |kind: &str| Ok(Verdict::technical(format!("non-serializable-return:{kind}")));
    if result.is_null_or_undefined() {
        return Ok(Verdict::success(Json::empty_object()));
    } else if result.is_promise() {
        return unserializable("promise");
    } else if result.is_callable() || result.is_symbol() {
        return unserializable(result.type_of());
    }
    let text = match values::stringify(result, context) {
        Ok(text) => text.unwrap_or_else(|| "{}".into()),
        Err(error) => {
            let type_error = error.as_native().filter(|error| error.is_type());
            let message = type_error.map(|error| error.message().to_lowercase());
            return match message {
                Some(message) if message.contains("cyclic") => unserializable("cycle"),
                Some(message) if message.contains("bigint") => unserializable("bigint"),
                _ => Err(error),
            };
        }
    };
    if text.len() > limits::OUTPUT_BYTES {
        return Ok(Verdict::technical("output-limit: the result is over the limit of 4 MiB"));
    }
    let output = match Json::parse(text.as_bytes()) {
        Ok(output) => output,
        Err(error) => return Ok(Verdict::technical(format!("output-limit: the result: {error}"))),
    };
    if !text.starts_with('{') {
        return Ok(Verdict::success(Json::object([("value", output)])));
    }
    let success = result.to_object(context)?.get(js_string!("success"), context)?;
    let outcome = match success.as_boolean() {
        None if success.is_undefined() => return Ok(Verdict::success(output)),
        None => return Ok(Verdict::technical("invalid-success-type")),
        Some(true) => Outcome::Success,
        Some(false) => Outcome::BusinessError,
    };
    let rest = json::members(output.raw())
        .map(|members| Json::object(members.into_iter().filter(|(name, _)| name != "success")));
    Ok(Verdict::new(outcome, rest.unwrap_or(output)))
}
