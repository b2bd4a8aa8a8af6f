//! `map_task`: a child for each item, a few at a time.
//!
//! Items and results are stored in linked pages, so a wake-up costs the same however many there are.

use futures_util::future::try_join_all;
use oncue_engine::run::{LinkedPage, Stored};
use oncue_model::definitions::action::Action;
use oncue_model::definitions::workflow::task::Map;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::child;
use super::task::{Poll, TaskContext, next_recheck};
use crate::children::{self, Child};
use crate::failure::{Failure, WorkResult, or_verdict};

const ITEMS_PER_PAGE: usize = 100;

/// How far a map has come. It is a part of the workflow's checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapState {
    /// The children's action, without `item`.
    action: Stored,
    count: usize,
    /// How many children have been started.
    started: usize,
    /// The page that holds the next item.
    #[serde(rename = "items")]
    next_items: Option<Stored>,
    /// The indexes of the children that have been started, and whose results have not been collected.
    #[serde(rename = "going")]
    in_flight: Vec<usize>,
    /// The newest page of results, each with its item's index.
    results: Option<Stored>,
    result_bytes: usize,
    failures: u32,
    /// The first page of items, from which they are all discarded.
    #[serde(default)]
    all_items: Option<Stored>,
    /// Once too many children have failed: the task's output, kept while the others wind down.
    #[serde(default)]
    failure: Option<Stored>,
    /// A child was interrupted under `onCrash: fail`.
    #[serde(default)]
    interrupted: bool,
}

impl MapState {
    /// The children that may be running. A worker that crashed may have started some that it never recorded.
    fn unfinished(&self, task: &Map) -> Vec<usize> {
        let unrecorded = self.started..self.count.min(self.started + task.max_concurrency as usize);
        self.in_flight.iter().copied().chain(unrecorded).collect()
    }
}

struct FailedChild {
    index: usize,
    verdict: Verdict,
}

pub async fn poll(context: &mut TaskContext<'_>, task: &Map) -> WorkResult<Poll> {
    let mut map = match context.checkpoint.map.take() {
        Some(map) => map,
        None => begin(context, task).await?,
    };
    let polled = or_verdict(advance(context, task, &mut map).await).map_err(Failure::Engine)?;
    if matches!(polled, Poll::Ended(_)) {
        clean_up(context, task, &map).await?;
        context.checkpoint.tasks += map.started as u32;
    }
    context.checkpoint.map = Some(map);
    Ok(polled)
}

/// Evaluates the items and the children's action, and stores them.
async fn begin(context: &TaskContext<'_>, task: &Map) -> WorkResult<MapState> {
    let attempt = context.scope.attempt;
    let items = context.value(&task.items).await?;
    let mut items: Vec<Json> = items.read().map_err(|_| Failure::technical("`items` is not a list"))?;
    if let Some(size) = task.batch_size {
        items = items.chunks(size as usize).map(Json::of).collect();
    }
    let count = items.len();
    let max_tasks = context.variables.max_tasks();
    if context.checkpoint.tasks as usize + count > max_tasks as usize {
        return Err(Failure::technical(format!(
            "{count} children would take the workflow past its maxTaskSpawns, {max_tasks}"
        )));
    }
    // The last page is stored first, so that each can link to the one after it.
    let mut first_page = None;
    for entries in items.chunks(ITEMS_PER_PAGE).rev() {
        first_page = Some(attempt.append(first_page, entries).await?);
    }
    let action = context.action(&task.child).await?;
    let action = attempt.store(&Json::of(&action)).await?;
    Ok(MapState {
        action,
        count,
        started: 0,
        next_items: first_page.clone(),
        in_flight: Vec::new(),
        results: None,
        result_bytes: 0,
        failures: 0,
        all_items: first_page,
        failure: None,
        interrupted: false,
    })
}

async fn advance(context: &TaskContext<'_>, task: &Map, map: &mut MapState) -> WorkResult<Poll> {
    let attempt = context.scope.attempt;
    // Once the map has failed, nothing more is collected: the other children stay `in_flight` to be wound
    // down.
    if map.failure.is_none()
        && let Some(last_failed) = collect_results(context, map).await?
        && map.failures > task.tolerated_failures
    {
        let output = failure_output(map, last_failed);
        map.failure = Some(attempt.store(&output).await?);
    }
    if let Some(failure) = &map.failure {
        let have_stopped = wind_down(context, task, map).await?;
        if !have_stopped && !context.expired {
            return Ok(Poll::Waits(next_recheck(context.position().since, attempt.engine.now())));
        }
        let verdict = Verdict::new(Outcome::Failure, attempt.fetch(failure).await?);
        return Ok(Verdict { interrupted: map.interrupted, ..verdict }.into());
    }
    if map.result_bytes > limits::MAP_RESULT_BYTES {
        return Err(Failure::technical("the children's results are over the limit of 16 MiB together"));
    }
    if map.in_flight.is_empty() && map.started == map.count {
        return Ok(Verdict::success(results(context, map).await?).into());
    }
    if !context.expired {
        let some_had_started = start_more(context, map, task.max_concurrency as usize).await?;
        if some_had_started {
            // Those may have ended already, and then will not wake this run again.
            return Ok(Poll::Waits(attempt.engine.now()));
        }
    }
    Ok(context.wait())
}

