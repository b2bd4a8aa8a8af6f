//! Plays one of a project's tests on the real engine, with its own clock and without a network.
//!
//! Nothing waits: whenever no work is ready, the clock jumps to whatever comes next.

mod difference;
mod outside;
mod stage;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use oncue_engine::listing::RunFilter;
use oncue_engine::log::{Cursor, EventType};
use oncue_engine::run::{Run, Standing};
use oncue_engine::subject::RunRef;
use oncue_engine::worker::{Shift, Worker};
use oncue_model::definitions::scenario::{CannedAnswer, Scenario, Stimulus};
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::in_words;
use oncue_model::{Json, Time};
use oncue_runner::Runner;
use oncue_web::webhook::{RUN_HEADER, provider};
use serde_json::{Value, json};

use self::outside::Outside;
use self::stage::{Stage, TOKEN};
use crate::commands::{runs::event_line, send, start};
use crate::print::{plain, table};

/// A workflow that loops on a timer would otherwise keep its test going for ever.
const JUMPS: usize = 20_000;

pub struct Outcome {
    /// Empty if the test has passed.
    pub differences: Vec<String>,
    /// The run's log.
    pub log: String,
}

struct Rehearsal<'a> {
    scenario: &'a Scenario,
    project: Arc<Project>,
    stage: Stage,
    worker: Worker,
    began: Time,
    /// Soonest first.
    deliveries: VecDeque<&'a Stimulus>,
    answers: VecDeque<&'a CannedAnswer>,
    /// With what became of each that failed and that no parent answers for.
    seen: BTreeMap<RunId, Option<Value>>,
    /// What has been learnt of the run under test.
    facts: Value,
    log: String,
}

pub async fn play(project: &Project, scenario: &Scenario, runner: Runner) -> Result<Outcome> {
    let (stage, outside) = (Stage::new(scenario), Arc::new(Outside::new(scenario)));
    let engine = stage.engine.clone();
    let project = engine.publish(project).await?;
    engine.reconcile(project.name(), &Shift::default()).await?;
    engine.drop_cursors(project.name()).await?;
    let mut deliveries: Vec<_> = scenario.deliveries.iter().collect();
    deliveries.sort_by_key(|delivery| delivery.after);

    let mut rehearsal = Rehearsal {
        scenario,
        project,
        stage,
        began: engine.now(),
        worker: Worker { engine, executor: Arc::new(runner.against(outside.clone())) },
        deliveries: deliveries.into(),
        answers: scenario.answers.iter().collect(),
        seen: BTreeMap::new(),
        facts: json!({}),
        log: String::new(),
    };
    rehearsal.play().await?;

    let Rehearsal { mut facts, log, answers, .. } = rehearsal;
    let (requests, mut differences) = outside.report();
    facts["requests"] = requests.into();
    differences.extend(difference::between(&scenario.expect, &facts));
    if !answers.is_empty() {
        differences.push(format!("answers: {} found no question", answers.len()));
    }
    Ok(Outcome { differences, log })
}

