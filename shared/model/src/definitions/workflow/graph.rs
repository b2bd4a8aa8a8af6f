//! Unreachable states and dead ends.

use std::collections::{BTreeMap, BTreeSet};

use super::State;
use super::task::Task;
use crate::parse::problem::Code;
use crate::parse::reader::Node;

/// Everything that `edges` lead to from `from`, and those themselves.
fn reach<'a>(from: Vec<&'a str>, edges: &BTreeMap<&'a str, Vec<&'a str>>) -> BTreeSet<&'a str> {
    let (mut reached, mut next) = (BTreeSet::new(), from);
    while let Some(state) = next.pop() {
        if reached.insert(state) {
            next.extend(edges.get(state).into_iter().flatten());
        }
    }
    reached
}

pub fn check(start: &str, states: &BTreeMap<String, State>, node: &Node) {
    let forward: BTreeMap<_, _> = states
        .iter()
        .map(|(name, state)| (name.as_str(), state.edges().into_iter().map(|(_, to)| to).collect::<Vec<_>>()))
        .collect();
    let mut backward = BTreeMap::<_, Vec<_>>::new();
    forward.iter().for_each(|(from, successors)| {
        successors.iter().for_each(|to| backward.entry(*to).or_default().push(*from))
    });
    let goes_on = |state: &State| {
        state.task.outcomes().is_empty() || state.task.goals().iter().any(|goal| state.route(goal).is_some())
    };
    // A state that is reported for going nowhere counts as an end, so that those before it are not reported too.
    let ends = states.iter().filter(|(_, state)| matches!(state.task, Task::Terminal(_)) || !goes_on(state));
    let (reachable, ending) =
        (reach(vec![start], &forward), reach(ends.map(|(name, _)| name.as_str()).collect(), &backward));
    for (name, state) in states {
        let Some(node) = node.member(name) else { continue };
        if !reachable.contains(name.as_str()) {
            node.report(
                Code::Unreachable,
                format!("nothing leads to the state `{name}`"),
                "Name it in an `on` or `catch`, or remove it",
            );
        } else if !goes_on(state) {
            let remedy = format!(
                "Add `on: {{{}: …}}`; a workflow ends in a state of type `terminal`",
                state.task.goals()[0]
            );
            node.report(Code::DeadEnd, format!("the state `{name}` leads nowhere when it goes well"), remedy);
        } else if !ending.contains(name.as_str()) {
            node.report(
                Code::DeadEnd,
                format!("no way leads from the state `{name}` to an end"),
                "Lead to a state of type `terminal`",
            );
        }
    }
}
