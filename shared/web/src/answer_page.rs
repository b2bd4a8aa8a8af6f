//! The page behind an inbox item's link. Opening it changes nothing, as chat services open every link
//! that they see.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use maud::{DOCTYPE, Markup, html};
use oncue_engine::waits::{Answer, InboxItem, InboxView};
use oncue_engine::{Engine, Error};
use oncue_model::definitions::workflow::task::GateKind;
use oncue_model::values::envelope::Invoker;
use oncue_model::values::name::Name;

use crate::Routes;
use crate::auth::authenticate;
use crate::operation::ReceivedBody;
use crate::problem::{Problem, Reply};
use crate::request::{Query, Route, bearer_token};

pub fn routes() -> Routes {
    Routes::new().route("/inbox/{id}/link", get(serve).post(serve))
}

fn page(status: StatusCode, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "oncue" }
                link rel="stylesheet" href="../../console/answer.css";
            }
            body { main { (content) } }
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'",
        ),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, page.into_string()).into_response()
}

fn question(question: InboxView) -> Markup {
    let token = html! {
        @if let Some(assignee) = &question.assigned_to {
            // Enter in a field presses a form's first button, which must not be one that answers.
            button hidden disabled {}
            label {
                "This is assigned to " (**assignee) ". Your token: "
                input type="password" name="token" required;
            }
        }
    };
    html! {
        h1 { (*question.title) }
        @if let Some(body) = &question.body { p.body { (**body) } }
        @match (question.answer.as_deref(), question.kind) {
            (Some(Answer::Approved(true)), _) => p role="status" { "This has been approved." },
            (Some(Answer::Approved(false)), _) => p role="status" { "This has been rejected." },
            (Some(Answer::Choice(text) | Answer::Text(text)), _) => p.body role="status" {
                "This has been answered: " (text)
            },
            _ if question.status != "open" => p role="status" {
                "This has been withdrawn: it timed out, or its run ended."
            },
            (None, GateKind::Approval) => form method="post" {
                (token)
                button name="approved" value="true" { "Approve" }
                button name="approved" value="false" { "Reject" }
            },
            (None, GateKind::Decision) => form method="post" {
                (token)
                @for option in &question.options { button name="choice" value=(option) { (option) } }
            },
            (None, GateKind::Feedback) => form method="post" {
                textarea name="text" aria-label="Your answer" rows="6" required {}
                (token)
                button { "Send" }
            },
        }
    }
}

/// The link may have been posted where many can see it, so an assignee has to show a token as well.
async fn assignee(
    engine: &Engine,
    project: &Name,
    item: &InboxItem,
    token: Option<String>,
) -> Reply<Invoker> {
    let token = token.ok_or_else(|| {
        Problem::unauthorized("this question is assigned to someone, and takes their `token`")
    })?;
    let invoker = authenticate(engine, project, Some(token.trim())).await?.invoker;
    item.require_assignee(&invoker).map_err(Error::Forbidden)?;
    Ok(invoker)
}

/// Takes the answer if the request is a POST, and gives the question as it then stands.
async fn show_or_answer(engine: &Engine, route: &Route, request: Request) -> Reply<Markup> {
    let query = Query::of(request.uri());
    let item = engine.inbox.item(&route.project, route.get("id")?).await?;
    let mut item = item.ok_or_else(|| Error::NotFound("this question is gone".into()))?;
    let expires = query.get("expires")?.unwrap_or(0);
    let signature = query.get::<String>("signature")?.unwrap_or_default();
    let link_holder = item.holder_of_link(expires, &signature, engine.now())?;
    if request.method() == Method::POST {
        let header_token = bearer_token(request.headers()).map(String::from);
        let mut form = ReceivedBody::<Answer>::of_form(request.into_body()).await?;
        let token = form.take_text("token").or(header_token);
        let answered_by = match item.question.assigned_to {
            Some(_) => assignee(engine, &route.project, &item, token).await?,
            None => link_holder,
        };
        engine.inbox.answer(&mut item, form.read()?, answered_by).await?;
    }
    let redactor = engine.redactors.for_project(&route.project).await?;
    Ok(question(item.view(&redactor)))
}

async fn serve(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Response {
    match show_or_answer(&engine, &route, request).await {
        Ok(content) => page(StatusCode::OK, content),
        Err(problem) => {
            let content = html! {
                h1 { "Nothing was answered" }
                p role="alert" { "The reason: " (problem.detail) "." }
            };
            page(problem.status_code(), content)
        }
    }
}
