//! The order of a map's members.
//!
//! The cel crate's maps are hashed, so a loop over one would go in another order each time. The order
//! in which each JSON object was written is noted here for the length of an evaluation. A map that the
//! expression builds itself goes by its sorted keys.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::ast::{CallExpr, Expr};
use cel::objects::{Key, Map};
use cel::{Context, IdedExpr, ResolveResult, Value};

const IN_ORDER: &str = "(in order)";

/// The orders of the objects that have one set of keys.
struct Orders {
    first_seen: Vec<Key>,
    /// The objects that were written in another order.
    others: Vec<(Map, Vec<Key>)>,
}

thread_local! {
    /// By the sorted keys.
    static ORDERS: RefCell<HashMap<Vec<Key>, Orders>> = RefCell::default();
}

pub fn forget() {
    ORDERS.take();
}

/// A map of these members, which remembers their order.
pub fn map(members: Vec<(Key, Value)>) -> Value {
    let written: Vec<_> = members.iter().map(|(key, _)| key.clone()).collect();
    let map = Map { map: members.into_iter().collect::<HashMap<_, _>>().into() };
    if written.len() > 1 {
        let mut sorted = written.clone();
        sorted.sort();
        ORDERS.with_borrow_mut(|all| match all.get_mut(&sorted) {
            Some(orders) if orders.first_seen == written => {}
            Some(orders) => orders.others.push((map.clone(), written)),
            None => {
                all.insert(sorted, Orders { first_seen: written, others: Vec::new() });
            }
        });
    }
    Value::Map(map)
}

/// The map's keys in the order in which they were written, or sorted if that is not known.
pub fn keys(map: &Map) -> Vec<Key> {
    let mut sorted: Vec<_> = map.map.keys().cloned().collect();
    sorted.sort();
    let written = ORDERS.with_borrow(|all| {
        let orders = all.get(&sorted)?;
        let other = orders.others.iter().find(|(other, _)| other == map);
        Some(other.map_or(&orders.first_seen, |(_, order)| order).clone())
    });
    written.unwrap_or(sorted)
}

fn in_order(range: Value) -> ResolveResult {
    Ok(match range {
        Value::Map(map) => keys(&map).iter().map(Value::from).collect::<Vec<_>>().into(),
        list => list,
    })
}

pub fn declare(context: &mut Context) {
    context.add_function(IN_ORDER, in_order).expect("CEL has no function of this name");
}

/// Wraps what a loop runs over, so that a map gives its keys in their order.
pub fn loop_in_order(range: &mut IdedExpr) {
    if !matches!(range.expr, Expr::List(_) | Expr::Comprehension(_)) {
        let inner = IdedExpr { id: range.id, expr: std::mem::take(&mut range.expr) };
        range.expr = Expr::Call(CallExpr { func_name: IN_ORDER.into(), target: None, args: vec![inner] });
    }
}
