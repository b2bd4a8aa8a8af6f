//! Every event in every phase, and the rules that hold across them.

use oncue_model::definitions::flow::Debounce;
use oncue_model::values::envelope::{Envelope, MediaType, Source};
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;
use oncue_model::values::target::Target;
use oncue_model::values::time::{DAY, HOUR, MINUTE};
use oncue_model::values::trigger_id::TriggerId;

use super::*;
use crate::run::{FlowRules, Labels, NewRun, Origin, QueueName};

const TOKEN: u64 = 7;

fn now() -> Time {
    Time::EPOCH + 100 * DAY
}

fn rate() -> Metered<Rate> {
    Metered { meter: "m".into(), rule: Rate { limit: 1, period: MINUTE } }
}

fn debounce() -> Metered<Debounce> {
    Metered { meter: "m".into(), rule: Debounce { period: MINUTE, max_wait: None } }
}

fn slot() -> QueueSlot {
    QueueSlot { queue: QueueName::ConcurrencyKey, limit: 1, round: 0 }
}

fn checkpoint() -> Stored {
    Stored::Inline(Json::empty_object())
}

fn accepted(kind: ActionType, flow: FlowRules, slot: Option<QueueSlot>) -> Run {
    let name = Name::default_project();
    let envelope = Envelope {
        id: RunId::from_bits(1),
        received_at: now() - HOUR,
        target: Target::Workflow(name.clone()),
        trigger: TriggerId::Http,
        source: Source::Http,
        idempotency_key: None,
        concurrency_key: None,
        thread: None,
        invoker: None,
    };
    Run::new(NewRun {
        project: name,
        revision: RevisionId::of(b""),
        envelope,
        kind,
        run_as: None,
        origin: Origin::default(),
        labels: Labels::default(),
        at_most_once: false,
        flow,
        slot,
        watched: false,
        retention_days: 30,
        claim: None,
        warnings: Vec::new(),
        end: None,
    })
}

/// A run in each phase, due for the sweep. A name with `Late` is a phase whose timer or lease has run out.
fn runs() -> Vec<(&'static str, Run)> {
    use Phase::*;
    let until = now() + MINUTE;
    let past = now() - MINUTE;
    let lease = |until| Lease { token: TOKEN, until, writes: 0, steady_host: true };
    let end = End::without_output(Outcome::Cancelled, past);
    let queued = |phase, slot| Run {
        phase,
        due: Some(past),
        ..accepted(ActionType::Workflow, FlowRules::default(), slot)
    };
    let keyed = |phase| queued(phase, Some(slot()));
    let started = |phase| Run { started_at: Some(past), ..keyed(phase) };
    vec![
        ("JoiningBurst", keyed(JoiningBurst { debounce: debounce(), rate_limit: Some(rate()) })),
        ("Debouncing", keyed(Debouncing { meter: "m".into(), until, rate_limit: Some(rate()) })),
        ("CheckingRateLimit", keyed(CheckingRateLimit(rate()))),
        ("JoiningKeyQueue", keyed(JoiningKeyQueue)),
        ("InKeyQueue", keyed(InKeyQueue)),
        ("Throttled", queued(Throttled { until }, None)),
        ("LateThrottled", queued(Throttled { until: past }, None)),
        ("Deferred", queued(Deferred { until }, None)),
        ("LateDeferred", started(Deferred { until: past })),
        ("Ready", queued(Ready, None)),
        ("Running", started(Running { lease: lease(until), woken: false })),
        ("LateRunning", started(Running { lease: lease(past), woken: false })),
        ("Sleeping", started(Sleeping { until })),
        ("LateSleeping", started(Sleeping { until: past })),
        ("ReleasingKey", started(ReleasingKey { until })),
        ("SleepingWithoutKey", started(SleepingWithoutKey { until })),
        ("LateSleepingWithoutKey", started(SleepingWithoutKey { until: past })),
        ("BackingOff", started(BackingOff { until })),
        ("LateBackingOff", started(BackingOff { until: past })),
        ("Stopping", started(Finalizing { end: end.clone(), lease: Some(lease(until)) })),
        ("Finalizing", started(Finalizing { end: end.clone(), lease: None })),
        ("Ended", started(Ended(end))),
    ]
}

fn run_in(phase: &str) -> Run {
    runs().into_iter().find(|(name, _)| *name == phase).unwrap().1
}

