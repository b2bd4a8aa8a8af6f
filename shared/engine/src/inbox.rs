//! Questions that runs put to people. An answer and a timeout both change the item, so one of them wins.

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, InvokerKind, RunId};

use oncue_model::definitions::workflow::task::{GateKind, Question};
use oncue_model::values::name::Name;
use oncue_model::values::time::{DAY, Rfc3339};
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::lifecycle::GRACE;
use crate::listing::{self, belonging};
use crate::ports::{Index, Key, ListQuery, Listing, Page};
use crate::records::{Record, Saved};
use crate::redactor::{Redacted, Redactor};
use crate::run::Run;
use crate::subject::RunRef;
use crate::ties::Tie;
use crate::{Engine, Error, Result};

/// Longer text is cut, so that an item always fits the store.
const TEXT_BYTES: usize = 32_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Approved(bool),
    Choice(String),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Resolution {
    Answered {
        answer: Answer,
        by: Invoker,
        /// Lets the request that answered recognise its own write.
        request: u64,
    },
    /// It timed out, or its run ended.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InboxItem {
    pub id: RunId,
    pub run: RunRef,
    pub question: Question,
    /// The segments of the permission that answering takes.
    pub permission: Vec<String>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub resolution: Option<(Time, Resolution)>,
    /// Set while hooks have yet to be told of it, or its run of its answer.
    due: Option<Time>,
    /// Whether hooks have heard of it.
    told: bool,
    pub(crate) link_key: String,
    days: u32,
}

fn key(project: &Name, id: RunId) -> Key {
    Key::new(format!("inbox/{project}/{id}"), "item")
}

fn list(project: &Name) -> String {
    format!("inbox/{project}")
}

impl Record for InboxItem {
    fn index(&self) -> Index {
        let position = listing::position(self.created_at) + &self.id.to_string();
        let listing = match self.resolution {
            None => Listing { list: list(&self.run.project), position, labels: self.run.id.to_string() },
            Some(_) => belonging(&self.run.project, &key(&self.run.project, self.id)),
        };
        let expires =
            self.resolution.as_ref().filter(|_| self.due.is_none()).map(|(at, _)| *at + DAY * self.days);
        Index { due: self.due, expires, listing: Some(listing) }
    }
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InboxView {
    pub id: RunId,
    pub run_id: RunId,
    pub project: Name,
    pub status: &'static str,
    pub kind: GateKind,
    pub title: Redacted<String>,
    pub body: Option<Redacted<String>>,
    pub assigned_to: Option<Redacted<String>>,
    pub options: Vec<String>,
    pub created_at: Rfc3339,
    pub expires_at: Option<Rfc3339>,
    pub answer: Option<Redacted<Answer>>,
    pub answered_by: Option<Invoker>,
    /// Shows the question and takes the answer. Only for an item with `assignedTo` does it ask for a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_url: Option<String>,
}

impl InboxItem {
    fn status(&self) -> &'static str {
        match self.resolution {
            None => "open",
            Some((_, Resolution::Withdrawn)) => "withdrawn",
            Some((_, Resolution::Answered { .. })) => "answered",
        }
    }

    pub fn view(&self, redactor: &Redactor) -> InboxView {
        let (answer, answered_by) = match self.resolution.clone() {
            Some((_, Resolution::Answered { answer, by, .. })) => (Some(answer), Some(by)),
            _ => (None, None),
        };
        let answer = answer.map(|answer| match answer {
            Answer::Text(text) => Redacted::own(Answer::Text(redactor.text(&text).into_inner())),
            of_the_definition => Redacted::own(of_the_definition),
        });
        InboxView {
            id: self.id,
            run_id: self.run.id,
            project: self.run.project.clone(),
            status: self.status(),
            kind: self.question.kind,
            title: redactor.text(&self.question.title),
            body: redactor.optional(&self.question.body),
            assigned_to: redactor.optional(&self.question.assigned_to),
            options: self.question.options.clone(),
            created_at: Rfc3339(self.created_at),
            expires_at: self.expires_at.map(Rfc3339),
            answer,
            answered_by,
            answer_url: None,
        }
    }

    pub fn require_to_answer(&self, invoker: &Invoker) -> Result<(), String> {
        invoker.require(&self.permission.iter().map(String::as_str).collect::<Vec<_>>())?;
        self.require_assignee(invoker)
    }

    /// The admin may answer in anyone's place.
    pub fn require_assignee(&self, invoker: &Invoker) -> Result<(), String> {
        match &self.question.assigned_to {
            Some(assignee) if *assignee != invoker.id && invoker.kind != InvokerKind::Admin => {
                Err(format!("this is assigned to `{assignee}`"))
            }
            _ => Ok(()),
        }
    }

