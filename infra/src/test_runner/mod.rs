//! Runs one of a project's tests on the real engine, with a virtual clock and without a network.
//!
//! Nothing waits: whenever no work is ready, the clock jumps to whatever comes next.

mod api;
mod difference;
mod host;
mod mocks;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use oncue_engine::Deadline;
use oncue_engine::run::{EventType, LogCursor, Phase, Run, RunFilter, RunRef};
use oncue_engine::views::RunView;
use oncue_model::Time;
use oncue_model::definitions::scenario::{CannedAnswer, Scenario, Stimulus};
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::in_words;
use oncue_runner::Runner;
use serde_json::{Value, json};

use self::api::Api;
use self::host::TestHost;
use self::mocks::Mocks;
use crate::print::{plain, table};
use crate::run_text::event_row;

/// How often the clock may jump. A workflow that loops on a timer would otherwise keep its test going for
/// ever.
const MAX_JUMPS: usize = 20_000;
/// A page size that holds all the runs or questions of a test.
const ALL: usize = 1 << 20;

pub struct TestResult {
    /// Empty if the test has passed.
    pub differences: Vec<String>,
    /// The log of the run under test.
    pub log: String,
}

struct TestRunner<'a> {
    scenario: &'a Scenario,
    project: &'a Project,
    host: &'a TestHost,
    api: Api<'a>,
    began: Time,
    /// Those still to be sent, soonest first.
    deliveries: VecDeque<&'a Stimulus>,
    /// Those still to be given.
    answers: VecDeque<&'a CannedAnswer>,
    /// Every run so far. One that has failed, with no parent to handle that, has its trigger and output.
    seen: BTreeMap<RunId, Option<Value>>,
    /// What has happened, in the shape of a test's `expect`.
    facts: Value,
    log: String,
}

pub async fn run(project: &Project, scenario: &Scenario, runner: Runner) -> Result<TestResult> {
    let mocks = Arc::new(Mocks::new(scenario));
    let host = TestHost::new(scenario, Arc::new(runner.against(mocks.clone())));
    let engine = &host.engine;
    let project = engine.publisher.publish(project).await?;
    engine.reconciler.reconcile(project.name(), &Deadline::default()).await?;
    // Without its cursor a schedule does not tick, so only the test starts runs.
    engine.schedules.drop_cursors(project.name()).await?;
    let mut deliveries: Vec<_> = scenario.deliveries.iter().collect();
    deliveries.sort_by_key(|delivery| delivery.after);

    let mut test = TestRunner {
        scenario,
        project: &project,
        host: &host,
        api: Api { host: &host, project: &project },
        began: engine.now(),
        deliveries: deliveries.into(),
        answers: scenario.answers.iter().collect(),
        seen: BTreeMap::new(),
        facts: json!({}),
        log: String::new(),
    };
    test.run_to_end().await?;

    let TestRunner { mut facts, log, answers, .. } = test;
    facts["requests"] = mocks.requests().into();
    let mut differences = mocks.mismatches();
    differences.extend(difference::between(&scenario.expect, &facts));
    if !answers.is_empty() {
        differences.push(format!("answers: {} found no question", answers.len()));
    }
    Ok(TestResult { differences, log })
}

