//! `gate_task`.

use oncue_engine::waits::{Answer, Resolution};
use oncue_model::Json;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::task::{Gate, Question};
use oncue_model::expression::template::Template;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::values::permission::Permission;

use super::task::{Poll, TaskContext};
use crate::failure::WorkResult;

async fn question(context: &TaskContext<'_>, gate: &Gate) -> WorkResult<Question> {
    let expressions = [&gate.title]
        .into_iter()
        .chain(&gate.body)
        .chain(&gate.assigned_to)
        .flat_map(Template::expressions)
        .collect();
    context
        .evaluate(expressions, |scope| {
            let body = gate.body.as_ref().map(|body| body.text(scope)).transpose()?;
            // An assignee that comes out empty must not open the gate to everyone.
            let assigned_to = gate.assigned_to.as_ref().map(|assignee| assignee.key(scope)).transpose()?;
            Ok(Question {
                kind: gate.kind,
                title: gate.title.text(scope)?,
                body,
                assigned_to,
                options: gate.options.clone(),
            })
        })
        .await
}

fn task_end(answer: &Answer, by: &str) -> TaskEnd {
    let output = |field, value| Json::object([(field, value), ("answeredBy", Json::of(by))]);
    match answer {
        Answer::Approved(true) => TaskEnd::well("approved", output("approved", Json::of(&true))),
        Answer::Approved(false) => TaskEnd {
            word: "rejected".into(),
            verdict: Verdict::new(Outcome::HumanRejected, output("approved", Json::of(&false))),
            is_final: false,
        },
        Answer::Choice(choice) => TaskEnd::well(choice, output("choice", Json::of(choice))),
        Answer::Text(text) => TaskEnd::well("success", output("text", Json::of(text))),
    }
}

pub async fn poll(context: &TaskContext<'_>, gate: &Gate) -> WorkResult<Poll> {
    let attempt = context.scope.attempt;
    let engine = &attempt.engine;
    let project = &attempt.run.project;
    let id = attempt.derived_id(&context.scope.step);
    let item = if context.expired {
        engine.inbox.withdraw(project, id).await?
    } else {
        engine.inbox.item(project, id).await?
    };
    if let Some(item) = &item {
        match item.resolution() {
            Some(Resolution::Answered { answer, by, .. }) => {
                return Ok(Poll::Ended(task_end(answer, &by.id)));
            }
            Some(Resolution::Withdrawn) => return Ok(Poll::timed_out()),
            None => {}
        }
    } else if !context.expired {
        let question = question(context, gate).await?;
        attempt.ask(id, question, Permission::AnswerInbox, context.deadline()).await?;
    }
    Ok(context.wait())
}