fn name_of(phase: &Phase) -> &'static str {
    match phase {
        Phase::JoiningBurst { .. } => "JoiningBurst",
        Phase::Debouncing { .. } => "Debouncing",
        Phase::CheckingRateLimit(_) => "CheckingRateLimit",
        Phase::JoiningKeyQueue => "JoiningKeyQueue",
        Phase::InKeyQueue => "InKeyQueue",
        Phase::Throttled { .. } => "Throttled",
        Phase::Deferred { .. } => "Deferred",
        Phase::Ready => "Ready",
        Phase::Running { .. } => "Running",
        Phase::Sleeping { .. } => "Sleeping",
        Phase::ReleasingKey { .. } => "ReleasingKey",
        Phase::SleepingWithoutKey { .. } => "SleepingWithoutKey",
        Phase::BackingOff { .. } => "BackingOff",
        Phase::Finalizing { lease: Some(_), .. } => "Stopping",
        Phase::Finalizing { lease: None, .. } => "Finalizing",
        Phase::Ended(_) => "Ended",
    }
}

fn report_by(token: u64, follows: u32, change: Change) -> Event {
    let log = Log::default();
    let usage = Usage::default();
    Event::Reported(Box::new(Report {
        token,
        follows,
        number: follows + 1,
        log,
        usage,
        has_parts: false,
        change,
    }))
}

fn report(change: Change) -> Event {
    report_by(TOKEN, 0, change)
}

fn sleep(release_key: bool) -> Event {
    report(Change::Sleep { checkpoint: checkpoint(), until: now() + HOUR, release_key })
}

fn finish() -> Change {
    Change::Finish { end: End::without_output(Outcome::Success, now()), checkpoint: None, watched: false }
}

fn lease() -> Event {
    Event::Leased { token: TOKEN, steady_host: true }
}

/// One of each event, and of each change that a worker can report.
fn events() -> Vec<Event> {
    let later = now() + HOUR;
    let file = File {
        media_type: MediaType::json(),
        filename: None,
        size: 0,
        blob: "b".into(),
        written: Some(now()),
    };
    vec![
        Event::BurstJoined { ends: later },
        Event::Superseded,
        Event::DebouncePassed,
        Event::RateLimitPassed,
        Event::RateLimitReached,
        Event::Throttled { throttle: rate(), slots: 0, until: later },
        Event::ThrottleSlotGiven { at: now() },
        Event::Deferred { until: later },
        Event::SlotAssigned(slot()),
        Event::Enqueued { round: 0 },
        Event::Admitted { round: 0, lifted: false },
        Event::KeyReleased { round: 0 },
        Event::KeyWantedBack,
        lease(),
        report(Change::None),
        report(Change::Checkpoint(checkpoint())),
        report(Change::AddFile { step: RunId::from_bits(2), file }),
        sleep(false),
        sleep(true),
        report(Change::Retry { checkpoint: None, pause: MINUTE }),
        report(finish()),
        report(Change::Skip { reason: SkipReason::Validation, why: String::new() }),
        report(Change::ScriptCrashed),
        Event::LeaseRenewed { token: TOKEN },
        Event::LeaseReleased { token: TOKEN },
        Event::Abandoned(String::new()),
        Event::LeaseExpired { token: TOKEN, chance: 0.5 },
        Event::HostRestarted { chance: 0.5 },
        Event::Swept,
        Event::Pinned,
        Event::Finalized,
        Event::Woken,
        Event::Cancelled,
        Event::WoundDown,
        Event::Discarded,
    ]
}

