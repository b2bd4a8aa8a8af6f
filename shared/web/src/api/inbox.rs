//! The inbox.

use axum::Json;
use axum::extract::Request;
use oncue_engine::Error;
use oncue_engine::inbox::{Answer, InboxView};
use oncue_model::parse::problem::Code;
use oncue_model::parse::reader::Fields;
use serde::Serialize;

use super::caller::Call;
use super::posted::Posted;
use crate::problem::Reply;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Items {
    items: Vec<InboxView>,
    cursor: Option<String>,
}

/// The open items that the caller may answer.
pub async fn list(call: Call) -> Reply<Json<Items>> {
    let (limit, cursor) = call.query.page()?;
    let project = call.project().await?;
    let page = call.engine.inbox(project.name(), call.query.get("run")?, limit, cursor.as_deref()).await?;
    let redactor = call.redactor().await?;
    let items = page.items.iter().filter(|item| item.require_to_answer(&call.invoker).is_ok());
    Ok(Json(Items {
        items: items.map(|item| call.engine.view_with_link(&project, item, &redactor)).collect(),
        cursor: page.next,
    }))
}

pub fn read_answer(fields: &mut Fields) -> Option<Answer> {
    let text = fields.get("text").and_then(|node| node.any_text());
    let given = [
        fields.flag("approved").map(Answer::Approved),
        fields.text("choice").map(Answer::Choice),
        text.map(Answer::Text),
    ];
    let (mut given, remedy) =
        (given.into_iter().flatten(), "Give exactly one of `approved`, `choice` and `text`");
    match (given.next(), given.next()) {
        (Some(answer), None) => Some(answer),
        (None, _) => fields.node.reject(Code::NoneSet, "there is no answer", remedy),
        _ => fields.node.reject(Code::MultipleSet, "there is more than one answer", remedy),
    }
}

pub async fn answer(call: Call, request: Request) -> Reply<Json<InboxView>> {
    let id = call.route.get("id")?;
    let mut item = call
        .engine
        .inbox_item(&call.route.project, id)
        .await?
        .ok_or_else(|| Error::NotFound(format!("the inbox has no item {id}")))?;
    item.require_to_answer(&call.invoker).map_err(Error::Forbidden)?;
    call.engine
        .answer(&mut item, Posted::of(request).await?.read(read_answer)?, call.invoker.clone())
        .await?;
    Ok(Json(item.view(&*call.redactor().await?)))
}
