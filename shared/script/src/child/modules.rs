//! `oncue.require`: other documents as CommonJS modules.

use std::path::Path;

use boa_engine::{
    Context, JsData, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction, Source, js_string,
};
use boa_gc::{Finalize, Trace};
use oncue_model::Json;
use oncue_model::values::name::InnerPath;

use super::{global, source, values};
use crate::protocol::Request;

#[derive(Trace, Finalize, JsData)]
struct Modules {
    /// The path of the script that is running.
    script: String,
    /// `module` objects by path.
    loaded: JsObject,
}

pub fn begin(script: &str, context: &mut Context) {
    context.insert_data(Modules { script: script.to_owned(), loaded: JsObject::with_null_proto() });
}

fn modules(context: &Context) -> &Modules {
    context.get_data().expect("a script is running")
}

pub fn require_from_root(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    require(&modules(context).script.clone(), &global::text_argument(arguments)?, context)
}

/// A path that starts with `.` is taken from the folder of `from`, and any other from the project's.
fn resolve(from: &str, wanted: &str) -> Result<InnerPath, String> {
    let has_ending = [".js", ".cjs", ".json"].iter().any(|ending| wanted.ends_with(ending));
    let wanted = if has_ending { wanted.to_owned() } else { format!("{wanted}.js") };
    if wanted.starts_with('.') { from.parse::<InnerPath>()?.sibling(&wanted) } else { wanted.parse() }
}

fn require(from: &str, wanted: &str, context: &mut Context) -> JsResult<JsValue> {
    let path = resolve(from, wanted).map_err(|error| JsNativeError::error().with_message(error))?;
    let loaded = modules(context).loaded.clone();
    let name = JsString::from(&*path);
    if let Some(module) = loaded.get(name.clone(), context)?.as_object() {
        return module.get(js_string!("exports"), context);
    }
    let module = JsObject::with_object_proto(context.intrinsics());
    global::set(&module, "exports", JsObject::with_object_proto(context.intrinsics()).into());
    // The module is registered before it runs, so that modules may require each other.
    global::set(&loaded, &path, module.clone().into());
    if let Err(error) = load(&path, &module, context) {
        loaded.delete_property_or_throw(name, context)?;
        return Err(error);
    }
    module.get(js_string!("exports"), context)
}

fn load(path: &InnerPath, module: &JsObject, context: &mut Context) -> JsResult<()> {
    let text: String = global::ask(Request::Module(path.to_string()), context)?.read().unwrap_or_default();
    let syntax = |message: String| JsNativeError::syntax().with_message(message);
    if path.ends_with(".json") {
        let json = Json::parse(text.as_bytes()).map_err(|error| syntax(format!("{path}: {error}")))?;
        global::set(module, "exports", values::to_js(&json, context)?);
        return Ok(());
    }
    let function = source::as_module(&text)
        .map_err(|error| syntax(format!("{path}:{}: {}", error.line, error.message)))?;
    let function =
        context.eval(Source::from_bytes(&function).with_path(Path::new(&**path)))?.to_object(context)?;
    let require = NativeFunction::from_copy_closure_with_captures(
        |_, arguments, from: &String, context| require(from, &global::text_argument(arguments)?, context),
        path.to_string(),
    );
    let exports = module.get(js_string!("exports"), context)?;
    let arguments = [module.clone().into(), exports.clone(), require.to_js_function(context.realm()).into()];
    function.call(&exports, &arguments, context).map(drop)
}
