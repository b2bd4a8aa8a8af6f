//! What must hold at every write.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use oncue_engine::Saved;
use oncue_engine::ports::{Item, Key};
use oncue_engine::run::{Phase, Run};
use oncue_model::Json;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use parking_lot::Mutex;

use oncue_local::memory::Observer;

thread_local! {
    /// A panic in a spawned task would go unseen, so breaches are collected.
    static BROKEN: RefCell<Vec<String>> = RefCell::default();
    /// The runs as they were last written, which spares decoding them again.
    static RUNS: RefCell<BTreeMap<Key, Run>> = RefCell::default();
}

pub fn breach(what: String) {
    BROKEN.with_borrow_mut(|broken| broken.push(what));
}

/// For undoing writes, which goes against the rules.
pub fn unchecked(undo: impl FnOnce()) {
    let before = BROKEN.take();
    undo();
    BROKEN.set(before);
}

/// For a script task that begins. The worker of an earlier attempt may not know yet what has been recorded.
pub fn require_unrecorded(id: &str, attempt: u64, state: &str) {
    let is_recorded =
        |run: &Run| Json::of(&run.log()).text().contains(&format!(r#""TASK_ENDED",{{"state":"{state}""#));
    if RUNS.with_borrow(|runs| {
        runs.values()
            .any(|run| run.id().to_string() == id && u64::from(run.attempt()) == attempt && is_recorded(run))
    }) {
        breach(format!("the recorded step `{state}` of run {id} was repeated"));
    }
}

pub fn assert_none_broken() {
    assert_eq!(BROKEN.take(), [""; 0]);
}

/// How many runs have yet to end and be finalized.
pub fn unfinished() -> usize {
    RUNS.with_borrow(|runs| runs.values().filter(|run| !run.is_finalized()).count())
}

fn run_in(item: Option<&Item>) -> Option<Run> {
    item.map(|item| Saved::<Run>::decode(item.clone()).unwrap().into_inner())
}

pub fn observer() -> Observer {
    drop((BROKEN.take(), RUNS.take()));
    // For each concurrency key, the runs that have started and not ended.
    let under_way = Mutex::new(BTreeMap::<_, BTreeSet<RunId>>::new());
    Box::new(move |before, after| {
        let require = |holds: bool, rule: &str, run: &Run| {
            if !holds {
                breach(format!("{rule}: {run:?}"));
            }
        };
        let Some(key) = before.or(after).map(|item| item.key.clone()).filter(|key| key.sort == "run") else {
            return;
        };
        let after = run_in(after);
        let before = RUNS.with_borrow_mut(|runs| match &after {
            Some(run) => runs.insert(key, run.clone()),
            None => runs.remove(&key),
        });
        if let Some(before) = &before {
            let shown = |run: &Run| (run.status(), run.end().cloned(), run.log().clone(), run.attempt());
            match &after {
                Some(after) => require(
                    !before.has_ended() || shown(before) == shown(after),
                    "an ended run changed",
                    after,
                ),
                None => require(before.has_ended(), "an unfinished run was deleted", before),
            }
        }
        let Some(run) = after else { return };
        require(run.due().is_some() || run.is_finalized(), "an unfinished run is nobody's job", &run);
        if let Some(slot) = run.slot() {
            // A run that gets its key at once is stored as joining until it starts.
            let had_key =
                before.is_some_and(|before| before.holds_key() || *before.phase() == Phase::JoiningKeyQueue);
            require(run.status() != Status::Running || had_key, "a run runs without its key", &run);
            let queue =
                (run.envelope.target.to_string(), slot.queue.clone(), run.envelope.concurrency_key.clone());
            let mut under_way = under_way.lock();
            let runs = under_way.entry(queue).or_default();
            runs.remove(&run.id());
            if run.started_at().is_some() && !run.has_ended() && run.holds_key() {
                runs.insert(run.id());
            }
            require(runs.len() <= slot.limit as usize, "a key's limit was passed", &run);
        }
    })
}
