//! Who is calling. Every operation takes a [`Caller`], so none can run without authentication.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use oncue_engine::project::Redactor;
use oncue_engine::run::{Run, RunRef};
use oncue_engine::{Engine, Error, Saved};
use oncue_model::project::Project;
use oncue_model::values::envelope::{Invoker, InvokerKind, RunId, Source};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;

use crate::auth::authenticate;
use crate::problem::{Problem, Reply};
use crate::request::{Route, bearer_token};

/// Someone who has been authenticated for a project.
#[derive(Clone)]
pub struct Caller {
    pub engine: Arc<Engine>,
    pub project_name: Name,
    pub invoker: Invoker,
    /// The source of the runs that this caller starts.
    pub source: Source,
}

impl FromRequestParts<Arc<Engine>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Reply<Self> {
        let project_name = Route::from_request_parts(parts, engine).await?.project;
        let session = authenticate(engine, &project_name, bearer_token(&parts.headers)).await?;
        Ok(Self { engine: engine.clone(), project_name, invoker: session.invoker, source: Source::Http })
    }
}

impl Caller {
    /// The project's live revision.
    pub async fn project(&self) -> Reply<Arc<Project>> {
        Ok(self.engine.projects.get(&self.project_name).await?)
    }

    /// The same, if the caller may read its definitions.
    pub async fn readable_project(&self) -> Reply<Arc<Project>> {
        self.require(&Permission::ReadProject)?;
        self.project().await
    }

    pub async fn redactor(&self) -> Reply<Arc<Redactor>> {
        Ok(self.engine.redactors.for_project(&self.project_name).await?)
    }

    pub fn require(&self, permission: &Permission) -> Reply<()> {
        Ok(self.invoker.require(permission).map_err(Error::Forbidden)?)
    }

    pub fn require_admin(&self) -> Reply<()> {
        if self.invoker.kind != InvokerKind::Admin {
            return Err(Error::Forbidden("this takes the admin token".into()).into());
        }
        Ok(())
    }

    /// The run, if the caller has `permission` for it. One that the caller may not even read is not found.
    pub async fn run(&self, id: RunId, permission: Permission) -> Reply<Saved<Run>> {
        let reference = RunRef { project: self.project_name.clone(), id };
        match self.engine.runs.find(&reference).await? {
            Some(run) if run.is_open_to(&self.invoker, &permission) => Ok(run),
            Some(run) if run.is_open_to(&self.invoker, &Permission::ReadRuns) => {
                self.require(&permission)?;
                Ok(run)
            }
            _ => Err(Error::NotFound(format!("there is no run {id}")).into()),
        }
    }
}