/// Stores the results of the children that have ended, and returns the last of them that failed.
async fn collect_results(context: &TaskContext<'_>, map: &mut MapState) -> WorkResult<Option<FailedChild>> {
    let mut reads = Vec::new();
    for &index in &map.in_flight {
        reads.push(children::status(&context.scope, child_id(context, index)));
    }
    let statuses = try_join_all(reads).await?;
    let mut results = Vec::new();
    let mut last_failed = None;
    for (index, status) in std::mem::take(&mut map.in_flight).into_iter().zip(statuses) {
        let verdict = match status {
            Child::Unfinished => {
                map.in_flight.push(index);
                continue;
            }
            Child::Ended(verdict) => verdict,
            Child::NotStarted => Verdict::technical("the child's run is gone"),
        };
        if verdict.outcome == Outcome::Success {
            results.push((index, verdict.output));
        } else {
            let result = [("error", Json::of(&verdict.message())), ("output", verdict.output.clone())];
            results.push((index, Json::object(result)));
            map.failures += 1;
            map.interrupted |= verdict.interrupted;
            last_failed = Some(FailedChild { index, verdict });
        }
    }
    if !results.is_empty() {
        map.result_bytes += results.iter().map(|(_, output)| output.size()).sum::<usize>();
        map.results = Some(context.scope.attempt.append(map.results.take(), &results).await?);
    }
    Ok(last_failed)
}

fn failure_output(map: &MapState, FailedChild { index, verdict }: FailedChild) -> Json {
    let error = format!(
        "{} of {} children failed, the last at item {index}: {}",
        map.failures,
        map.count,
        verdict.message()
    );
    Json::object([("error", Json::of(&error)), ("index", Json::of(&index)), ("output", verdict.output)])
}

/// Starts children until `max_in_flight` are in flight. Returns whether any of them had been started
/// before, by a worker that then crashed.
async fn start_more(context: &TaskContext<'_>, map: &mut MapState, max_in_flight: usize) -> WorkResult<bool> {
    let mut some_had_started = false;
    while map.in_flight.len() < max_in_flight
        && let Some(stored) = map.next_items.clone()
    {
        let page: LinkedPage<Vec<Json>> = fetch(context, &stored).await?;
        let action: Action = fetch(context, &map.action).await?;
        let room = max_in_flight - map.in_flight.len();
        let items = page.entries.iter().skip(map.started % ITEMS_PER_PAGE).take(room);
        let mut starts = Vec::new();
        for (index, item) in (map.started..).zip(items) {
            let action = Action { params: action.params_with("item", item), ..action.clone() };
            starts.push(child::start(context, suffix(index), action));
        }
        let had_started = try_join_all(starts).await?;
        some_had_started |= had_started.contains(&true);
        let started = map.started + had_started.len();
        map.in_flight.extend(map.started..started);
        map.started = started;
        if started.is_multiple_of(ITEMS_PER_PAGE) || started == map.count {
            map.next_items = page.link;
        }
    }
    Ok(some_had_started)
}

/// All the children's results, in the order of their items.
async fn results(context: &TaskContext<'_>, map: &MapState) -> WorkResult {
    let attempt = context.scope.attempt;
    let mut results: Vec<(usize, Json)> =
        attempt.engine.run_data.linked_entries(&attempt.run.reference(), map.results.clone()).await?;
    results.sort_by_key(|(index, _)| *index);
    let outputs: Vec<Json> = results.into_iter().map(|(_, output)| output).collect();
    Ok(Json::of(&outputs))
}

/// Returns whether all the children have stopped.
async fn wind_down(context: &TaskContext<'_>, task: &Map, map: &MapState) -> WorkResult<bool> {
    let mut stops = Vec::new();
    for index in map.unfinished(task) {
        stops.push(children::wind_down(&context.scope, child_id(context, index)));
    }
    let have_stopped = try_join_all(stops).await?;
    Ok(!have_stopped.contains(&false))
}

/// Cancels the children that are left, and discards all that the map has stored.
async fn clean_up(context: &TaskContext<'_>, task: &Map, map: &MapState) -> WorkResult<()> {
    let mut stops = Vec::new();
    for index in map.unfinished(task) {
        stops.push(children::stop(&context.scope, child_id(context, index)));
    }
    try_join_all(stops).await?;
    let attempt = context.scope.attempt;
    attempt.discard_pages(map.all_items.clone()).await?;
    attempt.discard_pages(map.results.clone()).await?;
    attempt.discard(map.action.clone());
    if let Some(failure) = &map.failure {
        attempt.discard(failure.clone());
    }
    Ok(())
}

async fn fetch<T: DeserializeOwned>(context: &TaskContext<'_>, stored: &Stored) -> WorkResult<T> {
    context.scope.attempt.fetch(stored).await?.read().map_err(Failure::technical)
}

fn suffix(index: usize) -> String {
    format!("/{index}")
}

fn child_id(context: &TaskContext, index: usize) -> RunId {
    child::id(context, &suffix(index))
}