    /// The answer with a choice in the option's own spelling.
    fn checked(&self, answer: Answer) -> Result<Answer, String> {
        let options = &self.question.options;
        match (self.question.kind, answer) {
            (GateKind::Approval, answer @ Answer::Approved(_)) => Ok(answer),
            (GateKind::Feedback, Answer::Text(text)) if text.len() <= TEXT_BYTES => Ok(Answer::Text(text)),
            (GateKind::Decision, Answer::Choice(choice))
                if let Some(option) = options
                    .iter()
                    .find(|option| **option == choice)
                    .or(options.iter().find(|option| option.eq_ignore_ascii_case(choice.trim()))) =>
            {
                Ok(Answer::Choice(option.clone()))
            }
            (GateKind::Approval, _) => Err("this is answered with `approved`: true or false".into()),
            (GateKind::Feedback, _) => {
                Err(format!("this is answered with `text` of up to {TEXT_BYTES} bytes"))
            }
            (GateKind::Decision, _) => {
                Err(format!("this is answered with `choice`, one of: {}", options.join(", ")))
            }
        }
    }
}

impl Attempt {
    /// Puts the question in the inbox, unless it is there already.
    pub async fn ask(
        &self,
        id: RunId,
        mut question: Question,
        permission: &[&str],
        expires_at: Option<Time>,
    ) -> Result<()> {
        // These are only ever shown, and stay masked even when a secret has since been replaced.
        for text in [&mut question.title].into_iter().chain(&mut question.body) {
            *text = self.redactor().text(text).cut(TEXT_BYTES);
        }
        if let Some(assignee) = &mut question.assigned_to {
            assignee.truncate(assignee.floor_char_boundary(TEXT_BYTES));
        }
        let (run, now) = (self.run.reference(), self.engine.now());
        self.tie(&id.to_string(), Tie::Question(id)).await?;
        let permission = permission.iter().map(|segment| segment.to_string()).collect();
        let item = InboxItem {
            id,
            run,
            question,
            permission,
            created_at: now,
            expires_at,
            resolution: None,
            due: Some(now + GRACE),
            told: false,
            link_key: format!("{:032x}", self.engine.ports.entropy.bits()),
            days: self.run.storage.days,
        };
        let item = self.engine.create(key(&self.run.project, id), item).await?;
        self.engine.follow_up(item).await
    }
}

impl Engine {
    pub async fn inbox_item(&self, project: &Name, id: RunId) -> Result<Option<Saved<InboxItem>>> {
        self.get(&key(project, id)).await
    }

    /// The open items, newest first.
    pub async fn inbox(
        &self,
        project: &Name,
        of_run: Option<RunId>,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Saved<InboxItem>>> {
        let before = cursor.map_or_else(|| Ok(listing::position(Time::NEVER)), listing::checked_cursor)?;
        let query = ListQuery {
            list: list(project),
            from: " ".into(),
            before,
            labels: of_run.iter().map(RunId::to_string).collect(),
            only_due: false,
            limit,
        };
        let page = self.ports.store.list(&query).await?;
        let mut items = page.items.into_iter().map(Saved::<InboxItem>::decode).collect::<Result<Vec<_>>>()?;
        items.retain(|item| item.resolution.is_none());
        Ok(Page { items, next: page.next })
    }

    /// The first answer wins. Whether `by` may give one is the caller's business.
    pub async fn answer(&self, item: &mut Saved<InboxItem>, answer: Answer, by: Invoker) -> Result<()> {
        let resolution = Resolution::Answered {
            answer: item.checked(answer).map_err(Error::Invalid)?,
            by,
            request: self.random(),
        };
        let resolve = |item: &mut InboxItem, now| {
            item.due = Some(now + GRACE);
            item.resolution.replace((now, resolution.clone())).is_none()
        };
        self.update(item, resolve).await?;
        if item.resolution.as_ref().is_none_or(|(_, found)| *found != resolution) {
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
        let Some(mut item) = self.inbox_item(project, id).await? else { return Ok(None) };
        self.update(&mut item, |item, now| item.resolution.replace((now, Resolution::Withdrawn)).is_none())
            .await?;
        Ok(Some(item))
    }

    pub(crate) async fn visit_inbox_item(&self, item: &RunRef) -> Result<()> {
        match self.inbox_item(&item.project, item.id).await? {
            Some(item) => self.follow_up(item).await,
            None => Ok(()),
        }
    }

    /// Tells hooks of an item, and its run of the answer.
    async fn follow_up(&self, mut item: Saved<InboxItem>) -> Result<()> {
        if item.due.is_none() {
            return Ok(());
        }
        if item.resolution.is_some() {
            self.nudge(&item.run).await?;
        }
        if !item.told
            && let Some(run) = self.get::<Run>(&item.run.key()).await?
        {
            self.tell(&run, Some(&item)).await?;
        }
        let followed = item.resolution.clone();
        self.update(&mut item, |item, _| {
            item.told = true;
            item.resolution == followed && item.due.take().is_some()
        })
        .await
        .map(drop)
    }
}
