//! A `Date` that reads text as Node does.
//!
//! boa reads little more than what its own `Date` writes, and has no hook for another parser. So the global
//! is a constructor of ours, which turns text into a number and leaves the rest to boa's.

mod parse;
mod tokens;

use boa_engine::builtins::date::Date;
use boa_engine::object::FunctionObjectBuilder;
use boa_engine::property::{Attribute, PropertyDescriptor};
use boa_engine::value::PreferredType;
use boa_engine::{Context, JsArgs, JsObject, JsResult, JsString, JsValue, NativeFunction, js_string};

pub fn install(context: &mut Context) -> JsResult<()> {
    let built_in = context.intrinsics().constructors().date().constructor();
    let prototype = context.intrinsics().constructors().date().prototype();
    let date = FunctionObjectBuilder::new(context.realm(), NativeFunction::from_fn_ptr(construct))
        .name("Date")
        .length(7)
        .constructor(true)
        .build();
    let parse = FunctionObjectBuilder::new(context.realm(), NativeFunction::from_fn_ptr(parse))
        .name("parse")
        .length(1)
        .build();
    define_method(&date, "parse", parse.into());
    for name in ["now", "UTC"] {
        define_method(&date, name, built_in.get(JsString::from(name), context)?);
    }
    define_method(&prototype, "constructor", date.clone().into());
    let constant =
        PropertyDescriptor::builder().value(prototype).writable(false).enumerable(false).configurable(false);
    date.insert_property(js_string!("prototype"), constant);
    context.register_global_property(js_string!("Date"), date, Attribute::WRITABLE | Attribute::CONFIGURABLE)
}

/// Like a built-in method, it is not enumerable.
fn define_method(object: &JsObject, name: &str, method: JsValue) {
    let property =
        PropertyDescriptor::builder().value(method).writable(true).enumerable(false).configurable(true);
    object.insert_property(JsString::from(name), property);
}

/// `new_target` is undefined in a call without `new`.
fn construct(new_target: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let built_in = context.intrinsics().constructors().date().constructor();
    let Some(new_target) = new_target.as_object() else {
        return built_in.call(&JsValue::undefined(), arguments, context);
    };
    let date = match arguments {
        [value] if !value.as_object().is_some_and(|object| object.is::<Date>()) => {
            let primitive = value.to_primitive(context, PreferredType::Default)?;
            let time = primitive.as_string().map_or(primitive, |text| time_of(&text));
            built_in.construct(&[time], Some(&new_target), context)?
        }
        _ => built_in.construct(arguments, Some(&new_target), context)?,
    };
    Ok(date.into())
}

fn parse(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    Ok(time_of(&arguments.get_or_undefined(0).to_string(context)?))
}

fn time_of(text: &JsString) -> JsValue {
    parse::milliseconds(&text.to_std_string_lossy()).map_or(f64::NAN, |time| time as f64).into()
}
