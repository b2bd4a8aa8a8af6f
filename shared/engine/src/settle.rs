//! Ending a run from outside, and what follows once a run has ended.

use std::time::Duration;

use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::Status;

use crate::records::Saved;
use crate::run::Run;
use crate::{Engine, Error, Result};

/// How long a caller's cancel spends on the run's descendants. Settling the run reaches the rest.
const CANCELLING: Duration = Duration::from_secs(10);

impl Engine {
    /// Cancels the run, and fails if it ended some other way or was cancelled before.
    pub async fn cancel(&self, run: &mut Saved<Run>) -> Result<()> {
        let was_going = !run.status.has_ended();
        self.stop(run).await?;
        if !was_going || run.status != Status::Cancelled {
            return Err(Error::Conflict(format!("run {} has already ended as {}", run.id(), run.status)));
        }
        tokio::time::timeout(CANCELLING, self.cancel_descendants(run)).await.ok();
        Ok(())
    }

    /// Cancels the run, unless it has ended. A worker that is executing it notices by itself, and settles it.
    pub async fn stop(&self, run: &mut Saved<Run>) -> Result<()> {
        if self.change(run, Run::cancel).await? {
            self.remind(run).await;
        }
        Ok(())
    }

    /// Each step is harmless to repeat, and the run stays due until the last is done.
    pub(crate) async fn settle(&self, run: &mut Saved<Run>) -> Result<()> {
        if run.place.is_some() {
            self.leave_line(run).await?;
        }
        if run.kind != ActionType::Script && (run.status != Status::Completed || run.tally.retries > 0) {
            self.cut_ties(run).await?;
        }
        if let Some(parent) = run.origin.parent.filter(|_| run.origin.awaited) {
            self.nudge(&run.reference().with_id(parent)).await?;
        }
        if run.origin.scheduled_at.is_some() && run.status == Status::Completed {
            self.note_success(run).await?;
        }
        if (run.watched || run.kind != ActionType::Script) && !run.origin.silent {
            self.tell(run, None).await?;
        }
        let settled = |run: &mut Run, _| {
            run.lease = None;
            std::mem::take(&mut run.unsettled)
        };
        self.change(run, settled).await.map(drop)
    }
}
