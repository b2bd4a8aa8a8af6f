//! Checking a start, and making the record of its run.

use oncue_model::definitions::action::{Agent, Work};
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::project::Project;
use oncue_model::values::envelope::{Envelope, RunId};
use oncue_model::values::folder::Folder;
use oncue_model::values::masking::shorten;
use oncue_model::values::outcome::{Outcome, SkipReason};
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Time, Word, limits};

use super::{KeyScope, Skip, Start};
use crate::run::{End, KeyOwner, Labels, NewRun, QueueName, QueueSlot, Run};
use crate::{Error, Result, hex_digest};

const LABEL_BYTES: usize = 400;

pub(crate) fn check_key(name: &str, key: Option<&str>) -> Result<()> {
    let size = key.map_or(0, str::len);
    if size > limits::KEY_BYTES {
        return Err(Error::Invalid(format!(
            "the {name} has {size} bytes, over the limit of {}",
            limits::KEY_BYTES
        )));
    }
    Ok(())
}

/// An action that does not fit its workflow is refused to a caller. A definition has nobody to
/// refuse it to, so its run is recorded as skipped.
pub(super) fn check(project: &Project, start: &mut Start) -> Result<()> {
    check_limits(start)?;
    match check_target(project, start) {
        Err(error) if start.key_scope != KeyScope::Target && !error.is_transient() => {
            start.skip.get_or_insert(Skip { reason: SkipReason::Validation, why: error.to_string() });
            Ok(())
        }
        result => result,
    }
}

fn check_limits(start: &Start) -> Result<()> {
    check_key("idempotencyKey", start.keys.idempotency.as_deref())?;
    check_key("concurrencyKey", start.keys.concurrency.as_deref())?;
    check_key("thread", start.keys.thread.as_deref())?;
    if start.origin.depth > limits::SPAWN_DEPTH {
        return Err(Error::TooLarge(format!(
            "runs are nested deeper than the limit of {}",
            limits::SPAWN_DEPTH
        )));
    }
    if start.attachments.len() > limits::ATTACHMENTS {
        return Err(Error::TooLarge(format!(
            "there are more attachments than the limit of {}",
            limits::ATTACHMENTS
        )));
    }
    let mut filenames = start.attachments.iter().flat_map(|file| &file.filename);
    if filenames.any(|name| name.len() > limits::FILENAME_BYTES) {
        return Err(Error::Invalid(format!(
            "a file's name is over the limit of {} bytes",
            limits::FILENAME_BYTES
        )));
    }
    Ok(())
}

/// A script that is not there fails its run instead.
fn check_target(project: &Project, start: &Start) -> Result<()> {
    match &start.action.work {
        Work::Script(_) | Work::Delivery(_) => {}
        Work::Workflow(name) => {
            project.require_readable(Folder::Workflows, name).map_err(Error::unreadable)?;
            let parameters = &project.workflow(name).map_err(Error::NotFound)?.parameters;
            if !parameters.0.is_empty() {
                let given = start.action.params_with(start.source.payload_name(), &start.payload);
                parameters.apply(&given).map_err(Error::Invalid)?;
            }
        }
        Work::Recipe(call) => {
            if let Agent::Recipe(name) = &call.agent {
                project.require_readable(Folder::Recipes, name).map_err(Error::unreadable)?;
                project.recipe(name, call.connection_profile.as_deref()).map_err(Error::NotFound)?;
            }
        }
    }
    Ok(())
}

/// Names the record that claims the envelope's idempotency key.
fn claim_name(start: &Start, envelope: &Envelope) -> Option<String> {
    let key = envelope.idempotency_key.as_deref()?;
    let target = &envelope.target.to_string();
    let trigger = &envelope.trigger.to_string();
    let KeyOwner { kind, id: caller } = &start.origin.key_owner(start.invoker.as_ref());
    Some(match start.key_scope {
        KeyScope::Target | KeyScope::Recipe => hex_digest(&[target, start.source.word(), kind, caller, key]),
        KeyScope::DefinitionAndCaller => hex_digest(&[trigger, kind, caller, key]),
        // Two recipes may have the same cron trigger.
        KeyScope::Tick | KeyScope::Backfill if matches!(start.trigger, TriggerId::RecipeCron(_)) => {
            hex_digest(&[target, trigger, key])
        }
        KeyScope::Definition | KeyScope::Tick | KeyScope::Backfill => hex_digest(&[trigger, key]),
    })
}

/// A run stands in one key queue at most: that of its key, or else of its thread, or else of its webhook.
fn slot(start: &Start, envelope: &Envelope) -> Option<QueueSlot> {
    let slot = |queue, limit| Some(QueueSlot { queue, limit, round: 0 });
    if start.skip.is_some() {
        None
    } else if envelope.concurrency_key.is_some() {
        slot(QueueName::ConcurrencyKey, start.concurrency_limit)
    } else if let Some(thread) = Run::thread_name_of(start.action.work.kind(), envelope, &start.origin) {
        slot(QueueName::Thread(thread), 1)
    } else {
        slot(start.webhook_queue.clone()?, start.concurrency_limit)
    }
}

fn labels(work: &Work) -> Labels {
    let Work::Recipe(call) = work else { return Labels::default() };
    let label = |text: &Option<String>| text.as_ref().map(|text| shorten(text, LABEL_BYTES));
    Labels { process_name: label(&call.process_name), title: label(&call.title) }
}

pub(super) fn new_run(project: &Project, start: &Start, id: RunId, watched: bool, now: Time) -> Run {
    let work = &start.action.work;
    let unless_empty = |key: &Option<String>| key.clone().filter(|key| !key.is_empty());
    let envelope = Envelope {
        id,
        received_at: now,
        target: work.target(),
        trigger: start.trigger.clone(),
        source: start.source,
        idempotency_key: unless_empty(&start.keys.idempotency),
        concurrency_key: unless_empty(&start.keys.concurrency),
        thread: unless_empty(&start.keys.thread),
        invoker: start.invoker.clone(),
    };
    let end = match (&start.skip, work) {
        (Some(Skip { reason, why }), _) => Some(End::skipped(*reason, why, now)),
        (None, Work::Delivery(_)) => Some(End::without_output(Outcome::Success, now)),
        (None, _) => None,
    };
    Run::new(NewRun {
        project: project.name().clone(),
        revision: project.revision.clone(),
        kind: work.kind(),
        run_as: start.action.run_as.clone().or_else(|| project.config.owner.clone()),
        origin: start.origin.clone(),
        labels: labels(work),
        at_most_once: start.recovery.on_crash == OnCrash::Fail,
        flow: start.flow.clone(),
        slot: slot(start, &envelope),
        watched,
        retention_days: project.config.retention_days,
        claim: claim_name(start, &envelope),
        warnings: start.warnings.clone(),
        end,
        envelope,
    })
}
