//! Unreachable states and dead ends.

use std::collections::{BTreeMap, BTreeSet};

use super::State;
use super::task::Task;
use crate::parse::problem::Code;
use crate::parse::reader::Node;

/// The neighbours of each state.
type Edges<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// The states in `from`, and all that `edges` lead to from them.
fn reachable_from<'a>(from: Vec<&'a str>, edges: &Edges<'a>) -> BTreeSet<&'a str> {
    let mut reached = BTreeSet::new();
    let mut pending = from;
    while let Some(state) = pending.pop() {
        if reached.insert(state) {
            pending.extend(edges.get(state).into_iter().flatten());
        }
    }
    reached
}

/// Whether the task has outcomes for going well, and `on` names none of them.
fn lacks_success_route(state: &State) -> bool {
    let successes = state.task.successes();
    !successes.is_empty() && successes.iter().all(|outcome| state.route(outcome).is_none())
}

/// Reports each faulty state at its member of `node`, which is the workflow's `states`.
pub fn check(start: &str, states: &BTreeMap<String, State>, node: &Node) {
    let mut successors = Edges::new();
    let mut predecessors = Edges::new();
    let mut ends = Vec::new();
    for (name, state) in states {
        let name = name.as_str();
        for (_, next) in state.edges() {
            successors.entry(name).or_default().push(next);
            predecessors.entry(next).or_default().push(name);
        }
        // A state that is reported for leading nowhere counts as an end, so that the states before it are
        // not reported too.
        if matches!(state.task, Task::Terminal(_)) || lacks_success_route(state) {
            ends.push(name);
        }
    }
    let reachable = reachable_from(vec![start], &successors);
    let can_end = reachable_from(ends, &predecessors);

    for (name, state) in states {
        let Some(node) = node.member(name) else { continue };
        if !reachable.contains(name.as_str()) {
            let message = format!("nothing leads to the state `{name}`");
            node.report(Code::Unreachable, message, "Name it in an `on` or `catch`, or remove it");
        } else if lacks_success_route(state) {
            let remedy = format!(
                "Add `on: {{{}: …}}`; a workflow ends in a state of type `terminal`",
                state.task.successes()[0]
            );
            node.report(Code::DeadEnd, format!("the state `{name}` leads nowhere when it goes well"), remedy);
        } else if !can_end.contains(name.as_str()) {
            let message = format!("no way leads from the state `{name}` to an end");
            node.report(Code::DeadEnd, message, "Lead to a state of type `terminal`");
        }
    }
}
