//! Bounds the memory of one evaluation.
//! A sender chooses a payload's sizes, and an expression may multiply them.
//!
//! Whatever goes into a list or a map is charged, and so is text that is put together.

use std::cell::Cell;
use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::extractors::Arguments;
use cel::objects::OptionalValue;
use cel::{Context, ExecutionError, IdedExpr, ResolveResult, Value};

use crate::limits::MIB;

const BYTES: usize = 64 * MIB;
/// What a value takes beside its content.
const OVERHEAD: usize = 16;
const CHARGED: &str = "(charged)";
/// `replace` and `join` can multiply their operands' size, so calls to them go to functions of these names,
/// which charge before they build anything.
const REPLACE: &str = "(replace)";
const JOIN: &str = "(join)";

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Gives the next evaluation on this thread the whole budget.
pub fn renew() {
    LEFT.set(BYTES);
}

fn spend(bytes: usize) -> Result<(), ExecutionError> {
    let left = LEFT.get().checked_sub(bytes);
    LEFT.set(left.unwrap_or(0));
    match left {
        Some(_) => Ok(()),
        None => Err(ExecutionError::function_error("size", "it builds more than the limit of 64 MiB")),
    }
}

pub fn charge(value: &Value) -> Result<(), ExecutionError> {
    spend(OVERHEAD)?;
    match value {
        Value::String(text) => spend(text.len()),
        Value::Bytes(bytes) => spend(bytes.len()),
        Value::List(items) => items.iter().try_for_each(charge),
        Value::Map(map) => {
            for (key, value) in map.map.iter() {
                charge(&key.into())?;
                charge(value)?;
            }
            Ok(())
        }
        other => match <&OptionalValue>::try_from(other).ok().and_then(OptionalValue::value) {
            Some(inner) => charge(inner),
            None => Ok(()),
        },
    }
}

fn replace(Arguments(arguments): Arguments) -> ResolveResult {
    let (text, from, to, most) = match &arguments[..] {
        [Value::String(text), Value::String(from), Value::String(to)] => (text, from, to, usize::MAX),
        [Value::String(text), Value::String(from), Value::String(to), Value::Int(most)] => {
            (text, from, to, usize::try_from(*most).unwrap_or(usize::MAX))
        }
        _ => return Err(ExecutionError::function_error("replace", "it takes text, and two texts")),
    };
    let replacements = text.matches(from.as_str()).take(most).count();
    spend(replacements.saturating_mul(to.len()))?;
    Ok(text.replacen(from.as_str(), to, most).into())
}

fn join(Arguments(arguments): Arguments) -> ResolveResult {
    let unfit =
        || ExecutionError::function_error("join", "it takes a list of texts, and a text to put between them");
    let (items, between) = match &arguments[..] {
        [Value::List(items)] => (items, Arc::default()),
        [Value::List(items), Value::String(between)] => (items, between.clone()),
        _ => return Err(unfit()),
    };
    spend(items.len().saturating_mul(between.len()))?;
    let mut texts = Vec::new();
    for item in items.iter() {
        let Value::String(text) = item else { return Err(unfit()) };
        texts.push(text.as_str());
    }
    Ok(texts.join(between.as_str()).into())
}

pub fn declare(context: &mut Context) {
    let declared = [
        context.add_function(CHARGED, |value: Value| charge(&value).map(|()| value)),
        context.add_function(REPLACE, replace),
        context.add_function(JOIN, join),
    ];
    for result in declared {
        result.expect("CEL has no function of this name");
    }
}

/// Wraps `element` in a call that charges for its value.
pub fn charge_for(element: &mut IdedExpr) {
    let inner = IdedExpr { id: element.id, expr: std::mem::take(&mut element.expr) };
    element.expr = Expr::Call(CallExpr { func_name: CHARGED.into(), target: None, args: vec![inner] });
}

/// Points a call of `replace` or `join` at the function that charges.
/// The call's receiver becomes its first argument.
pub fn redirect(call: &mut CallExpr) {
    let charging = match call.func_name.as_str() {
        "replace" => REPLACE,
        "join" => JOIN,
        _ => return,
    };
    call.func_name = charging.into();
    if let Some(target) = call.target.take() {
        call.args.insert(0, *target);
    }
}
