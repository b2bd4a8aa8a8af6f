//! `map_task`: a child for each item, a few at a time.
//!
//! Items and results lie in linked pages, so a wake-up costs the same however many there are.

use futures_util::future::try_join_all;
use oncue_engine::stored::{Page, Stored};
use oncue_model::definitions::action::Action;
use oncue_model::definitions::workflow::task::Map;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::child::{self, Child};
use super::{Poll, Turn, next_recheck};
use crate::failure::{Done, Failure};

const ITEMS_PER_PAGE: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    /// The children's action, without `item`.
    action: Stored,
    count: usize,
    /// How many have been started.
    started: usize,
    /// The page that holds the next item.
    items: Option<Stored>,
    going: Vec<usize>,
    /// The newest page of results, each with its item's index.
    results: Option<Stored>,
    result_bytes: usize,
    failures: u32,
    /// The first page of items, from which they are all discarded.
    #[serde(default)]
    all_items: Option<Stored>,
    /// Once too many have failed: the task's output, while the other children finish their tasks in flight.
    #[serde(default)]
    failure: Option<Stored>,
    /// A child was interrupted under `onCrash: fail`.
    #[serde(default)]
    interrupted: bool,
}

impl Mapping {
    /// The children that may be under way. Before a crash, some may have been started that were never recorded.
    fn unfinished(&self, task: &Map) -> impl Iterator<Item = usize> {
        let unrecorded = self.started..self.count.min(self.started + task.max_concurrency as usize);
        self.going.iter().copied().chain(unrecorded)
    }
}

async fn fetch<T: DeserializeOwned>(turn: &Turn<'_>, stored: &Stored) -> Done<T> {
    turn.scope.attempt.fetch(stored).await?.read().map_err(Failure::technical)
}

fn child_id(turn: &Turn, index: usize) -> RunId {
    child::id(turn, &format!("/{index}"))
}

async fn begin(turn: &Turn<'_>, task: &Map) -> Done<Mapping> {
    let items = turn.evaluate(task.items.expressions(), |scope| task.items.value(scope)).await?;
    let mut items: Vec<Json> = items.read().map_err(|_| Failure::technical("`items` is not a list"))?;
    if let Some(size) = task.batch_size {
        items = items.chunks(size as usize).map(Json::of).collect();
    }
    let (count, most) = (items.len(), turn.variables.max_tasks());
    if turn.progress.tasks as usize + count > most as usize {
        return Err(Failure::technical(format!(
            "{count} children would take the workflow past its maxTaskSpawns, {most}"
        )));
    }
    let mut link = None;
    for entries in items.chunks(ITEMS_PER_PAGE).rev() {
        link = Some(turn.scope.attempt.append(link, entries).await?);
    }
    let action = turn.scope.attempt.keep(&Json::of(&turn.action(&task.child).await?)).await?;
    Ok(Mapping {
        action,
        count,
        started: 0,
        items: link.clone(),
        all_items: link,
        failure: None,
        interrupted: false,
        going: Vec::new(),
        results: None,
        result_bytes: 0,
        failures: 0,
    })
}

/// Takes in the children that have ended, and gives the index and output of the last that failed.
async fn collect(turn: &Turn<'_>, mapping: &mut Mapping) -> Done<Option<(usize, Verdict)>> {
    let children =
        try_join_all(mapping.going.iter().map(|index| child::look(&turn.scope, child_id(turn, *index))))
            .await?;
    let (mut entries, mut failed) = (Vec::new(), None);
    for (index, child) in std::mem::take(&mut mapping.going).into_iter().zip(children) {
        match child {
            Child::Going => mapping.going.push(index),
            Child::Ended(verdict) if verdict.outcome == Outcome::Success => {
                entries.push((index, verdict.output))
            }
            ended => {
                let verdict = if let Child::Ended(verdict) = ended {
                    verdict
                } else {
                    Verdict::technical("the child's run is gone")
                };
                entries.push((
                    index,
                    Json::object([
                        ("error", Json::of(&verdict.message())),
                        ("output", verdict.output.clone()),
                    ]),
                ));
                mapping.failures += 1;
                mapping.interrupted |= verdict.interrupted;
                failed = Some((index, verdict));
            }
        }
    }
    if !entries.is_empty() {
        mapping.result_bytes += entries.iter().map(|(_, output)| output.size()).sum::<usize>();
        mapping.results = Some(turn.scope.attempt.append(mapping.results.take(), &entries).await?);
    }
    Ok(failed)
}

