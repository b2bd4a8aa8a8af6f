//! Where an attempt picks a workflow up: at its start, at its checkpoint, or back at the task that failed.

use oncue_engine::run::Run;
use oncue_engine::worker::Attempt;
use oncue_engine::{Error, Result};
use oncue_model::definitions::action::Action;
use oncue_model::definitions::workflow::Workflow;
use oncue_model::definitions::workflow::resume::Try;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::DAY;

use super::checkpoint::Checkpoint;
use crate::resume::claim_earlier_run;

pub struct StartingPoint {
    pub checkpoint: Checkpoint,
    /// It has just been rewound, and must be saved before a task begins.
    pub is_unsaved: bool,
}

pub async fn starting_point(attempt: &Attempt, workflow: &Workflow) -> Result<StartingPoint> {
    let run = &attempt.run;
    let now = attempt.engine.now();
    if let Some(checkpoint) = attempt.engine.run_data.checkpoint::<Checkpoint>(run).await? {
        let is_retry = checkpoint.retries.is_some_and(|retries| retries < run.retries());
        let checkpoint = if is_retry { checkpoint.rewound(run, workflow, now)? } else { checkpoint };
        return Ok(StartingPoint { checkpoint, is_unsaved: is_retry });
    }
    if let Some(earlier) = claim_earlier_run(attempt).await? {
        let checkpoint = take_over_checkpoint(attempt, workflow, &earlier).await?;
        return Ok(StartingPoint { checkpoint, is_unsaved: true });
    }
    let mut checkpoint = Checkpoint::new(&workflow.start, now);
    if run.retries() > 0 {
        checkpoint.follows = Some(run.id());
    }
    Ok(StartingPoint { checkpoint, is_unsaved: false })
}

/// The checkpoint of `earlier`, moved back to the task that failed, with its values copied to this run.
async fn take_over_checkpoint(attempt: &Attempt, workflow: &Workflow, earlier: &Run) -> Result<Checkpoint> {
    let engine = &attempt.engine;
    let reference = earlier.reference();
    let last = engine.run_data.checkpoint::<Checkpoint>(earlier).await?;
    let last = last.unwrap_or_else(|| Checkpoint::new(&workflow.start, engine.now()));
    let mut checkpoint = last.rewound(earlier, workflow, engine.now())?;
    checkpoint.first_run.get_or_insert((earlier.id(), earlier.envelope.received_at));
    for stored in checkpoint.values.values_mut() {
        let value = engine.run_data.fetch(&reference, stored).await?;
        *stored = attempt.store(&value).await?;
    }
    Ok(checkpoint)
}

/// The child that an earlier try of this task started with the same action. `suffix` tells a map's children
/// apart.
pub async fn earlier_child(
    attempt: &Attempt,
    checkpoint: &Checkpoint,
    suffix: &str,
    action: &Action,
) -> Result<Option<RunId>> {
    let engine = &attempt.engine;
    for Try { run, retries, step, began } in &checkpoint.earlier_tries {
        let id = Run::derived_id(*run, *retries, &format!("{step}{suffix}"));
        if let Some(child) = engine.runs.find(&attempt.run.reference().with_id(id)).await?
            && child.status() != Status::Skipped
        {
            let earlier_action = engine.run_data.input(&child).await?.action;
            if earlier_action.work != action.work || !earlier_action.params.means(&action.params) {
                return Ok(None);
            }
            return latest_resume_by_hand(attempt, child.into_inner()).await.map(Some);
        }
        if *began + DAY * attempt.run.retention_days() <= engine.now() {
            let why = "the task began before `retentionDays` ago, so which of its children succeeded is no \
                       longer known";
            return Err(Error::NotFound(why.into()));
        }
    }
    Ok(None)
}

/// The last of the runs that have resumed `child` by hand, one after another, or else `child` itself.
async fn latest_resume_by_hand(attempt: &Attempt, child: Run) -> Result<RunId> {
    let mut latest = child;
    while let Some(next) = attempt.engine.replays.resumed_by(&latest).await?
        && next.origin.parent.is_none()
    {
        latest = next;
    }
    Ok(latest.id())
}
