//! Arithmetic that mixes whole and fractional numbers, which plain CEL refuses.
//!
//! JSON has one kind of number, so an expression's author cannot know which CEL would see.

use cel::common::ast::{CallExpr, Expr, operators};
use cel::{Context, ExecutionError, IdedExpr, ResolveResult, Value};

use super::budget::charge;
use super::convert::number;

struct Operator {
    /// The function that CEL's parser calls for the operator.
    cel: &'static str,
    /// The function that is called in its place. Errors show this name.
    symbol: &'static str,
    /// `None` where the result is not whole.
    exact: fn(i128, i128) -> Option<i128>,
    fractional: fn(f64, f64) -> f64,
    /// For operands that are not both numbers.
    other: fn(Value, Value) -> ResolveResult,
}

static OPERATORS: [Operator; 5] = [
    Operator {
        cel: operators::ADD,
        symbol: "+",
        exact: i128::checked_add,
        fractional: |a, b| a + b,
        other: |a, b| charge(&a).and(charge(&b)).and_then(|()| a + b),
    },
    Operator {
        cel: operators::SUBSTRACT,
        symbol: "-",
        exact: i128::checked_sub,
        fractional: |a, b| a - b,
        other: |a, b| a - b,
    },
    Operator {
        cel: operators::MULTIPLY,
        symbol: "*",
        exact: i128::checked_mul,
        fractional: |a, b| a * b,
        other: |a, b| a * b,
    },
    Operator {
        cel: operators::DIVIDE,
        symbol: "/",
        exact: |a, b| (a.checked_rem(b)? == 0).then(|| a / b),
        fractional: |a, b| a / b,
        other: |a, b| a / b,
    },
    Operator {
        cel: operators::MODULO,
        symbol: "%",
        exact: i128::checked_rem,
        fractional: |a, b| a % b,
        other: |a, b| a % b,
    },
];

impl Operator {
    fn apply(&self, a: Value, b: Value) -> ResolveResult {
        let whole = |value: &Value| match value {
            Value::Int(n) => Some(i128::from(*n)),
            Value::UInt(n) => Some(i128::from(*n)),
            _ => None,
        };
        let float = |value: &Value| {
            if let Value::Float(n) = value { Some(*n) } else { whole(value).map(|n| n as f64) }
        };
        let Some((x, y)) = float(&a).zip(float(&b)) else { return (self.other)(a, b) };
        if let Some(n) = whole(&a).zip(whole(&b)).and_then(|(a, b)| (self.exact)(a, b)) {
            let fitting = i64::try_from(n).map(Value::Int).or(u64::try_from(n).map(Value::UInt));
            return fitting.map_err(|_| ExecutionError::Overflow(self.symbol, a, b));
        }
        match (self.fractional)(x, y) {
            n if n.is_finite() => Ok(number(n)),
            _ if y == 0.0 => Err(ExecutionError::DivisionByZero(a)),
            _ => Err(ExecutionError::Overflow(self.symbol, a, b)),
        }
    }
}

pub fn declare(context: &mut Context) {
    for operator in &OPERATORS {
        let declared = context.add_function(operator.symbol, |a: Value, b: Value| operator.apply(a, b));
        declared.expect("CEL has no function of this name");
    }
}

/// Points a call of an operator at its function from [`declare`].
pub fn redirect(call: &mut CallExpr) {
    // `map` and `filter` append with `+` to an accumulator whose name starts with `@`. CEL does that in
    // place, so those calls are left alone.
    if let Some(IdedExpr { expr: Expr::Ident(name), .. }) = call.args.first()
        && name.starts_with('@')
    {
        return;
    }
    if let Some(operator) = OPERATORS.iter().find(|operator| operator.cel == call.func_name) {
        call.func_name = operator.symbol.to_owned();
    }
}
