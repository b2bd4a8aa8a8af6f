//! JSON to JavaScript values and back.
//!
//! Building objects is the costliest part of a short run, and most scripts read little of a payload.
//! So a large object is a proxy that converts a member when it is read. Any other operation converts
//! all the members and removes the proxy's traps.

use std::ops::Range;
use std::rc::Rc;

use boa_engine::object::builtins::JsArray;
use boa_engine::property::PropertyKey;
use boa_engine::{
    Context, JsArgs, JsData, JsNativeError, JsObject, JsResult, JsString, JsValue, NativeFunction, js_string,
};
use boa_gc::{Finalize, Trace};
use oncue_model::{Json, json};
use serde_json::value::RawValue;

use super::global::define;

/// Smaller objects are cheaper to build at once.
const LAZY_BYTES: usize = 300;
/// Members are looked for one by one, which is too slow among more than this.
const LAZY_MEMBERS: usize = 256;
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
const FILLING_TRAPS: [&str; 6] =
    ["has", "ownKeys", "getOwnPropertyDescriptor", "defineProperty", "deleteProperty", "preventExtensions"];

/// JSON values, one after another.
type Text = Rc<dyn AsRef<str>>;

/// A member of a lazy object, and where its value is in the [`Text`].
struct Member {
    name: String,
    range: Range<usize>,
}

/// A run's payload as JSON text, and the member of `params` that it becomes.
pub struct Payload<'a> {
    pub name: &'a str,
    pub text: String,
}

/// What conversions need, taken before the script can replace it.
#[derive(Clone, Trace, Finalize, JsData)]
struct Converters {
    traps: JsObject,
    stringify: JsObject,
}

pub fn prepare(context: &mut Context) -> JsResult<()> {
    let traps = JsObject::with_null_proto();
    define(&traps, "get", NativeFunction::from_fn_ptr(read_member), context);
    for trap in FILLING_TRAPS {
        let fill_then_forward = move |handler: &JsValue, arguments: &[JsValue], context: &mut Context| {
            fill(handler, arguments.get_or_undefined(0), context)?;
            let reflect = context.intrinsics().objects().reflect();
            function(&reflect, trap, context)?.call(&JsValue::undefined(), arguments, context)
        };
        define(&traps, trap, NativeFunction::from_copy_closure(fill_then_forward), context);
    }
    let json = context.intrinsics().objects().json();
    let stringify = function(&json, "stringify", context)?;
    context.insert_data(Converters { traps, stringify });
    Ok(())
}

fn function(object: &JsObject, name: &str, context: &mut Context) -> JsResult<JsObject> {
    let missing =
        || JsNativeError::typ().with_message(format!("the built-in {name} has been removed")).into();
    object.get(JsString::from(name), context)?.as_callable().ok_or_else(missing)
}

fn converters(context: &Context) -> &Converters {
    context.get_data().expect("every context is prepared")
}

/// `JSON.stringify`. `None` for a value that it leaves out.
pub fn stringify(value: &JsValue, context: &mut Context) -> JsResult<Option<String>> {
    let stringify = converters(context).stringify.clone();
    let text = stringify.call(&JsValue::undefined(), std::slice::from_ref(value), context)?;
    Ok(text.as_string().map(|text| text.to_std_string_lossy()))
}

pub fn to_js(json: &Json, context: &mut Context) -> JsResult<JsValue> {
    let whole: Text = Rc::new(json.clone());
    convert(&whole, json.text(), context)
}

/// The members of `params` and the payload, unless they have a member of its name.
/// The payload is not parsed until the script reads it.
pub fn params(params: &Json, payload: Option<Payload>, context: &mut Context) -> JsResult<JsValue> {
    let given = json::members(params.raw()).unwrap_or_default();
    let payload = payload.filter(|payload| given.iter().all(|(name, _)| name != payload.name));
    let Some(Payload { name, mut text }) = payload else { return to_js(params, context) };
    let payload = Member { name: name.to_owned(), range: 0..text.len() };
    // The other members are appended to the payload's text, which saves copying the payload.
    let mut members = Vec::new();
    for (name, raw) in given {
        let start = text.len();
        text.push_str(raw.get());
        members.push(Member { name: name.into_owned(), range: start..text.len() });
    }
    members.push(payload);
    lazy(Rc::new(text), members, context)
}

/// `text` is one value inside `whole`.
fn convert(whole: &Text, text: &str, context: &mut Context) -> JsResult<JsValue> {
    let converted = match text.as_bytes() {
        b"null" => Some(JsValue::null()),
        b"true" => Some(true.into()),
        b"false" => Some(false.into()),
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
            Some(JsString::from(&text[1..text.len() - 1]).into())
        }
        [b'"', ..] => serde_json::from_str::<String>(text).ok().map(|text| JsString::from(text).into()),
        [b'[', ..] => array(whole, text, context)?,
        [b'{', ..] => object(whole, text, context)?,
        _ => number(text),
    };
    converted.ok_or_else(|| JsNativeError::syntax().with_message("a value is not JSON").into())
}

