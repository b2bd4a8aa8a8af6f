//! Listing and answering the questions that runs wait on.

use oncue_engine::Error;
use oncue_engine::waits::{Answer, InboxView};
use oncue_model::parse::problem::Code;
use oncue_model::parse::reader::Fields;
use oncue_model::values::envelope::RunId;
use serde::Serialize;

use crate::operation::{
    BodyFields, Caller, Deferred, Done, Field, PageCursor, PageSize, Trimmed, body_fields, request,
};
use crate::problem::Reply;

request! {
    pub struct ListQuestions {
        query {
            run: Deferred<Option<RunId>>,
            limit: PageSize,
            cursor: PageCursor,
        }
    }
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Items {
    pub items: Vec<InboxView>,
    cursor: Option<String>,
}

/// The open items that the caller may answer.
pub async fn list(caller: Caller, request: ListQuestions) -> Reply<Done<Items>> {
    let project = caller.project().await?;
    let cursor = request.cursor.0.as_deref();
    let page = caller.engine.inbox.list(project.name(), request.run?, request.limit.0, cursor).await?;
    let redactor = caller.redactor().await?;
    let answerable = page.items.iter().filter(|item| item.require_to_answer(&caller.invoker).is_ok());
    let items =
        answerable.map(|item| caller.engine.inbox.view_with_link(&project, item, &redactor)).collect();
    Ok(Done(Items { items, cursor: page.next }))
}

request! {
    pub struct AnswerQuestion {
        path { id: RunId, }
        body: Answer,
    }
}

body_fields! {
    struct AnswerFields {
        text: Option<String> = "text",
        approved: Option<bool> = "approved",
        choice: Option<Trimmed> = "choice",
    }
}

impl BodyFields for Answer {
    fn fields() -> Vec<Field> {
        AnswerFields::fields()
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        let AnswerFields { text, approved, choice } = AnswerFields::read(fields)?;
        let remedy = "Give exactly one of `approved`, `choice` and `text`";
        match (approved, choice, text) {
            (Some(approved), None, None) => Some(Self::Approved(approved)),
            (None, Some(choice), None) => Some(Self::Choice(choice.0)),
            (None, None, Some(text)) => Some(Self::Text(text)),
            (None, None, None) => fields.node.reject(Code::NoneSet, "there is no answer", remedy),
            _ => fields.node.reject(Code::MultipleSet, "there is more than one answer", remedy),
        }
    }
}

pub async fn answer(caller: Caller, request: AnswerQuestion) -> Reply<Done<InboxView>> {
    let id = request.id;
    let item = caller.engine.inbox.item(&caller.project_name, id).await?;
    let mut item = item.ok_or_else(|| Error::NotFound(format!("the inbox has no item {id}")))?;
    item.require_to_answer(&caller.invoker).map_err(Error::Forbidden)?;
    let body = request.body.receive().await?;
    caller.engine.inbox.answer(&mut item, body.read()?, caller.invoker.clone()).await?;
    let redactor = caller.redactor().await?;
    Ok(Done(item.view(&redactor)))
}