/// The table: for each event, the phases that take it and where each leads. `=` is the same phase, and
/// `Unfinished` stands for each phase before the end that has no entry of its own. Every other phase refuses
/// the event.
#[rustfmt::skip]
fn transitions(event: &Event) -> &'static [(&'static str, &'static str)] {
    const STARTABLE: &str = "Ready LateThrottled LateDeferred LateSleeping LateBackingOff";
    const RUNNING: &str = "Running LateRunning";
    const ALL: &str = "Unfinished Stopping Finalizing Ended";
    match event {
        Event::BurstJoined { .. } => &[("JoiningBurst", "Debouncing")],
        Event::Superseded => &[("JoiningBurst Debouncing", "Finalizing")],
        Event::DebouncePassed => &[("Debouncing", "CheckingRateLimit")],
        Event::RateLimitPassed => &[("CheckingRateLimit", "JoiningKeyQueue")],
        Event::RateLimitReached => &[("CheckingRateLimit", "Finalizing")],
        Event::Throttled { .. } => &[("Ready LateThrottled", "Throttled")],
        Event::ThrottleSlotGiven { .. } => &[
            ("Throttled LateThrottled Deferred", "Ready"),
            ("JoiningBurst Debouncing CheckingRateLimit JoiningKeyQueue InKeyQueue Ready", "="),
        ],
        Event::Deferred { .. } => &[(STARTABLE, "Deferred")],
        Event::SlotAssigned(_) => &[("Ready Throttled LateThrottled Deferred", "JoiningKeyQueue")],
        Event::Enqueued { .. } => &[("JoiningKeyQueue", "InKeyQueue")],
        Event::Admitted { .. } => &[("JoiningKeyQueue InKeyQueue", "Ready")],
        Event::KeyReleased { .. } => &[("ReleasingKey", "SleepingWithoutKey")],
        Event::KeyWantedBack => &[("LateSleepingWithoutKey", "JoiningKeyQueue")],
        Event::Leased { .. } => &[(STARTABLE, "Running")],
        Event::Reported(report) => match report.change {
            Change::None | Change::Checkpoint(_) | Change::AddFile { .. } => &[(RUNNING, "=")],
            Change::Sleep { release_key: false, .. } => &[(RUNNING, "Sleeping")],
            Change::Sleep { release_key: true, .. } => &[(RUNNING, "ReleasingKey")],
            Change::Retry { .. } => &[(RUNNING, "BackingOff")],
            Change::Finish { .. } | Change::Skip { .. } => &[(RUNNING, "Finalizing")],
            Change::ScriptCrashed => &[(RUNNING, "Ready")],
        },
        Event::LeaseRenewed { .. } => &[("Running LateRunning Stopping", "=")],
        Event::LeaseReleased { .. } => &[("Stopping", "Finalizing")],
        Event::Abandoned(_) => &[(STARTABLE, "Finalizing")],
        Event::LeaseExpired { .. } => &[("LateRunning", "Ready")],
        Event::HostRestarted { .. } => &[(RUNNING, "Ready"), ("Stopping", "Finalizing")],
        Event::Swept | Event::Pinned => &[(ALL, "=")],
        Event::Finalized => &[("Stopping Finalizing", "Ended")],
        Event::Woken => &[
            ("Running LateRunning ReleasingKey", "="),
            ("Sleeping LateSleeping LateDeferred", "Ready"),
            ("SleepingWithoutKey LateSleepingWithoutKey", "JoiningKeyQueue"),
        ],
        Event::Cancelled | Event::Discarded => &[(RUNNING, "Stopping"), ("Unfinished", "Finalizing")],
        Event::WoundDown => &[(RUNNING, "="), ("Unfinished", "Finalizing")],
    }
}

#[test]
fn each_event_in_each_phase_does_what_the_table_says() {
    for event in events() {
        for (name, run) in runs() {
            let applies = |from: &str| {
                from.split(' ').any(|own| own == name || own == "Unfinished" && !run.has_ended())
            };
            let expected = match transitions(&event).iter().find(|(from, _)| applies(from)) {
                Some((_, "=")) => Ok(name_of(&run.phase)),
                Some((_, to)) => Ok(*to),
                None if run.has_ended() => Err(Refusal::HasEnded),
                None => Err(Refusal::WrongPhase),
            };
            let found = run.apply(&event, now()).map(|transition| name_of(&transition.run.phase));
            assert_eq!(found, expected, "{event:?} in {name}");
        }
    }
}

fn after(run: Run, events: &[Event]) -> Run {
    events.iter().fold(run, |run, event| run.apply(event, now()).unwrap().run)
}

#[test]
fn an_event_from_an_earlier_round_lease_write_or_slot_is_stale() {
    let cases = [
        ("JoiningKeyQueue", Event::Enqueued { round: 1 }),
        ("InKeyQueue", Event::Admitted { round: 1, lifted: false }),
        ("ReleasingKey", Event::KeyReleased { round: 1 }),
        ("Ready", Event::Throttled { throttle: rate(), slots: 1, until: now() }),
        ("Running", report_by(TOKEN + 1, 0, finish())),
        ("Running", report_by(TOKEN, 1, finish())),
        ("Running", Event::LeaseRenewed { token: TOKEN + 1 }),
        ("LateRunning", Event::LeaseExpired { token: TOKEN + 1, chance: 0.0 }),
        ("Stopping", Event::LeaseReleased { token: TOKEN + 1 }),
    ];
    for (phase, event) in cases {
        assert_eq!(run_in(phase).apply(&event, now()).unwrap_err(), Refusal::Stale, "{event:?}");
    }
}

