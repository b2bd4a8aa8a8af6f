//! The project as a whole: its revision, going back, and deleting it.

use oncue_engine::project::{Pointer, no_project};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;
use oncue_model::values::revision::RevisionId;

use crate::operation::{Accepted, Caller, Done};
use crate::problem::Reply;

oncue_model::words! {
    enum ProjectStatus {
        Live = "live",
        Reconciling = "reconciling",
        Destroying = "destroying",
    }
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct ProjectView {
    project: Name,
    status: ProjectStatus,
    revision: RevisionId,
    /// Those that a rollback goes back through, newest first.
    earlier: Vec<RevisionId>,
}

impl ProjectView {
    fn new(project: Name, pointer: Pointer) -> Self {
        let status = match pointer {
            Pointer { destroying: true, .. } => ProjectStatus::Destroying,
            Pointer { due: Some(_), .. } => ProjectStatus::Reconciling,
            _ => ProjectStatus::Live,
        };
        Self { project, status, revision: pointer.revision, earlier: pointer.earlier }
    }
}

pub async fn get(caller: Caller, _: ()) -> Reply<Done<ProjectView>> {
    caller.require(&Permission::ReadProject)?;
    let pointer = caller.engine.projects.pointer(&caller.project_name).await?;
    let pointer = pointer.ok_or_else(|| no_project(&caller.project_name))?;
    Ok(Done(ProjectView::new(caller.project_name, pointer.into_inner())))
}

pub async fn roll_back(caller: Caller, _: ()) -> Reply<Accepted<ProjectView>> {
    caller.require_admin()?;
    let pointer = caller.engine.publisher.roll_back(&caller.project_name).await?;
    Ok(Accepted(ProjectView::new(caller.project_name, pointer)))
}

pub async fn destroy(caller: Caller, _: ()) -> Reply<Accepted<ProjectView>> {
    caller.require_admin()?;
    let pointer = caller.engine.publisher.destroy(&caller.project_name).await?;
    Ok(Accepted(ProjectView::new(caller.project_name, pointer)))
}
