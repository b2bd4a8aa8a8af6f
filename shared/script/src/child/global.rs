//! The globals `oncue` and `console`.

use std::cell::Cell;

use boa_engine::builtins::error::Error as ErrorData;
use boa_engine::object::builtins::JsArray;
use boa_engine::property::{Attribute, PropertyDescriptor};
use boa_engine::{
    Context, JsArgs, JsError, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction, js_string,
};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, json, limits};

use super::{library, modules, parent, values};
use crate::protocol::{Report, Request};

/// The `name` of an error that a failed request throws.
pub const REQUEST_ERROR: &str = "OncueError";

/// How much the script has logged.
#[derive(Default)]
struct Logged(Cell<usize>);

pub fn define(object: &JsObject, name: &str, function: NativeFunction, context: &mut Context) {
    set(object, name, function.to_js_function(context.realm()).into());
}

pub fn set(object: &JsObject, name: &str, value: JsValue) {
    let property =
        PropertyDescriptor::builder().value(value).writable(true).enumerable(true).configurable(true);
    object.insert_property(JsString::from(name), property);
}

fn section(of: &JsObject, name: &str, context: &mut Context) -> JsObject {
    let section = JsObject::with_object_proto(context.intrinsics());
    set(of, name, section.clone().into());
    section
}

/// Defines everything but `params` and `context`, which come with the job. Returns the `oncue` object.
pub fn install(context: &mut Context) -> JsResult<JsObject> {
    context.insert_data(Logged::default());
    let oncue = JsObject::with_object_proto(context.intrinsics());
    let console = section(&oncue, "log", context);
    for (name, level) in
        [("debug", "debug"), ("info", "info"), ("log", "info"), ("warn", "warn"), ("error", "error")]
    {
        let write = move |_: &JsValue, arguments: &[JsValue], context: &mut Context| {
            let parts: Vec<_> = arguments.iter().map(|value| describe(value, context)).collect();
            log(level, parts.join(" "), context);
            Ok(JsValue::undefined())
        };
        define(&console, name, NativeFunction::from_copy_closure(write), context);
    }

    let doc = section(&oncue, "doc", context);
    define(&doc, "read", asking_for(Request::Document), context);
    define(&oncue, "setting", asking_for(Request::Setting), context);
    define(&oncue, "secret", asking_for(Request::Secret), context);
    define(&oncue, "require", NativeFunction::from_fn_ptr(modules::require_from_root), context);

    let tools = section(&oncue, "tools", context);
    define(&tools, "call", NativeFunction::from_fn_ptr(call_tool), context);
    define(&tools, "list", NativeFunction::from_fn_ptr(list_tools), context);

    let lightllm = section(&oncue, "lightllm", context);
    define(&lightllm, "call", NativeFunction::from_fn_ptr(call_model), context);

    for (name, functions) in library::SECTIONS {
        let section = section(&oncue, name, context);
        for (function_name, function) in *functions {
            let call = move |_: &JsValue, arguments: &[JsValue], context: &mut Context| {
                let arguments: JsValue = JsArray::from_iter(arguments.to_vec(), context).into();
                let result = function(&to_json(&arguments, context)?);
                let refused =
                    |why| JsNativeError::typ().with_message(format!("oncue.{name}.{function_name}: {why}"));
                values::to_js(&result.map_err(refused)?, context)
            };
            define(&section, function_name, NativeFunction::from_copy_closure(call), context);
        }
    }
    context.register_global_property(js_string!("console"), console, Attribute::all())?;
    context.register_global_property(js_string!("oncue"), oncue.clone(), Attribute::all())?;
    Ok(oncue)
}

fn to_json(value: &JsValue, context: &mut Context) -> JsResult<Json> {
    let text = values::stringify(value, context)?.unwrap_or_else(|| "null".into());
    Json::parse(text.as_bytes())
        .map_err(|error| JsNativeError::typ().with_message(format!("a parameter: {error}")).into())
}

pub fn text_argument(arguments: &[JsValue]) -> JsResult<String> {
    let text = arguments.get_or_undefined(0).as_string().map(|text| text.to_std_string_lossy());
    text.ok_or_else(|| JsNativeError::typ().with_message("the first argument must be a string").into())
}

fn call_tool(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let given = arguments.get(1).filter(|params| !params.is_null_or_undefined());
    let params = match given {
        Some(params) => to_json(params, context)?,
        None => Json::empty_object(),
    };
    let name = text_argument(arguments)?;
    values::to_js(&ask(Request::Tool { name, params }, context)?, context)
}

fn list_tools(_: &JsValue, _: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    values::to_js(&ask(Request::Tools, context)?, context)
}

fn call_model(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let params = to_json(arguments.get_or_undefined(0), context)?;
    values::to_js(&ask(Request::Model(params), context)?, context)
}

/// A function that sends its one string argument to the parent in this request.
fn asking_for(request: fn(String) -> Request) -> NativeFunction {
    NativeFunction::from_copy_closure(move |_, arguments, context| {
        values::to_js(&ask(request(text_argument(arguments)?), context)?, context)
    })
}

/// Throws a failure as an error that carries its outcome and the members of its output.
pub fn ask(request: Request, context: &mut Context) -> JsResult<Json> {
    let Verdict { outcome, output, retry_after_seconds, .. } = parent::ask(request);
    if outcome == Outcome::Success {
        return Ok(output);
    }
    let message = json::plain_text(json::at(output.raw(), &["error"]).unwrap_or(output.raw()));
    let error = JsNativeError::error().with_message(message).into_opaque(context);
    for (name, value) in json::members(output.raw()).unwrap_or_default() {
        if name != "message" {
            set(&error, &name, values::to_js(&value.into(), context)?);
        }
    }
    set(&error, "name", js_string!(REQUEST_ERROR).into());
    set(&error, "outcome", JsString::from(outcome.to_string()).into());
    if let Some(seconds) = retry_after_seconds {
        set(&error, "retryAfterSeconds", seconds.into());
    }
    Err(JsError::from_opaque(error.into()))
}

/// Stops a little past the limit, so that the log can say that it was cut off.
pub fn log(level: &str, mut message: String, context: &Context) {
    let Some(Logged(logged)) = context.get_data::<Logged>() else { return };
    if logged.get() > limits::LOG_BYTES {
        return;
    }
    message.truncate(message.floor_char_boundary(limits::LOG_BYTES));
    logged.set(logged.get() + 32 + message.len().min(limits::LOG_LINE_BYTES));
    parent::send(&Report::Log { level: level.into(), message }).ok();
}

/// A value as a person would want it in a log.
pub fn describe(value: &JsValue, context: &mut Context) -> String {
    let is_data = value.as_object().is_some_and(|object| !object.is::<ErrorData>());
    if is_data && let Ok(Some(json)) = values::stringify(value, context) {
        return json;
    }
    match value.to_string(context) {
        Ok(text) => text.to_std_string_lossy(),
        Err(_) => value.display().to_string(),
    }
}
