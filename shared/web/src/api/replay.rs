//! Starting a run again.

use oncue_engine::Error;
use oncue_engine::dispatch::{Dispatched, Start};
use oncue_engine::run::Run;
use oncue_model::Json;
use oncue_model::definitions::action::Work;
use oncue_model::parse::reader::Fields;
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::permission::Permission;

use super::starts::dispatch;
use crate::operation::{Accepted, BodyFields, Caller, Field, Place, request, schema_of};
use crate::problem::Reply;
use crate::webhook::admit_again;

request! {
    pub struct ReplayRun {
        path { id: RunId, }
        body: ReplayOptions,
    }
}

pub struct ReplayOptions {
    from_failed: bool,
    force: bool,
}

impl BodyFields for ReplayOptions {
    fn fields() -> Vec<Field> {
        vec![
            Field::idempotency_key_header(),
            Field::new(Place::Body, "fromFailed", schema_of::<bool>),
            Field::new(Place::Body, "force", schema_of::<bool>).described(
                "With fromFailed: resume even if that may repeat an effect, or build on one that was undone",
            ),
        ]
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        let from_failed = fields.flag("fromFailed").unwrap_or(false);
        let force = fields.flag("force").unwrap_or(false);
        Some(Self { from_failed, force })
    }
}

pub async fn replay(caller: Caller, request: ReplayRun) -> Reply<Accepted<Dispatched>> {
    let body = request.body.receive().await?;
    let options = body.read()?;
    let run = caller.run(request.id, Permission::ReplayRuns).await?;
    // The new run shows its caller the old one's payload.
    if !run.is_open_to(&caller.invoker, &Permission::ReadRuns) {
        caller.require(&Permission::ReadRuns)?;
    }
    let engine = &caller.engine;
    let project = caller.project().await?;
    if let Some(kept_request) = engine.run_data.kept_request(&run).await? {
        return replay_delivery(&caller, &project, &run, &kept_request).await.map(Accepted);
    }
    let mut start = engine.replays.start_of(&run, &project, &caller.invoker).await?;
    // The same caller with the same `Idempotency-Key` gets the same id, and so the same replay.
    start.id = body
        .idempotency_key
        .map(|key| Run::derived_id(run.id(), 0, &format!("replay/{}/{key}", caller.invoker.id)));
    if matches!(start.action.work, Work::Delivery(_)) {
        return Err(Error::Conflict("waiting workflows have been given this delivery already".into()).into());
    }
    if options.from_failed {
        engine.replays.resume(&mut start, &run, &project, options.force).await?;
    }
    dispatch(&caller, start).await.map(Accepted)
}

/// Puts a delivery that was kept as the skipped `run` through its webhook again.
async fn replay_delivery(
    caller: &Caller,
    project: &Project,
    run: &Run,
    kept_request: &Json,
) -> Reply<Dispatched> {
    let trigger = &run.envelope.trigger;
    let webhook = caller.engine.definitions.webhook(project, trigger, &run.envelope.target).await?;
    let endpoint = webhook.endpoint().ok_or_else(|| {
        Error::Invalid(format!("the delivery cannot be replayed: there is no longer a webhook {trigger}"))
    })?;
    // With a fixed id, the delivery runs once however often it is replayed, as a resume does.
    let id = Some(Run::derived_id(run.id(), 0, "resume"));
    let dispatch_once = |start: Start| dispatch(caller, Start { id, ..start });
    admit_again(&caller.engine, project, &endpoint, run, kept_request, dispatch_once).await
}
