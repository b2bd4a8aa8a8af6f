//! How a run takes over from the earlier run that it resumes.

use oncue_engine::dispatch::{refusal_to_resume, resumed_already};
use oncue_engine::run::{Level, Run};
use oncue_engine::worker::Attempt;
use oncue_engine::{Error, Result};
use oncue_model::Json;
use oncue_model::values::outcome::Status;

/// The run that this one resumes, if it resumes one.
async fn earlier_run(attempt: &Attempt) -> Result<Option<Run>> {
    if attempt.run.origin.resumes.is_none() {
        return Ok(None);
    }
    attempt.engine.replays.last_that_began(attempt.run.clone()).await.map(Some)
}

/// The output of the run that this one resumes, if that run succeeded and so left nothing to do.
pub async fn earlier_output(attempt: &Attempt) -> Result<Option<Json>> {
    if attempt.run.checkpoint().is_none()
        && let Some(earlier) = earlier_run(attempt).await?
        && earlier.status() == Status::Completed
        && let Some(end) = earlier.end()
    {
        attempt.log(Level::Info, &format!("run {} has done this already", earlier.id()));
        return attempt.engine.run_data.fetch(&earlier.reference(), end.result()).await.map(Some);
    }
    Ok(None)
}

/// Claims the run that this one resumes, if it resumes one, so that no other run goes on from it.
///
/// Fails if going on from that run is not safe, and has not been forced.
pub async fn claim_earlier_run(attempt: &Attempt) -> Result<Option<Run>> {
    let Some(earlier) = earlier_run(attempt).await? else { return Ok(None) };
    let Attempt { engine, run, project, .. } = attempt;
    // A parent waits for its children to stop before it resumes them. A resume by hand has no parent, so
    // nothing has waited for it.
    if earlier.origin.parent.is_none() && !earlier.has_ended() {
        return Err(Error::Conflict(format!("{}. Try again when it has ended", resumed_already(&earlier))));
    }
    if let Some(objection) = engine.replays.objection_to_resuming(&earlier, project).await?
        && !run.origin.forced
    {
        return Err(Error::Conflict(refusal_to_resume(&objection)));
    }
    if let Some(other) = engine.replays.claim_resumption(&earlier, run.id()).await?
        && !run.origin.forced
    {
        return Err(Error::Conflict(refusal_to_resume(&resumed_already(&other))));
    }
    Ok(Some(earlier))
}
