//! Running a script, and what it can ask of its run.

use std::io;

use async_trait::async_trait;
use oncue_engine::run::Level;
use oncue_engine::worker::{Attempt, Step};
use oncue_engine::{Error, Result};
use oncue_model::Json;
use oncue_model::definitions::action::{Script, Work};
use oncue_model::parse::text::utf8_text;
use oncue_model::values::name::InnerPath;
use oncue_model::values::outcome::{SkipReason, Verdict};
use oncue_model::values::secret::expose;
use oncue_script::{Host, Job, Request, ScriptUsage};
use serde_json::json;

use crate::failure::{Failure, WorkResult, or_verdict};
use crate::scope::{Scope, ScopeKind};
use crate::{Runner, llm, tools};

/// A run whose action is a script.
pub async fn execute(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    let input = attempt.input().await?;
    let Work::Script(script) = &input.action.work else {
        return Err(Error::Invalid("the run's action is no script".into()));
    };
    if let Some(name) = &script.workspace {
        let workspace = attempt.engine.workspaces.open(&attempt.project, name);
        if !workspace.exists().await? {
            return Ok(Step::Skip(SkipReason::RootdirMissing, format!("there is no workspace `{name}`")));
        }
    }
    let lineage = attempt.run.origin.lineage.clone();
    let scope = Scope::new(runner, attempt, ScopeKind::Trigger, lineage, "script".into());
    or_verdict(run_on_payload(&scope, script, input.action.params.clone()).await).map(Step::Done)
}

/// Runs `script` with the run's payload among its `params`, unless they have a member of that name.
pub async fn run_on_payload(scope: &Scope<'_>, script: &Script, params: Json) -> WorkResult<Verdict> {
    let payload = scope.attempt.input().await?.payload.clone();
    run(scope, script, params, Some(payload)).await
}

pub async fn run(
    scope: &Scope<'_>,
    script: &Script,
    params: Json,
    payload: Option<Json>,
) -> WorkResult<Verdict> {
    let attempt = scope.attempt;
    let host = ScriptHost { scope, script };
    let path = &script.path;
    let source =
        host.code(path).await?.ok_or_else(|| Failure::technical(format!("script-not-found:{path}")))?;
    let job = Job {
        path: path.to_string(),
        source,
        params,
        payload_name: payload.is_some().then(|| attempt.run.envelope.source.payload_name().to_owned()),
        payload: payload.unwrap_or_else(Json::null),
        context: context(scope),
        statement_limit: attempt.project.config.statement_limit,
        now: attempt.engine.now(),
    };
    scope.runner.scripts.run(job, script.timeout(), &host).await.map_err(|error| {
        // An engine error comes from `ScriptHost::answer`. Any other is the sandbox's own.
        Failure::Engine(error.downcast::<Error>().unwrap_or_else(|error| Error::Crashed(error.to_string())))
    })
}

fn context(scope: &Scope) -> Json {
    let run = &scope.attempt.run;
    let mut context = json!({
        "runId": run.id(),
        "attempt": run.attempt(),
        "project": run.project,
        "runAs": run.run_as,
        "trigger": run.envelope.trigger,
        "source": run.envelope.source,
        "scope": scope.kind,
        "attachments": run.attachments(),
    });
    if let Some(time) = run.origin.scheduled_at {
        context["scheduledAt"] = time.to_string().into();
    }
    Json::of(&context)
}

/// Answers the requests that a script makes from its sandbox.
struct ScriptHost<'a> {
    scope: &'a Scope<'a>,
    script: &'a Script,
}

#[async_trait]
impl Host for ScriptHost<'_> {
    fn usage(&self) -> &ScriptUsage {
        &self.scope.usage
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
            Request::Model(params) => self.ask_model(&params).await,
            Request::Tools => {
                // The script's own scope may be able to wait, but the scopes of its calls never are.
                let lineage = scope.lineage.clone();
                let of_a_call = Scope::new(scope.runner, scope.attempt, scope.kind, lineage, String::new());
                Ok(tools::list(&of_a_call))
            }
        };
        or_verdict(answered.map(Verdict::success)).map_err(|error| match error {
            // Repeating the whole script would repeat what it has done so far.
            Error::Unavailable(fault) => io::Error::other(Error::Crashed(fault.to_string())),
            error => io::Error::other(error),
        })
    }
}

impl ScriptHost<'_> {
    /// Code comes from the script's workspace or the revision, and never from what `doc_write` wrote.
    async fn code(&self, path: &InnerPath) -> WorkResult<Option<String>> {
        let attempt = self.scope.attempt;
        let bytes = match &self.script.workspace {
            Some(name) => {
                let workspace = attempt.engine.workspaces.open(&attempt.project, name);
                match workspace.file(path).await {
                    Err(Error::NotFound(why)) => {
                        return Err(Failure::technical(format!("rootdir-missing: {why}")));
                    }
                    file => file?,
                }
            }
            None => attempt.project.bundle.documents.get(path).map(|document| document.bytes.clone()),
        };
        let Some(bytes) = bytes else { return Ok(None) };
        match utf8_text(path, &bytes) {
            Ok(text) => Ok(Some(text.to_owned())),
            Err(problem) => Err(Failure::technical(format!("syntax-error: {problem}"))),
        }
    }

    /// A workspace's script may also import the project's modules.
    async fn module(&self, path: &str) -> WorkResult {
        let path: InnerPath = path.parse().map_err(Failure::business)?;
        if let Some(code) = self.code(&path).await? {
            return Ok(Json::of(&code));
        }
        match self.scope.attempt.project.bundle.text(&path) {
            Some(Ok(code)) => Ok(Json::of(&code)),
            _ => Err(Failure::business(format!("there is no module `{path}`"))),
        }
    }

    async fn ask_model(&self, params: &Json) -> WorkResult {
        let params = tools::parsed(params)?;
        llm::light::call(self.scope, params).await
    }
}