/// Answers whether any of them had been started before, by a worker that then died.
async fn start_more(turn: &Turn<'_>, mapping: &mut Mapping, width: usize) -> Done<bool> {
    let mut met_again = false;
    while let Some(stored) = mapping.items.clone().filter(|_| mapping.going.len() < width) {
        let (page, action): (Page<Vec<Json>>, Action) =
            (fetch(turn, &stored).await?, fetch(turn, &mapping.action).await?);
        let items =
            page.entries.iter().skip(mapping.started % ITEMS_PER_PAGE).take(width - mapping.going.len());
        let starts = (mapping.started..).zip(items).map(|(index, item)| {
            child::start(
                turn,
                format!("/{index}"),
                Action { params: action.params_with("item", item), ..action.clone() },
            )
        });
        let known = try_join_all(starts.collect::<Vec<_>>()).await?;
        let started = mapping.started + known.len();
        met_again |= known.contains(&true);
        mapping.going.extend(mapping.started..started);
        mapping.started = started;
        if started.is_multiple_of(ITEMS_PER_PAGE) || started == mapping.count {
            mapping.items = page.link;
        }
    }
    Ok(met_again)
}

async fn results(turn: &Turn<'_>, mapping: &Mapping) -> Done {
    let attempt = turn.scope.attempt;
    let mut results: Vec<(usize, Json)> =
        attempt.engine.chain(&attempt.run.reference(), mapping.results.clone()).await?;
    results.sort_by_key(|(index, _)| *index);
    Ok(Json::of(&results.into_iter().map(|(_, output)| output).collect::<Vec<_>>()))
}

async fn step(turn: &Turn<'_>, task: &Map, mapping: &mut Mapping) -> Done<Poll> {
    let attempt = turn.scope.attempt;
    // While the others wind down, they stay among those that are going.
    let failed = if mapping.failure.is_none() { collect(turn, mapping).await? } else { None };
    if let Some((index, verdict)) = failed.filter(|_| mapping.failures > task.tolerated_failures) {
        let error = format!(
            "{} of {} children failed, the last at item {index}: {}",
            mapping.failures,
            mapping.count,
            verdict.message()
        );
        let output = [("error", Json::of(&error)), ("index", Json::of(&index)), ("output", verdict.output)];
        mapping.failure = Some(attempt.keep(&Json::object(output)).await?);
    }
    if let Some(failure) = &mapping.failure {
        let stops: Vec<_> = mapping
            .unfinished(task)
            .map(|index| child::wind_down(&turn.scope, child_id(turn, index)))
            .collect();
        if try_join_all(stops).await?.contains(&false) && !turn.expired {
            return Ok(Poll::Waits(next_recheck(turn.progress.position.since, attempt.engine.now())));
        }
        let verdict = Verdict::new(Outcome::Failure, attempt.fetch(failure).await?);
        return Ok(Verdict { interrupted: mapping.interrupted, ..verdict }.into());
    } else if mapping.result_bytes > limits::MAP_RESULT_BYTES {
        return Err(Failure::technical("the children's results are over the limit of 16 MiB together"));
    } else if mapping.going.is_empty() && mapping.started == mapping.count {
        return Ok(Verdict::success(results(turn, mapping).await?).into());
    } else if !turn.expired && start_more(turn, mapping, task.max_concurrency as usize).await? {
        // Those may have ended already, and will not nudge again.
        return Ok(Poll::Waits(turn.scope.attempt.engine.now()));
    }
    turn.waits()
}

pub async fn poll(turn: &mut Turn<'_>, task: &Map) -> Done<Poll> {
    // It works on a copy, so that a poll that fails halfway can be repeated.
    let mut mapping = match turn.progress.mapping.clone() {
        Some(mapping) => mapping,
        None => begin(turn, task).await?,
    };
    let polled = crate::failure::settled(step(turn, task, &mut mapping).await).map_err(Failure::Ours)?;
    if matches!(polled, Poll::Ended(_)) {
        let stops: Vec<_> =
            mapping.unfinished(task).map(|index| child::stop(&turn.scope, child_id(turn, index))).collect();
        try_join_all(stops).await?;
        let attempt = turn.scope.attempt;
        attempt.discard_pages(mapping.all_items.clone()).await?;
        attempt.discard_pages(mapping.results.clone()).await?;
        [mapping.action.clone()]
            .into_iter()
            .chain(mapping.failure.clone())
            .for_each(|stored| attempt.discard(stored));
        turn.progress.tasks += mapping.started as u32;
    }
    turn.progress.mapping = Some(mapping);
    Ok(polled)
}
