//! Who is calling. Every handler of the API takes a [`Call`], so none can forget to ask.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use oncue_engine::records::Saved;
use oncue_engine::redactor::Redactor;
use oncue_engine::run::Run;
use oncue_engine::subject::RunRef;
use oncue_engine::{Engine, Error};
use oncue_model::project::Project;
use oncue_model::values::envelope::{Invoker, InvokerKind, Source};

use super::inner::Vouched;
use super::query::{Known, Query};
use super::tokens::authenticate;
use crate::problem::{Problem, Reply};
use crate::request::{Route, bearer_token};

/// An authenticated request.
pub struct Call {
    pub engine: Arc<Engine>,
    pub route: Route,
    pub query: Query,
    pub invoker: Invoker,
    /// How the caller came.
    pub source: Source,
}

impl FromRequestParts<Arc<Engine>> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Reply<Self> {
        let route = Route::from_request_parts(parts, engine).await?;
        let Vouched { invoker, source } = match parts.extensions.remove() {
            Some(vouched) => vouched,
            None => {
                let session = authenticate(engine, &route.project, bearer_token(&parts.headers)).await?;
                Vouched { invoker: session.invoker, source: Source::Http }
            }
        };
        let query = Query::of(&parts.uri);
        parts.extensions.get().map_or(Ok(()), |Known(names)| query.only(names))?;
        Ok(Self { engine: engine.clone(), route, query, invoker, source })
    }
}

impl Call {
    pub async fn project(&self) -> Reply<Arc<Project>> {
        Ok(self.engine.project(&self.route.project).await?)
    }

    pub async fn redactor(&self) -> Reply<Arc<Redactor>> {
        Ok(self.engine.redactor(&self.route.project).await?)
    }

    /// For a caller who may read its definitions.
    pub async fn readable_project(&self) -> Reply<Arc<Project>> {
        self.require(&["project", "read"])?;
        self.project().await
    }

    pub fn require(&self, permission: &[&str]) -> Reply<()> {
        Ok(self.invoker.require(permission).map_err(Error::Forbidden)?)
    }

    pub fn require_admin(&self) -> Reply<()> {
        let refusal = || Error::Forbidden("this takes the admin token".into()).into();
        (self.invoker.kind == InvokerKind::Admin).then_some(()).ok_or_else(refusal)
    }

    /// The run that the path names, if the caller may `read`, `cancel` or `replay` it. One that the
    /// caller may not even read is not found.
    pub async fn run(&self, verb: &str) -> Reply<Saved<Run>> {
        let name = RunRef { project: self.route.project.clone(), id: self.route.get("id")? };
        match self.engine.find_run(&name).await? {
            Some(run) if run.is_open_to(&self.invoker, verb) => Ok(run),
            Some(run) if run.is_open_to(&self.invoker, "read") => self.require(&["run", verb]).map(|()| run),
            _ => Err(Error::NotFound(format!("there is no run {}", name.id)).into()),
        }
    }
}