impl Rehearsal<'_> {
    async fn play(&mut self) -> Result<()> {
        let (reply, mut subject) = self.stimulate(&self.scenario.first).await?;
        ensure!(
            subject.is_some() || self.scenario.expect.0.keys().any(|name| name == "reply" || name == "runs"),
            "no run was started; the reply was {reply}"
        );
        let tested = subject;
        self.facts["reply"] = reply;
        for _ in 0..JUMPS {
            self.work().await?;
            // It may be past its retention before the last run ends.
            if let Some(id) = subject {
                let run = self.stage.engine.run(&RunRef { project: self.project.name().clone(), id }).await?;
                self.note(&run).await?;
                subject.take_if(|_| run.status.has_ended());
            }
            if !self.go_on().await? {
                let failures: Vec<_> = self
                    .seen
                    .iter()
                    .filter(|(id, _)| Some(**id) != tested)
                    .flat_map(|(_, failure)| failure)
                    .collect();
                (self.facts["runs"], self.facts["failedRuns"]) =
                    (self.seen.len().into(), failures.len().into());
                self.facts["failures"] = json!(failures);
                return Ok(());
            }
        }
        bail!("runs were still going after {}", in_words(self.stage.engine.now().since(self.began)))
    }

    async fn work(&self) -> Result<()> {
        while let Some(message) = self.stage.next_message() {
            self.worker.handle(&message, &Shift::default()).await?;
        }
        Ok(())
    }

    /// Moves the clock to the next thing that happens and does it. Answers whether there was one.
    async fn go_on(&mut self) -> Result<bool> {
        let (engine, name) = (self.stage.engine.clone(), self.project.name().clone());
        let runs = engine.list_runs(&name, &RunFilter::default(), 1 << 20, None).await?.items;
        let redactor = engine.redactor(&name).await?;
        let failure = |run: &Run| {
            (run.status == Status::Failed && !run.origin.awaited)
                .then(|| json!({"trigger": run.envelope.trigger, "output": run.summary(&redactor).output}))
        };
        self.seen.extend(runs.iter().map(|run| (run.id(), failure(run))));
        let question = engine.inbox(&name, None, 1 << 20, None).await?.items.pop();
        let answer =
            question.as_ref().zip(self.answers.front()).map(|(item, answer)| item.created_at + answer.after);
        let delivery = self.deliveries.front().map(|delivery| self.began + delivery.after);
        let is_throttled = |run: &Run| {
            run.status == Status::Queued
                && run.flow.throttle.is_some()
                && run.standing().is_none_or(|standing| standing == Standing::Holding)
        };
        let is_going = |run: &Run| {
            is_throttled(run) || !run.status.has_ended() && run.resume_at.is_some_and(|at| at != Time::NEVER)
        };
        let own = self.stage.next_time().filter(|_| runs.iter().any(|run| is_going(run) || run.unsettled));
        let Some(next) = [answer, delivery, own].into_iter().flatten().min() else { return Ok(false) };

        self.stage.move_to(next);
        engine.sweep(&Shift::default()).await?;
        if let Some(delivery) = self.deliveries.pop_front_if(|_| delivery == Some(next)) {
            let (reply, _) = self.stimulate(delivery).await?;
            ensure!(reply["status"].as_u64() < Some(400), "the delivery to {} got {reply}", delivery.trigger);
        } else if let Some((item, answer)) = question.zip(self.answers.pop_front_if(|_| answer == Some(next)))
        {
            let (reply, _) = self.call(&format!("/inbox/{}/answer", item.id), &answer.body).await?;
            ensure!(reply["status"] == 200, "the answer to `{}` got {reply}", item.question.title);
        }
        Ok(true)
    }

    /// Gives the reply, and the run that it names.
    async fn stimulate(&self, stimulus: &Stimulus) -> Result<(Value, Option<RunId>)> {
        let (project, engine) = (&self.project, &self.stage.engine);
        let file = stimulus
            .payload_file
            .as_ref()
            .and_then(|path| Some((path, project.bundle.documents.get(path)?.bytes.clone())));
        let payload = stimulus.payload.clone().unwrap_or_else(Json::empty_object);
        if !stimulus.is_delivery() {
            let mut body = json!({"params": stimulus.params, "payload": stimulus.payload});
            if let Some((path, bytes)) = file {
                body["payload"] =
                    Json::parse(&bytes).with_context(|| format!("cannot read {path} as JSON"))?.read()?;
            }
            body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            return self.call(&start::route(&stimulus.trigger, &mut body)?, &body).await;
        }
        let (endpoint, auth) = send::endpoint(project, &stimulus.trigger)?;
        let headers = stimulus.headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
        let (path, body) =
            file.map_or(("".into(), payload.to_string().into()), |(path, bytes)| (path.to_string(), bytes));
        let mut delivery = send::delivery(&endpoint, headers.collect::<Result<_>>()?, body, path.as_ref())?;
        delivery.urls = vec![engine.url(project, &endpoint.path)];
        let secret = auth.secrets.first().map(|name| self.stage.secret(name)).unwrap_or_default();
        let id = format!("{:016x}", engine.random());
        provider(auth).sign(&mut delivery, &secret, &id, engine.now()).map_err(anyhow::Error::msg)?;
        let mut request = self
            .request(delivery.method, &format!("{}?{}", endpoint.path, delivery.query))
            .body(delivery.body.into())?;
        request.headers_mut().extend(delivery.headers);
        self.send(request).await
    }

    fn request(&self, method: Method, route: &str) -> http::request::Builder {
        http::Request::builder()
            .method(method)
            .uri(format!("{}{route}", self.project.name().url_prefix()))
            .header("host", stage::HOST)
    }

    async fn call(&self, route: &str, body: &Value) -> Result<(Value, Option<RunId>)> {
        let request = self.request(Method::POST, route).header("authorization", format!("Bearer {TOKEN}"));
        self.send(request.body(body.to_string().into())?).await
    }

    /// Runs go on meanwhile, as the reply may be held for one.
    async fn send(&self, request: axum::extract::Request) -> Result<(Value, Option<RunId>)> {
        let mut reply = std::pin::pin!(self.stage.serve(request));
        let (parts, body) = loop {
            tokio::select! {
                biased;
                reply = &mut reply => break reply.into_parts(),
                () = self.stage.message_sent() => self.work().await?,
            }
        };
        let body = axum::body::to_bytes(body, usize::MAX).await?;
        let body = serde_json::from_slice(&body).unwrap_or_else(|_| json!(String::from_utf8_lossy(&body)));
        let in_header = parts.headers.get(RUN_HEADER).and_then(|id| id.to_str().ok());
        let run = in_header
            .or(body["runId"].as_str())
            .or(body["runs"][0]["runId"].as_str())
            .and_then(|id| id.parse().ok());
        Ok((json!({"status": parts.status.as_u16(), "body": body}), run))
    }

    async fn note(&mut self, run: &Run) -> Result<()> {
        let (engine, mut events, mut cursor) = (&self.stage.engine, Vec::new(), Cursor::default());
        // Until then only its status can be of interest, and reading its log at every step would add up.
        if !run.status.has_ended() && run.resume_at.is_some_and(|at| at != Time::NEVER) {
            return Ok(());
        }
        loop {
            let (page, next) = engine.events(run, cursor).await?;
            if page.is_empty() {
                break;
            }
            events.extend(page);
            cursor = next;
        }
        let state = |event: &oncue_engine::log::EventView| plain(&json!(event.payload)["state"]);
        let states: Vec<_> =
            events.iter().filter(|event| event.kind == EventType::TaskEnded).map(state).collect();
        self.log = table(events.iter().map(|event| event_line(&json!(event))));
        let (end, facts) = (run.end.as_ref(), &mut self.facts);
        (facts["status"], facts["outcome"]) = (json!(run.status), json!(end.and_then(|end| end.outcome)));
        facts["tools"] = events
            .iter()
            .filter(|event| event.kind == EventType::ToolCalled)
            .map(|event| json!(event.payload))
            .collect();
        (facts["states"], facts["took"]) =
            (json!(states), json!(end.map(|end| in_words(end.at.since(self.began)))));
        if let Some(end) = end {
            facts["output"] = engine.fetch(&run.reference(), &end.output).await?.read()?;
        }
        Ok(())
    }
}
