//! A workflow's transitions, as a pure function.
//!
//! | after a task                         | the run                    |
//! |--------------------------------------|----------------------------|
//! | `retry` applies                      | pauses and tries it again  |
//! | `on` names the outcome               | goes to that state         |
//! | `catch` names it, or has `any`       | goes to that state         |
//! | neither does                         | fails, and names both      |

use serde::{Deserialize, Serialize};

use super::State;
use super::task::{ANY_FAILURE, INTERRUPTED};
use crate::values::outcome::{Outcome, Verdict};
use crate::{Json, Time, Word};

/// How a task ended.
#[derive(Clone, Debug)]
pub struct TaskEnd {
    /// The outcome as `on` names it, such as `approved` or `timeout`.
    pub word: String,
    /// Its outcome is the one that `catch` and `retry` know it by.
    pub verdict: Verdict,
    /// Another try could not end differently, or would not be safe.
    pub is_final: bool,
}

impl TaskEnd {
    /// The end of a task that went well.
    pub fn well(word: impl Into<String>, output: Json) -> Self {
        Self { word: word.into(), verdict: Verdict::success(output), is_final: false }
    }
}

impl From<Verdict> for TaskEnd {
    fn from(verdict: Verdict) -> Self {
        let word = if verdict.interrupted { INTERRUPTED } else { verdict.outcome.word() };
        Self { word: word.into(), verdict, is_final: false }
    }
}

/// Where a run of a workflow stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub state: String,
    /// Counts every try of every task. What a task starts has an id derived from it.
    pub step: u32,
    /// The tries of this task that have failed.
    pub tries: u32,
    /// When this try began, or may begin.
    pub since: Time,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    To(Position),
    Retry(Position),
    Fail(Verdict),
}

impl Position {
    pub fn at(state: &str, step: u32, now: Time) -> Self {
        Self { state: state.to_owned(), step, tries: 0, since: now }
    }

    /// `chance`, from 0 to 1, is for the jitter of a retry.
    pub fn after(&self, state: &State, end: &TaskEnd, now: Time, chance: f64) -> Move {
        let step = self.step + 1;
        let tries = self.tries + 1;
        if !end.is_final
            && let Some(retry) = &state.retry
            && let Some(pause) = retry.pause(tries, &end.verdict, chance)
        {
            return Move::Retry(Self { state: self.state.clone(), step, tries, since: now + pause });
        }
        match state.route(&end.word).or_else(|| state.failure_route(&end.verdict)) {
            Some(next) => Move::To(Self::at(next, step, now)),
            None => Move::Fail(self.unrouted(end)),
        }
    }

    /// The verdict of a run whose task ended in an outcome that has no route.
    fn unrouted(&self, end: &TaskEnd) -> Verdict {
        let verdict = &end.verdict;
        let cause = if verdict.outcome == Outcome::Success {
            ", which `on` does not name".into()
        } else {
            format!(": {}", verdict.message())
        };
        let error = format!("state `{}` ended in {}{cause}", self.state, end.word);
        let output = Json::object([
            ("error", Json::of(&error)),
            ("state", Json::of(&self.state)),
            ("outcome", Json::of(&end.word)),
            ("output", verdict.output.clone()),
        ]);
        let outcome = match verdict.outcome {
            Outcome::Success | Outcome::Cancelled => Outcome::Failure,
            other => other,
        };
        Verdict { outcome, output, ..verdict.clone() }
    }
}

/// The state that `routes` give for `word`. An exact match comes before one in another letter case.
fn find<'a>(routes: &'a [(String, String)], word: &str) -> Option<&'a str> {
    let exact = routes.iter().find(|(outcome, _)| outcome == word);
    exact
        .or_else(|| routes.iter().find(|(outcome, _)| outcome.eq_ignore_ascii_case(word)))
        .map(|(_, state)| state.as_str())
}

impl State {
    /// Where `on` leads for this outcome.
    pub fn route(&self, word: &str) -> Option<&str> {
        find(&self.on, word)
    }

