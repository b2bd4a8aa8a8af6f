//! Does what a run's [`Duty`] says, for whoever has come to look at it: a worker, the sweep or a dispatch.

use crate::lifecycle::{Crash, Duty, LEASE};
use crate::records::Saved;
use crate::run::{Run, Standing};
use crate::{Engine, Result};
use std::time::Duration;

impl Engine {
    /// Sends the message that the run is waiting for, if any.
    pub(crate) async fn remind(&self, run: &Run) {
        if !matches!(run.duty(self.now()), Duty::Rest | Duty::Purge) {
            self.announce_run(run, Duration::ZERO).await;
        } else if let Some(at) = run.resume_at.filter(|_| run.standing() != Some(Standing::Waiting)) {
            self.announce_run(run, at.since(self.now())).await;
        }
    }

    /// Does the run's bookkeeping, and gives the duty that is left: `Start`, `Purge` or `Rest`.
    pub(crate) async fn tend(&self, run: &mut Saved<Run>) -> Result<Duty> {
        loop {
            if !run.is_leased(self.now()) && self.presences.attend(run) {
                // The clock has jumped, or the store was out of reach, but the worker is here and alive.
                let renew = |run: &mut Run, now| {
                    let is_here = self.presences.attend(run);
                    run.lease.as_mut().filter(|_| is_here).map(|lease| lease.until = now + LEASE).is_some()
                };
                self.change(run, renew).await?;
                continue;
            }
            match run.duty(self.now()) {
                Duty::Pace => self.pace(run).await?,
                Duty::Join => self.join_line(run).await?,
                Duty::Leave => {
                    let round = run.place.clone();
                    self.leave_line(run).await?;
                    self.change(run, |run, _| {
                        run.place == round && run.stand(&[Standing::Leaving], Standing::Away)
                    })
                    .await?;
                }
                Duty::Return => drop(self.change(run, Run::come_back).await?),
                Duty::Pin => self.pin(run).await?,
                // Boxed, as it can dispatch runs, and would make the future of each caller that large.
                Duty::Settle => Box::pin(self.settle(run)).await?,
                Duty::Interrupt => {
                    let interrupt = |run: &mut Run, now| {
                        let has_lapsed = run.duty(now) == Duty::Interrupt && !self.presences.attend(run);
                        if has_lapsed {
                            run.interrupt(Crash::Worker, self.chance(), now);
                        }
                        has_lapsed
                    };
                    self.change(run, interrupt).await?;
                }
                left @ (Duty::Start | Duty::Purge | Duty::Rest) => return Ok(left),
            }
        }
    }
}