#[test]
fn an_event_that_comes_twice_is_already_done() {
    for event in [Event::Pinned, Event::Swept, Event::Woken, Event::WoundDown] {
        let run = after(run_in("Running"), std::slice::from_ref(&event));
        assert_eq!(run.apply(&event, now()).unwrap_err(), Refusal::AlreadyDone, "{event:?}");
    }
}

#[test]
fn effects_tell_whoever_has_to_act() {
    let at_once = Effect::SendMessage { delay: Duration::ZERO };
    let cases = [
        ("Sleeping", Event::Woken, vec![at_once]),
        ("Running", Event::Woken, vec![]),
        ("InKeyQueue", Event::Admitted { round: 0, lifted: false }, vec![at_once]),
        (
            "Throttled",
            Event::ThrottleSlotGiven { at: now() + MINUTE },
            vec![Effect::SendMessage { delay: MINUTE }],
        ),
        ("Sleeping", Event::Cancelled, vec![Effect::CountEnd, at_once]),
        ("Sleeping", Event::Discarded, vec![Effect::CountEnd]),
        ("Running", Event::Cancelled, vec![Effect::CountEnd, Effect::StopWorker { token: TOKEN }]),
        ("Running", report(finish()), vec![Effect::CountEnd]),
        ("Finalizing", Event::Finalized, vec![]),
    ];
    for (phase, event, effects) in cases {
        assert_eq!(run_in(phase).apply(&event, now()).unwrap().effects, effects, "{event:?} in {phase}");
    }
}

#[test]
fn a_wake_up_or_a_wind_down_during_an_attempt_takes_effect_when_the_run_would_sleep() {
    assert_eq!(after(run_in("Running"), &[Event::Woken, sleep(true)]).phase, Phase::Ready);
    assert_eq!(after(run_in("Running"), &[Event::WoundDown, sleep(false)]).status(), Status::Cancelled);
    assert_eq!(after(run_in("Running"), &[Event::WoundDown, report(finish())]).status(), Status::Completed);
}

#[test]
fn three_crashes_without_a_checkpoint_fail_a_run() {
    let crash = || report(Change::ScriptCrashed);
    let twice = after(run_in("Ready"), &[lease(), crash(), lease(), crash()]);
    assert_eq!((twice.status(), twice.attempt()), (Status::Interrupted, 2));
    assert_eq!(after(twice.clone(), &[lease(), crash()]).status(), Status::Failed);
    let saved =
        [lease(), report(Change::Checkpoint(checkpoint())), report_by(TOKEN, 1, Change::ScriptCrashed)];
    assert_eq!(after(twice, &saved).status(), Status::Interrupted);
    assert!(after(Run { at_most_once: true, ..run_in("Running") }, &[crash()]).was_interrupted());
}

#[test]
fn a_script_whose_end_concerns_nobody_is_not_finalized_and_never_due_again() {
    let run = after(accepted(ActionType::Script, FlowRules::default(), None), &[lease(), report(finish())]);
    assert_eq!((name_of(&run.phase), run.due), ("Ended", None));
}

#[test]
fn whatever_happens_an_unfinished_run_is_due_and_an_end_never_changes() {
    let events = events();
    let mut reached = std::collections::BTreeSet::new();
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let flow = FlowRules {
            debounce: rng.bool().then(debounce),
            rate_limit: rng.bool().then(rate),
            throttle: None,
        };
        let mut run = accepted(ActionType::Workflow, flow, rng.bool().then(slot));
        let mut time = now();
        for _ in 0..150 {
            time = time + MINUTE * rng.u32(..3);
            let event = rng.choice(&events).unwrap();
            // These end the run in any phase, and would leave the later phases unvisited.
            let is_stop = matches!(event, Event::Cancelled | Event::WoundDown | Event::Discarded);
            if is_stop && rng.u32(..20) > 0 {
                continue;
            }
            let Ok(Transition { run: next, .. }) = run.apply(event, time) else { continue };
            assert!(next.is_finalized() || next.due.is_some(), "seed {seed}: {next:?}");
            assert!(!run.has_ended() || next.end() == run.end(), "seed {seed}: {event:?}");

            assert_eq!(serde_json::from_str::<Run>(&serde_json::to_string(&next).unwrap()).unwrap(), next);
            reached.insert(name_of(&next.phase));
            run = next;
        }
    }
    assert_eq!(reached, runs().iter().map(|(_, run)| name_of(&run.phase)).collect());
}
