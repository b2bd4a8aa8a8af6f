//! Running a script, and what it can ask of its run.

use std::io;

use async_trait::async_trait;
use oncue_engine::attempt::Attempt;
use oncue_engine::log::Level;
use oncue_engine::worker::Step;
use oncue_engine::{Error, Result};
use oncue_model::Json;
use oncue_model::definitions::action::{Script, Work};
use oncue_model::project::bundle;
use oncue_model::values::name::InnerPath;
use oncue_model::values::outcome::{SkipReason, Verdict};
use oncue_model::values::secret::expose;
use oncue_script::{Account, Host, Job, Request};
use serde_json::json;

use crate::failure::{Done, Failure, settled};
use crate::scope::{Reach, Scope};
use crate::{Runner, tools};

/// A run whose action is a script.
pub async fn action(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    let input = attempt.input().await?;
    let Work::Script(script) = &input.action.work else {
        return Err(Error::Invalid("the run's action is no script".into()));
    };
    if let Some(name) = &script.workspace {
        let workspace = attempt.engine.workspace(&attempt.project, name);
        if !attempt.persist(|| workspace.exists()).await? {
            return Ok(Step::Skip(SkipReason::RootdirMissing, format!("there is no workspace `{name}`")));
        }
    }
    let scope =
        Scope::new(runner, attempt, Reach::Trigger, attempt.run.origin.lineage.clone(), "script".into());
    settled(run_on_payload(&scope, script, input.action.params.clone()).await).map(Step::Done)
}

/// The run's payload joins `params`, unless they have a member of its name.
pub async fn run_on_payload(scope: &Scope<'_>, script: &Script, params: Json) -> Done<Verdict> {
    let (name, payload) =
        (scope.attempt.run.envelope.source.payload_name(), &scope.attempt.input().await?.payload);
    run(scope, script, params, Some((name, payload.clone()))).await
}

pub async fn run(
    scope: &Scope<'_>,
    script: &Script,
    params: Json,
    payload: Option<(&str, Json)>,
) -> Done<Verdict> {
    let (world, path) = (World { scope, script }, &script.path);
    let source =
        world.code(path).await?.ok_or_else(|| Failure::technical(format!("script-not-found:{path}")))?;
    let statement_limit = scope.attempt.project.config.statement_limit;
    let now = scope.attempt.engine.now();
    let (payload_name, payload) =
        payload.map_or((None, Json::null()), |(name, payload)| (Some(name.to_owned()), payload));
    let job = Job {
        path: path.to_string(),
        source,
        params,
        payload_name,
        payload,
        context: context(scope),
        statement_limit,
        now,
    };
    scope.runner.scripts.run(job, script.timeout(), &world).await.map_err(|error| {
        Failure::Ours(error.downcast::<Error>().unwrap_or_else(|error| Error::Crashed(error.to_string())))
    })
}

fn context(scope: &Scope) -> Json {
    let run = &scope.attempt.run;
    let mut context = json!({
        "runId": run.id(),
        "attempt": run.attempt,
        "project": run.project,
        "runAs": run.run_as,
        "trigger": run.envelope.trigger,
        "source": run.envelope.source,
        "scope": scope.reach,
        "attachments": run.attachments(),
    });
    if let Some(time) = run.origin.scheduled_at {
        context["scheduledAt"] = time.to_string().into();
    }
    Json::of(&context)
}

struct World<'a> {
    scope: &'a Scope<'a>,
    script: &'a Script,
}

#[async_trait]
impl Host for World<'_> {
    fn account(&self) -> &Account {
        &self.scope.account
    }

    fn log(&self, level: &str, message: &str) {
        self.scope.attempt.log(level.parse().unwrap_or(Level::Info), message);
    }

    async fn answer(&self, request: Request) -> io::Result<Verdict> {
        let scope = self.scope;
        let answered = match request {
            Request::Document(path) => tools::documents::text(scope, &path).await.map(|text| Json::of(&text)),
            Request::Module(path) => self.module(&path).await,
            Request::Setting(key) => {
                Ok(scope.attempt.project.config.setting(&key).map_or_else(Json::null, Json::from))
            }
            Request::Secret(name) => scope.listed_secret(&name).await.map(|secret| Json::of(expose(&secret))),
            Request::Tool { name, params } => tools::call_named(&scope.next_call(), &name, &params).await,
            Request::Model(params) => crate::agent::light::call(scope, &params).await,
            Request::Tools => Ok(tools::list(&Scope::new(
                scope.runner,
                scope.attempt,
                scope.reach,
                scope.lineage.clone(),
                String::new(),
            ))),
        };
        settled(answered.map(Verdict::success)).map_err(|error| match error {
            // Repeating the whole script would repeat what it has done so far.
            Error::Unavailable(why) => io::Error::other(Error::Crashed(why)),
            error => io::Error::other(error),
        })
    }
}

impl World<'_> {
    /// Code comes from the script's workspace or the revision, and never from what `doc_write` wrote.
    async fn code(&self, path: &InnerPath) -> Done<Option<String>> {
        let attempt = self.scope.attempt;
        let bytes = match &self.script.workspace {
            Some(name) => {
                let workspace = attempt.engine.workspace(&attempt.project, name);
                match attempt.persist(|| workspace.file(path)).await {
                    Err(Error::NotFound(why)) => {
                        return Err(Failure::technical(format!("rootdir-missing: {why}")));
                    }
                    file => file?,
                }
            }
            None => attempt.project.bundle.documents.get(path).map(|document| document.bytes.clone()),
        };
        let text = bytes
            .map(|bytes| oncue_model::parse::text::utf8_text(path, &bytes).map(str::to_owned))
            .transpose();
        text.map_err(|problem| Failure::technical(format!("syntax-error: {problem}")))
    }

    async fn module(&self, path: &str) -> Done {
        let path: InnerPath = path.parse().map_err(Failure::business)?;
        let of_the_project = || Some(self.scope.attempt.project.bundle.text(&path)?.ok()?.to_owned());
        let code = self.code(&path).await?.or_else(of_the_project);
        code.map(|code| Json::of(&code))
            .ok_or_else(|| Failure::business(format!("there is no module `{path}`")))
    }
}
