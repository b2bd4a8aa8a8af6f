//! Everything unfinished has a due time. The sweep reads what is due and gets it going again, which
//! covers a lost message, a dead worker, a long timer and orphaned files alike.

use std::time::Duration;

use futures_util::StreamExt;
use oncue_model::Time;

use crate::lifecycle::{CLOCK_TOLERANCE, Crash, Duty};
use crate::ports::Key;
use crate::run::{Run, Standing};
use crate::schedules::Waker;
use crate::subject::{RunRef, Subject};
use crate::worker::Shift;
use crate::{Engine, Result};

const AT_ONCE: usize = 32;

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Swept {
    pub visited: usize,
    /// These stay due for the next sweep.
    pub failed: usize,
}

impl Engine {
    pub async fn sweep(&self, shift: &Shift) -> Result<Swept> {
        let now = self.now();
        let before = std::mem::replace(&mut *self.swept.lock(), now);
        // Due times that were set while the clock was ahead are too late.
        let until = if now + CLOCK_TOLERANCE < before { Time::NEVER } else { now };
        self.visit_due(until, shift, false).await
    }

    /// For a host that owns its store alone, before its workers start: every lease is of a dead
    /// process and every message is lost.
    pub async fn recover(&self) -> Result<Swept> {
        self.visit_due(Time::NEVER, &Shift::default(), true).await
    }

    async fn visit_due(&self, until: Time, shift: &Shift, restarted: bool) -> Result<Swept> {
        let (mut swept, mut cursor) = (Swept::default(), None);
        loop {
            let page = self.ports.store.due(until, cursor).await?;
            let visits = page.items.iter().filter_map(Subject::of_key).collect::<Vec<_>>().into_iter();
            let mut visits = futures_util::stream::iter(visits)
                .map(|subject| async move { (self.visit(&subject, restarted).await, subject) })
                .buffer_unordered(AT_ONCE);
            while let Some((result, subject)) = visits.next().await {
                swept.visited += 1;
                if let Err(error) = result {
                    swept.failed += 1;
                    tracing::error!(?subject, %error, "the sweep could not tend this");
                }
            }
            cursor = page.next;
            if cursor.is_none() || !shift.has_time_for(Duration::from_secs(20), self.now()) {
                return Ok(swept);
            }
        }
    }

    pub(crate) async fn visit(&self, subject: &Subject, restarted: bool) -> Result<()> {
        match subject {
            Subject::Run(run) => self.visit_run(run, restarted).await,
            Subject::Upload(run) => self.review_upload(run).await,
            Subject::Schedule { schedule, tick } => {
                self.tick(schedule, tick.map_or(Waker::Sweep, Waker::Timer)).await
            }
            Subject::Inbox(item) => self.visit_inbox_item(item).await,
            Subject::Signal(partition, sort) => self.visit_signal(&Key::new(partition, sort)).await,
            Subject::Cleanup(partition) => self.review_cleanup(partition).await,
            Subject::Definition(project, folder, name) => {
                self.follow_definition(project, *folder, name).await
            }
            Subject::Throttle { project, name, wake } => self.give_slots(project, name, *wake).await,
            Subject::FlowRules(project) => self.apply_flow_rules(project).await,
            Subject::Revision(project, revision) => self.review_revision(project, revision).await,
            Subject::Project(name) => self.visit_project(name).await,
        }
    }

    async fn visit_run(&self, name: &RunRef, restarted: bool) -> Result<()> {
        let is_due = |run: &Run, now| run.due.is_some_and(|due| due <= now);
        // The index lags, so the record has the last word.
        let Some(mut run) =
            self.get::<Run>(&name.key()).await?.filter(|run| restarted || is_due(run, self.now()))
        else {
            return Ok(());
        };
        if restarted {
            let take_back = |run: &mut Run, now| {
                let Some(lease) = run.lease.take() else { return false };
                let crash = if lease.steady_host { Crash::Worker } else { Crash::UnsteadyHost };
                if !run.status.has_ended() {
                    run.interrupt(crash, self.chance(), now);
                }
                true
            };
            self.change(&mut run, take_back).await?;
        }
        let duty = self.tend(&mut run).await?;
        self.metrics.note_wait(&run, self.now());
        if duty == Duty::Purge {
            return self.purge(&run).await;
        }
        if run.standing() == Some(Standing::Waiting) && is_due(&run, self.now()) {
            self.check_line(&run).await?;
        }
        let postpone = |run: &mut Run, now| {
            run.tally.reminders += u32::from(duty == Duty::Start);
            is_due(run, now)
        };
        self.change(&mut run, postpone).await?;
        self.remind(&run).await;
        Ok(())
    }
}
