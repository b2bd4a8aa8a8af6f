//! `condition_task`: chooses the next state by expressions.

use super::{Declarations, VARIABLES};
use crate::expression::Expression;
use crate::parse::problem::Code;
use crate::parse::reader::Fields;

#[derive(Clone, Debug)]
pub struct Condition {
    /// Each `if`, and the state that it leads to.
    pub branches: Vec<(Expression, String)>,
    /// The state under `else`.
    pub otherwise: String,
}

impl Condition {
    pub(super) fn read(fields: &mut Fields, declared: &Declarations) -> Option<Self> {
        let node = fields.require("transitions", "[{if: 'params.a > 1', to: big}, {else: small}]")?;
        let mut otherwise = None;
        let branches = node.list(|transition| {
            if otherwise.is_some() {
                transition.report(Code::Unreachable, "this transition comes after `else`", "Put `else` last");
            }
            transition.object(|fields| {
                if let Some(state) = fields.get("else") {
                    otherwise = declared.read_state_name(state);
                    return None;
                }
                let condition =
                    fields.require("if", "state.n > 1").and_then(|node| Expression::read(node, &VARIABLES));
                let state = fields.require("to", "next").and_then(|node| declared.read_state_name(node));
                condition.zip(state)
            })
        });
        let Some(otherwise) = otherwise else {
            let message = "`transitions` leads nowhere when no `if` holds";
            return node.reject(Code::DeadEnd, message, "End it with `- else: <state>`");
        };
        Some(Self { branches, otherwise })
    }
}