impl TestRunner<'_> {
    async fn run_to_end(&mut self) -> Result<()> {
        let reply = self.api.trigger(&self.scenario.first).await?;
        let may_start_no_run = self.scenario.expect.0.keys().any(|name| name == "reply" || name == "runs");
        ensure!(reply.run.is_some() || may_start_no_run, "no run was started; the reply was {reply}");
        self.facts["reply"] = reply.to_json();
        let mut unfinished = reply.run;
        for _ in 0..MAX_JUMPS {
            self.host.work().await?;
            // The run under test is recorded as soon as it ends, as it may expire before the last run does.
            if let Some(id) = unfinished {
                let run =
                    self.host.engine.runs.get(&RunRef { project: self.project.name().clone(), id }).await?;
                self.record_run(&run).await?;
                if run.has_ended() {
                    unfinished = None;
                }
            }
            if !self.advance().await? {
                self.record_totals(reply.run);
                return Ok(());
            }
        }
        bail!("runs were still going after {}", in_words(self.host.engine.now().since(self.began)))
    }

    /// Moves the clock to the next thing that happens, and does it. Returns `false` if there is none.
    async fn advance(&mut self) -> Result<bool> {
        let host = self.host;
        let engine = &host.engine;
        let project = self.project.name();
        let runs = engine.runs.list(project, &RunFilter::default(), ALL, None).await?.items;
        let redactor = engine.redactors.for_project(project).await?;
        for run in &runs {
            let is_unhandled_failure = run.status() == Status::Failed && !run.origin.awaited;
            let failure = is_unhandled_failure.then(|| {
                let output = RunView::summary(run, &redactor).output;
                json!({"trigger": run.envelope.trigger, "output": output})
            });
            self.seen.insert(run.id(), failure);
        }

        let question = engine.inbox.list(project, None, ALL, None).await?.items.pop();
        let answer_at =
            question.as_ref().zip(self.answers.front()).map(|(item, answer)| item.created_at + answer.after);
        let delivery_at = self.deliveries.front().map(|delivery| self.began + delivery.after);
        let engine_at = if runs.iter().any(|run| advances_by_itself(run)) { host.next_time() } else { None };
        let Some(next) = [answer_at, delivery_at, engine_at].into_iter().flatten().min() else {
            return Ok(false);
        };

        host.move_to(next);
        engine.sweeper.sweep(&Deadline::default()).await?;
        if delivery_at == Some(next)
            && let Some(delivery) = self.deliveries.pop_front()
        {
            let reply = self.api.trigger(delivery).await?;
            ensure!(reply.status < 400, "the delivery to {} got {reply}", delivery.trigger);
        } else if answer_at == Some(next)
            && let Some(item) = question
            && let Some(answer) = self.answers.pop_front()
        {
            let reply = self.api.post(&format!("/inbox/{}/answer", item.id), &answer.body).await?;
            ensure!(reply.status == 200, "the answer to `{}` got {reply}", item.question.title);
        }
        Ok(true)
    }

    /// Records the facts and the log of the run under test.
    async fn record_run(&mut self, run: &Run) -> Result<()> {
        // It will be recorded when it has gone on, and reading its log at every step would add up.
        if has_timer(run) {
            return Ok(());
        }
        let engine = &self.host.engine;
        let mut events = Vec::new();
        let mut cursor = LogCursor::default();
        loop {
            let page = engine.views.events(run, cursor).await?;
            if page.events.is_empty() {
                break;
            }
            events.extend(page.events);
            cursor = page.next;
        }
        self.log = table(events.iter().map(|event| event_row(&json!(event))));

        let mut states = Vec::new();
        let mut tools = Vec::new();
        for event in &events {
            match event.kind {
                EventType::TaskEnded => states.push(plain(&json!(event.payload)["state"])),
                EventType::ToolCalled => tools.push(json!(event.payload)),
                _ => {}
            }
        }
        let end = run.end();
        self.facts["status"] = json!(run.status());
        self.facts["outcome"] = json!(end.and_then(|end| end.outcome));
        self.facts["tools"] = json!(tools);
        self.facts["states"] = json!(states);
        self.facts["took"] = json!(end.map(|end| in_words(end.at.since(self.began))));
        if let Some(end) = end {
            self.facts["output"] = engine.run_data.fetch(&run.reference(), &end.output).await?.read()?;
        }
        Ok(())
    }

    /// Records the number of runs, and the failures of those other than the run under test.
    fn record_totals(&mut self, tested: Option<RunId>) {
        let others = self.seen.iter().filter(|(id, _)| Some(**id) != tested);
        let failures: Vec<_> = others.filter_map(|(_, failure)| failure.as_ref()).collect();
        self.facts["runs"] = self.seen.len().into();
        self.facts["failedRuns"] = failures.len().into();
        self.facts["failures"] = json!(failures);
    }
}

/// Whether the run goes on at a set time.
fn has_timer(run: &Run) -> bool {
    run.phase().timer().is_some_and(|at| at != Time::NEVER)
}

/// Whether time alone moves the run on. If that is true of no run, the engine's other timers are not waited
/// for.
fn advances_by_itself(run: &Run) -> bool {
    let is_waiting_for_key = run.slot().is_some() && !run.holds_key();
    let is_throttled = run.status() == Status::Queued && run.throttle().is_some() && !is_waiting_for_key;
    is_throttled || has_timer(run) || matches!(run.phase(), Phase::Finalizing { .. })
}
