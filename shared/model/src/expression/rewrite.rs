//! Points a parsed expression at our own arithmetic, budget and order of members.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};

use super::{arithmetic, budget, order};

fn element(tree: &mut IdedExpr) {
    rewrite(tree);
    budget::charge_for(tree);
}

pub fn rewrite(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Call(call) => {
            arithmetic::redirect(call);
            budget::redirect(call);
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(rewrite);
        }
        Expr::Comprehension(each) => {
            let parts = [&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step];
            parts.into_iter().chain([&mut each.result]).for_each(rewrite);
            order::loop_in_order(&mut each.iter_range);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(element),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    element(&mut entry.key);
                    element(&mut entry.value);
                }
            }
        }
        Expr::Select(select) => rewrite(&mut select.operand),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}
