//! Rewrites a parsed expression to use oncue's arithmetic, memory budget and order of members.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};

use super::{arithmetic, budget, order};

/// For what goes into a list or a map, which also counts against the budget.
fn rewrite_element(tree: &mut IdedExpr) {
    rewrite(tree);
    budget::charge_for(tree);
}

pub fn rewrite(tree: &mut IdedExpr) {
    match &mut tree.expr {
        Expr::Call(call) => {
            arithmetic::redirect(call);
            budget::redirect(call);
            if let Some(target) = &mut call.target {
                rewrite(target);
            }
            for argument in &mut call.args {
                rewrite(argument);
            }
        }
        Expr::Comprehension(each) => {
            rewrite(&mut each.iter_range);
            rewrite(&mut each.accu_init);
            rewrite(&mut each.loop_cond);
            rewrite(&mut each.loop_step);
            rewrite(&mut each.result);
            order::loop_in_order(&mut each.iter_range);
        }
        Expr::List(list) => {
            for element in &mut list.elements {
                rewrite_element(element);
            }
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    rewrite_element(&mut entry.key);
                    rewrite_element(&mut entry.value);
                }
            }
        }
        Expr::Select(select) => rewrite(&mut select.operand),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}