/// An integer that a JavaScript number cannot hold exactly becomes a string of its digits.
fn number(text: &str) -> Option<JsValue> {
    let digits = text.trim_start_matches('-');
    let is_integer = digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_integer && !digits.parse().is_ok_and(|n: u64| n <= MAX_SAFE_INTEGER) {
        return Some(JsString::from(text).into());
    }
    match text.parse::<i32>() {
        Ok(integer) if text != "-0" => Some(JsValue::from(integer)),
        _ => text.parse::<f64>().ok().map(JsValue::from),
    }
}

fn array(whole: &Text, text: &str, context: &mut Context) -> JsResult<Option<JsValue>> {
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) else { return Ok(None) };
    let items: Vec<_> =
        items.into_iter().map(|item| convert(whole, item.get(), context)).collect::<JsResult<_>>()?;
    Ok(Some(JsArray::from_iter(items, context).into()))
}

fn object(whole: &Text, text: &str, context: &mut Context) -> JsResult<Option<JsValue>> {
    let Some(members) = json::members_of_text(text) else { return Ok(None) };
    if text.len() < LAZY_BYTES || members.len() > LAZY_MEMBERS {
        let object = JsObject::with_object_proto(context.intrinsics());
        for (name, raw) in members {
            let value = convert(whole, raw.get(), context)?;
            object.create_data_property(JsString::from(&*name), value, context)?;
        }
        return Ok(Some(object.into()));
    }
    let base = (**whole).as_ref().as_ptr().addr();
    let members = members.into_iter().map(|(name, raw)| {
        let start = raw.get().as_ptr().addr() - base;
        Member { name: name.into_owned(), range: start..start + raw.get().len() }
    });
    lazy(whole.clone(), members.collect(), context).map(Some)
}

fn lazy(whole: Text, members: Vec<Member>, context: &mut Context) -> JsResult<JsValue> {
    let lazy = Lazy { whole, values: vec![None; members.len()], members };
    let target =
        JsObject::from_proto_and_data(context.intrinsics().constructors().object().prototype(), lazy);
    let handler = JsObject::with_null_proto();
    handler.set_prototype(Some(converters(context).traps.clone()));
    let proxy = context.intrinsics().constructors().proxy().constructor();
    Ok(proxy.construct(&[target.into(), handler.into()], None, context)?.into())
}

/// The members of a proxy's target, until it is filled in.
#[derive(Trace, Finalize, JsData)]
struct Lazy {
    #[unsafe_ignore_trace]
    whole: Text,
    #[unsafe_ignore_trace]
    members: Vec<Member>,
    values: Vec<Option<JsValue>>,
}

/// Each member is converted once, so that it keeps its identity.
fn member(target: &JsObject, index: usize, context: &mut Context) -> JsResult<JsValue> {
    let Some(lazy) = target.downcast_ref::<Lazy>() else { return Ok(JsValue::undefined()) };
    if let Some(value) = &lazy.values[index] {
        return Ok(value.clone());
    }
    let whole = lazy.whole.clone();
    let range = lazy.members[index].range.clone();
    drop(lazy);
    let value = convert(&whole, &(*whole).as_ref()[range], context)?;
    if let Some(mut lazy) = target.downcast_mut::<Lazy>() {
        lazy.values[index] = Some(value.clone());
    }
    Ok(value)
}

fn read_member(_: &JsValue, arguments: &[JsValue], context: &mut Context) -> JsResult<JsValue> {
    let target = arguments.get_or_undefined(0).to_object(context)?;
    let key = arguments.get_or_undefined(1);
    let index = key.as_string().and_then(|name| {
        let name = name.to_std_string_lossy();
        target.downcast_ref::<Lazy>()?.members.iter().rposition(|member| member.name == name)
    });
    match index {
        Some(index) => member(&target, index, context),
        None => target.get(key.to_property_key(context)?, context),
    }
}

fn fill(handler: &JsValue, target: &JsValue, context: &mut Context) -> JsResult<()> {
    let target = target.to_object(context)?;
    let name = |member: &Member| PropertyKey::from(JsString::from(member.name.as_str()));
    let names: Vec<_> =
        target.downcast_ref::<Lazy>().map(|lazy| lazy.members.iter().map(name).collect()).unwrap_or_default();
    for (index, name) in names.into_iter().enumerate() {
        target.create_data_property(name, member(&target, index, context)?, context)?;
    }
    // Without traps, the proxy hands everything to its target.
    handler.to_object(context)?.set_prototype(None);
    Ok(())
}

/// The text of a property, if it has any.
pub fn text_property(value: &JsValue, name: &str, context: &mut Context) -> Option<String> {
    let property = value.as_object()?.get(js_string!(name), context).ok()?;
    property.as_string().map(|text| text.to_std_string_lossy())
}