    /// Where `on` or `catch` leads for a failure. Its names are tried from the most specific to `any`.
    fn failure_route(&self, verdict: &Verdict) -> Option<&str> {
        if verdict.outcome == Outcome::Success {
            return None;
        }
        let mut names = Vec::new();
        if verdict.interrupted {
            names.push(INTERRUPTED);
        }
        names.push(verdict.outcome.word());
        // A child that was cancelled has also not succeeded.
        if verdict.outcome == Outcome::Cancelled {
            names.push(Outcome::Failure.word());
        }
        let named = names.into_iter().find_map(|name| self.route(name).or_else(|| find(&self.catch, name)));
        named.or_else(|| find(&self.catch, ANY_FAILURE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::tests::{compile, problems};

    const FLOW: &str = "start: ask
states:
  ask:
    type: gate_task
    inbox: {title: Go?}
    retry: {maxAttempts: 3, on: timeout, backoffSeconds: 5}
    on: {approved: yes, business_error: yes}
    catch: {human_rejected: no, timeout: no, business_error: no, failure: no}
  yes: {type: terminal}
  no: {type: terminal, outcome: failure}";

    fn moved(from: &Position, end: &TaskEnd) -> Move {
        // No one task has all of these outcomes, so only a stored revision can route them all.
        let project = compile(&[("workflows/w.yaml", FLOW)]).0;
        from.after(&project.workflows["w"].states["ask"], end, from.since, 0.0)
    }

    #[test]
    fn retry_comes_first_then_on_then_catch_then_the_run_fails() {
        let start = Position::at("ask", 0, Time::EPOCH);
        let failed = |outcome| TaskEnd::from(Verdict::error(outcome, "why"));
        let to = |state| Move::To(Position::at(state, 1, Time::EPOCH));
        assert_eq!(moved(&start, &TaskEnd::well("approved", Json::null())), to("yes"));
        assert_eq!(moved(&start, &failed(Outcome::BusinessError)), to("yes"));
        assert_eq!(
            moved(&start, &TaskEnd { word: "rejected".into(), ..failed(Outcome::HumanRejected) }),
            to("no")
        );
        assert_eq!(moved(&start, &failed(Outcome::Cancelled)), to("no"));
        let Move::Retry(second) = moved(&start, &failed(Outcome::Timeout)) else { panic!() };
        assert_eq!(second, Position { tries: 1, ..Position::at("ask", 1, Time::from_millis(5000)) });
        let last_try = Position { tries: 2, ..second };
        assert!(matches!(moved(&last_try, &failed(Outcome::Timeout)), Move::To(next) if next.state == "no"));
        let Move::Fail(verdict) = moved(&start, &failed(Outcome::TechnicalError)) else { panic!() };
        assert!(
            verdict.outcome == Outcome::TechnicalError
                && verdict.output.text().contains("state `ask` ended in technical_error: why")
        );
    }

    #[test]
    fn any_catches_the_failures_without_a_route_and_an_interrupted_task_is_not_retried() {
        let flow = "start: a\nstates:
  a: {type: tool_task, tool: doc_list, retry: {}, on: {success: y}, catch: {any: n, business_error: y}}
  y: {type: terminal}
  n: {type: terminal}";
        let (project, problems) = compile(&[("workflows/w.yaml", flow)]);
        assert_eq!(problems, []);
        for (verdict, next) in [
            (Verdict::error(Outcome::BusinessError, ""), "y"),
            (Verdict::error(Outcome::PermissionError, ""), "n"),
            (Verdict::interrupted(), "n"),
        ] {
            let moved = Position::at("a", 0, Time::EPOCH).after(
                &project.workflows["w"].states["a"],
                &verdict.into(),
                Time::EPOCH,
                0.0,
            );
            assert_eq!(moved, Move::To(Position::at(next, 1, Time::EPOCH)));
        }
    }

    #[test]
    fn any_series_of_outcomes_ends_within_the_tries_and_never_repeats_a_step() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let mut position = Position::at("ask", 0, Time::EPOCH);
            let outcome = |rng: &mut fastrand::Rng| {
                if rng.bool() { Outcome::Timeout } else { *rng.choice(Outcome::ALL).unwrap() }
            };
            while let Move::Retry(next) = moved(&position, &Verdict::error(outcome(&mut rng), "").into()) {
                assert!(next.step > position.step && next.since > position.since && next.tries < 3);
                position = next;
            }
        }
    }

    #[test]
    fn faults_in_the_graph_and_the_tasks_are_problems_at_their_line() {
        for (states, expected) in [
            ("a: {type: terminal}\n  b: {type: terminal}", &["4 UNREACHABLE_STATE"][..]),
            (
                "a: {type: timer_task, duration: 1s, catch: {timeout: b}}\n  b: {type: terminal}",
                &["3 DEAD_END"],
            ),
            ("a: {type: timer_task, duration: 1s, on: {fired: a}}", &["3 DEAD_END"]),
            ("a: {type: timer_task, duration: 1 month, on: {fired: c}}", &["3 BAD_VALUE", "3 NOT_FOUND"]),
            ("a: {type: timer_task, duration: 1s, on: {success: a}}", &["3 BAD_VALUE"]),
            ("a: {type: condition_task, transitions: [{if: 'true', to: a}]}", &["3 DEAD_END"]),
            ("a: {type: shell_task, run: 'echo ${HOME} ${params.x}', on: {success: a}}", &["3 BAD_VALUE"]),
            (
                "a: {type: shell_task, run: ls, env: {A: {secret: X}}, on: {success: b}}\n  \
                 b: {type: terminal}",
                &["3 NOT_FOUND"],
            ),
            ("a: {type: tool_task, tool: http_get, on: {success: a}}", &["3 BAD_VALUE"]),
            (
                "a: {type: wait_task, event: none, key: k, on: {received: b}}\n  b: {type: terminal}",
                &["3 NOT_FOUND"],
            ),
            (
                "a: {type: workflow_task, workflow: needs, on: {success: b}}\n  b: {type: terminal}",
                &["3 MISSING_FIELD"],
            ),
            ("a: {type: sleep, duration: 1s}", &["3 BAD_VALUE"]),
        ] {
            let needs = (
                "workflows/needs.yaml",
                "start: a\nparameters: {n: {required: true}}\nstates: {a: {type: terminal}}",
            );
            let found = problems(&[("workflows/w.yaml", &format!("start: a\nstates:\n  {states}")), needs]);
            assert_eq!(
                found,
                expected.iter().map(|problem| format!("workflows/w.yaml:{problem}")).collect::<Vec<_>>(),
                "{states}"
            );
        }
    }
}
