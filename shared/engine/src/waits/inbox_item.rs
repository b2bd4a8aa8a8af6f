//! One question that a run has put to people, and its answer.

use oncue_model::Time;
use oncue_model::definitions::workflow::task::{GateKind, Question};
use oncue_model::values::envelope::{Invoker, InvokerKind, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;
use oncue_model::values::time::{DAY, Rfc3339};
use serde::{Deserialize, Serialize};

use crate::ports::{Index, Key, Listing};
use crate::project::{Redacted, Redactor};
use crate::run::RunRef;
use crate::storage::{List, Record, time_in_key};

/// Longer text is cut, so that an item always fits the store.
pub(super) const TEXT_BYTES: usize = 32_000;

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
    /// What answering takes.
    pub(super) permission: Permission,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    /// With its time.
    pub(super) resolution: Option<(Time, Resolution)>,
    /// Set while hooks have yet to be told of it, or its run of its answer.
    pub(super) due: Option<Time>,
    /// Whether hooks have heard of it.
    pub(super) told: bool,
    /// Signs the item's links.
    pub(super) link_key: String,
    /// For how many days it is kept once it is resolved.
    pub(super) days: u32,
}

impl Record for InboxItem {
    fn index(&self, key: &Key) -> Index {
        let Some((resolved_at, _)) = &self.resolution else {
            let list = List::Inbox.name(&self.run.project);
            let position = time_in_key(self.created_at) + &self.id.to_string();
            let listing = Listing { list, position, labels: self.run.id.to_string() };
            return Index { due: self.due, expires: None, listing: Some(listing) };
        };
        let expires = self.due.is_none().then(|| *resolved_at + DAY * self.days);
        Index { due: self.due, expires, listing: Some(List::Belongings.unordered_entry(key)) }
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
    /// `None` while it is open.
    pub fn resolution(&self) -> Option<&Resolution> {
        self.resolution.as_ref().map(|(_, resolution)| resolution)
    }

    pub(super) fn status(&self) -> &'static str {
        match self.resolution() {
            None => "open",
            Some(Resolution::Withdrawn) => "withdrawn",
            Some(Resolution::Answered { .. }) => "answered",
        }
    }

    pub fn view(&self, redactor: &Redactor) -> InboxView {
        let mut answer = None;
        let mut answered_by = None;
        if let Some(Resolution::Answered { answer: given, by, .. }) = self.resolution() {
            // Only a text is the person's own. A choice is one of the definition's options.
            answer = Some(Redacted::composed(match given {
                Answer::Text(text) => Answer::Text(redactor.text(text).into_inner()),
                other => other.clone(),
            }));
            answered_by = Some(by.clone());
        }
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
        invoker.require(&self.permission)?;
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
    pub(super) fn checked(&self, answer: Answer) -> Result<Answer, String> {
        let options = &self.question.options;
        match (self.question.kind, answer) {
            (GateKind::Approval, answer @ Answer::Approved(_)) => Ok(answer),
            (GateKind::Feedback, Answer::Text(text)) if text.len() <= TEXT_BYTES => Ok(Answer::Text(text)),
            (GateKind::Decision, Answer::Choice(choice))
                if let Some(option) = option_named(options, &choice) =>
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

/// The option that is spelled like `choice`, or else one that differs only in letter case.
fn option_named<'a>(options: &'a [String], choice: &str) -> Option<&'a String> {
    let exact = options.iter().find(|option| *option == choice);
    exact.or_else(|| options.iter().find(|option| option.eq_ignore_ascii_case(choice.trim())))
}
