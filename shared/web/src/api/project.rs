//! The project as a whole: its revision, going back, and deleting it.

use axum::Json;
use oncue_engine::release::{Pointer, no_project};
use oncue_model::values::name::Name;

use super::caller::Call;
use super::operation::Accepted;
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
    revision: String,
    /// Those that a rollback goes back through, newest first.
    earlier: Vec<String>,
}

fn shown(call: &Call, pointer: Pointer) -> ProjectView {
    let status = match pointer {
        Pointer { destroying: true, .. } => ProjectStatus::Destroying,
        Pointer { due: Some(_), .. } => ProjectStatus::Reconciling,
        _ => ProjectStatus::Live,
    };
    ProjectView {
        project: call.route.project.clone(),
        status,
        revision: pointer.revision,
        earlier: pointer.earlier,
    }
}

pub async fn get(call: Call) -> Reply<Json<ProjectView>> {
    call.require(&["project", "read"])?;
    let pointer = call.engine.pointer(&call.route.project).await?;
    Ok(Json(shown(&call, pointer.ok_or_else(|| no_project(&call.route.project))?.value)))
}

pub async fn roll_back(call: Call) -> Reply<Accepted<ProjectView>> {
    call.require_admin()?;
    Ok(Accepted(shown(&call, call.engine.roll_back(&call.route.project).await?)))
}

pub async fn destroy(call: Call) -> Reply<Accepted<ProjectView>> {
    call.require_admin()?;
    Ok(Accepted(shown(&call, call.engine.destroy(&call.route.project).await?)))
}
