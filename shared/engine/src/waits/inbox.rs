//! Questions that runs put to people. An answer and a timeout both change the item, so one of them wins.

use std::sync::Arc;

use oncue_model::definitions::hook::{Hook, Occasion};
use oncue_model::definitions::workflow::task::Question;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;
use oncue_model::{Json, Time};

use super::inbox_item::TEXT_BYTES;
use super::{Answer, InboxItem, Resolution};
use crate::hooks::Hooks;
use crate::ports::{ListQuery, Page};
use crate::project::{Projects, Redactor, Redactors};
use crate::run::{Run, Runs};
use crate::storage::{List, RecordKey, Saved, Storage, checked_cursor, time_in_key};
use crate::timing::GRACE;
use crate::{Error, Result};

pub struct Inbox {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) redactors: Arc<Redactors>,
    pub(crate) hooks: Arc<Hooks>,
}

impl Inbox {
    /// Puts the question in the inbox under `id`, unless it is there already.
    pub(crate) async fn ask(
        &self,
        run: &Run,
        id: RunId,
        mut question: Question,
        permission: Permission,
        expires_at: Option<Time>,
        redactor: &Redactor,
    ) -> Result<()> {
        // These are only ever shown, and stay masked even when a secret has since been replaced.
        question.title = redactor.text(&question.title).cut(TEXT_BYTES);
        question.body = question.body.map(|body| redactor.text(&body).cut(TEXT_BYTES));
        if let Some(assignee) = &mut question.assigned_to {
            assignee.truncate(assignee.floor_char_boundary(TEXT_BYTES));
        }
        let now = self.storage.now();
        let item = InboxItem {
            id,
            run: run.reference(),
            question,
            permission,
            created_at: now,
            expires_at,
            resolution: None,
            due: Some(now + GRACE),
            told: false,
            link_key: format!("{:032x}", self.storage.random_bits()),
            days: run.retention_days(),
        };
        let stored = self.storage.create(&RecordKey::InboxItem(run.project.clone(), id).into(), item).await?;
        self.follow_up(stored.into_record()).await
    }

    pub async fn item(&self, project: &Name, id: RunId) -> Result<Option<Saved<InboxItem>>> {
        self.storage.get(&RecordKey::InboxItem(project.clone(), id).into()).await
    }

    /// The open items, newest first.
    pub async fn list(
        &self,
        project: &Name,
        of_run: Option<RunId>,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Saved<InboxItem>>> {
        let query = ListQuery {
            before: cursor.map_or_else(|| Ok(time_in_key(Time::NEVER)), checked_cursor)?,
            labels: of_run.iter().map(RunId::to_string).collect(),
            ..List::Inbox.query(project, limit)
        };
        let mut page = self.storage.list::<InboxItem>(&query).await?;
        page.items.retain(|item| item.resolution.is_none());
        Ok(page)
    }

    /// The first answer wins. Whether `by` may give one is the caller's business.
    pub async fn answer(&self, item: &mut Saved<InboxItem>, answer: Answer, by: Invoker) -> Result<()> {
        let answer = item.checked(answer).map_err(Error::Invalid)?;
        let resolution = Resolution::Answered { answer, by, request: self.storage.random() };
        let resolve = |item: &InboxItem, now| {
            item.resolution.is_none().then(|| InboxItem {
                resolution: Some((now, resolution.clone())),
                due: Some(now + GRACE),
                ..item.clone()
            })
        };
        self.storage.update(item, resolve).await?;
        if item.resolution() != Some(&resolution) {
            return Err(Error::Conflict(format!("this has already been {}", item.status())));
        }
        // The answer stands, and the item stays due until its run has heard of it.
        if let Err(error) = self.follow_up(item.clone()).await {
            tracing::warn!(item = %item.id, %error, "the sweep will pass an answer on");
        }
        Ok(())
    }

    /// Closes the item unless it has been answered, and gives it as it is then.
    pub async fn withdraw(&self, project: &Name, id: RunId) -> Result<Option<Saved<InboxItem>>> {
        let Some(mut item) = self.item(project, id).await? else { return Ok(None) };
        let withdraw = |item: &InboxItem, now| {
            item.resolution
                .is_none()
                .then(|| InboxItem { resolution: Some((now, Resolution::Withdrawn)), ..item.clone() })
        };
        self.storage.update(&mut item, withdraw).await?;
        Ok(Some(item))
    }

    /// For the sweep: does what a crash has left undone for the item.
    pub(crate) async fn review(&self, project: &Name, id: RunId) -> Result<()> {
        let Some(item) = self.item(project, id).await? else { return Ok(()) };
        self.follow_up(item).await
    }

    /// Tells hooks of an item, and its run of the answer.
    async fn follow_up(&self, mut item: Saved<InboxItem>) -> Result<()> {
        if item.due.is_none() {
            return Ok(());
        }
        if item.resolution.is_some() {
            self.runs.wake(&item.run).await?;
        }
        if !item.told {
            self.tell_hooks(&item).await?;
        }
        // An answer that has come meanwhile keeps the item due.
        let followed = item.resolution.clone();
        let done = |item: &InboxItem, _| {
            (item.due.is_some() && item.resolution == followed).then(|| InboxItem {
                told: true,
                due: None,
                ..item.clone()
            })
        };
        self.storage.update(&mut item, done).await.map(drop)
    }

    async fn tell_hooks(&self, item: &InboxItem) -> Result<()> {
        let Some(run) = self.runs.read(&item.run).await? else { return Ok(()) };
        let Some(audience) = self.hooks.audience(&run, Occasion::InboxItemCreated).await? else {
            return Ok(());
        };
        let redactor = self.redactors.for_run(&run).await?;
        let without_link = Json::of(&item.view(&redactor));
        let with_link = Json::of(&self.view_with_link(&audience.project, item, &redactor));
        // Whoever may not answer gets no link to do it with.
        let event_for = |hook: &Hook| match &hook.trigger.author.invoker {
            Some(author) if item.require_to_answer(author).is_err() => without_link.clone(),
            _ => with_link.clone(),
        };
        self.hooks.tell(&audience, &run, item.id, &without_link, event_for).await
    }
}
