//! Checking a start, and making the record of its run.

use crate::log::{Event, Level, Log};
use crate::run::{End, KeyOwner, Place, Run, Standing, Storage, Tally};
use crate::start::{Claim, Start};
use crate::stored::Stored;
use crate::{Error, Result, digest};
use oncue_model::definitions::action::{ActionType, Agent, Work};
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::project::Project;
use oncue_model::values::envelope::{Envelope, RunId};
use oncue_model::values::folder::Folder;
use oncue_model::values::masking::shorten;
use oncue_model::values::outcome::{Outcome, SkipReason, Status};
use oncue_model::{Json, Time, Word, limits};

pub(crate) fn check_key(name: &str, key: Option<&str>) -> Result<()> {
    match key.map(str::len).filter(|size| *size > limits::KEY_BYTES) {
        Some(size) => Err(Error::Invalid(format!(
            "the {name} has {size} bytes, over the limit of {}",
            limits::KEY_BYTES
        ))),
        None => Ok(()),
    }
}

/// An action that does not fit its workflow is refused to a caller. A definition has nobody to
/// refuse it to, so its run is recorded as skipped.
pub(crate) fn check(project: &Project, start: &mut Start) -> Result<()> {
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
    if start
        .attachments
        .iter()
        .flat_map(|file| &file.filename)
        .any(|name| name.len() > limits::FILENAME_BYTES)
    {
        return Err(Error::Invalid(format!(
            "a file's name is over the limit of {} bytes",
            limits::FILENAME_BYTES
        )));
    }
    match fits(project, start) {
        Err(error) if start.claim != Claim::Target && !error.is_transient() => {
            start.skip = start.skip.take().or(Some((SkipReason::Validation, error.to_string())))
        }
        result => result?,
    }
    Ok(())
}

/// A script that is not there fails its run instead.
fn fits(project: &Project, start: &Start) -> Result<()> {
    match &start.action.work {
        Work::Script(_) | Work::Delivery(_) => Ok(()),
        Work::Workflow(name) => {
            project.require_readable(Folder::Workflows, name).map_err(Error::Unreadable)?;
            let parameters = &project.workflow(name).map_err(Error::NotFound)?.parameters;
            let given = || start.action.params_with(start.source.payload_name(), &start.payload);
            if parameters.0.is_empty() {
                Ok(())
            } else {
                parameters.apply(&given()).map(drop).map_err(Error::Invalid)
            }
        }
        Work::Recipe(call) => match &call.agent {
            Agent::Recipe(name) => {
                project.require_readable(Folder::Recipes, name).map_err(Error::Unreadable)?;
                project.recipe(name, call.connection_profile.as_deref()).map(drop).map_err(Error::NotFound)
            }
            Agent::Engine(_) => Ok(()),
        },
    }
}

pub(crate) fn new_run(project: &Project, start: &Start, id: RunId, watched: bool, now: Time) -> Run {
    let given = |key: &Option<String>| key.clone().filter(|key| !key.is_empty());
    let envelope = Envelope {
        id,
        received_at: now,
        target: start.action.work.target(),
        trigger: start.trigger.clone(),
        source: start.source,
        idempotency_key: given(&start.keys.idempotency),
        concurrency_key: given(&start.keys.concurrency),
        thread: given(&start.keys.thread),
        invoker: start.invoker.clone(),
    };
    let claim = envelope.idempotency_key.as_deref().map(|key| {
        let KeyOwner { kind, id: caller } = &start.origin.key_owner(start.invoker.as_ref());
        let bits = match start.claim {
            Claim::Target | Claim::Recipe => {
                digest(&[&envelope.target, start.source.word(), kind, caller, key])
            }
            Claim::DefinitionAndCaller => digest(&[&start.trigger, kind, caller, key]),
            // Two recipes may have the same cron trigger.
            Claim::Tick | Claim::Backfill if start.trigger.starts_with("cron:") => {
                digest(&[&envelope.target, &start.trigger, key])
            }
            Claim::Definition | Claim::Tick | Claim::Backfill => digest(&[&start.trigger, key]),
        };
        format!("{bits:032x}")
    });
    // An agent's thread is a line too, unless the run has a key of its own.
    let thread = || {
        crate::threads::name(&envelope, &start.origin)
            .filter(|_| start.action.work.kind() == ActionType::Recipe)
    };
    let place = match envelope.concurrency_key {
        _ if start.skip.is_some() => None,
        Some(_) => Some((None, start.concurrency_limit)),
        None => thread()
            .map(|thread| (Some(thread), 1))
            .or(start.line.clone().map(|line| (Some(line), start.concurrency_limit))),
    };
    let label = |text: &Option<String>| text.as_ref().map(|text| shorten(text, 400));
    let labels = if let Work::Recipe(call) = &start.action.work {
        (label(&call.process_name), label(&call.title))
    } else {
        (None, None)
    };
    let mut run = Run {
        project: project.name().clone(),
        revision: project.revision.clone(),
        envelope,
        kind: start.action.work.kind(),
        run_as: start.action.run_as.clone().or_else(|| project.config.owner.clone()),
        origin: start.origin.clone(),
        files: Vec::new(),
        status: Status::Queued,
        attempt: 0,
        started_at: None,
        end: None,
        log: Log::default(),
        progress: None,
        labels,
        usage: Default::default(),
        flow: start.flow.clone(),
        place: place.map(|(line, limit)| Place { line, limit, standing: Standing::Joining, round: 0 }),
        lease: None,
        resume_at: None,
        nudged: false,
        backing_off: false,
        winding_down: false,
        watched,
        due: None,
        tally: Tally::default(),
        at_most_once: start.recovery.on_crash == OnCrash::Fail,
        unsettled: false,
        storage: Storage {
            days: project.config.retention_days,
            claim,
            pinned: false,
            spread: start.action.work.kind() != ActionType::Script,
        },
    };
    start.notes.iter().for_each(|note| run.log.push(Event::line(now, Level::Warn, note)));
    if let Some((reason, why)) = &start.skip {
        run.skip(*reason, why, now);
    } else if matches!(start.action.work, Work::Delivery(_)) {
        run.finish(End::new(Outcome::Success, Stored::Inline(Json::empty_object()), now));
    }
    run
}
