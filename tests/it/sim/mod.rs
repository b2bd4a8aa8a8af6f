//! A deterministic simulation: the same seed gives the same interleaving and the same faults.

mod cast;
mod clocks;
mod effects;
mod fairness;
mod flow;
mod half_done;
mod inspect;
mod invariants;
mod locks;
mod process;
mod providers;
mod recovery;
mod rights;
mod schedules;
mod scripts;
mod shared;
mod stored_revisions;
mod storm;
mod workflows;
mod world;
mod writers;

use process::Fault;
pub use world::World;

/// Runs `scenario` on a clock that jumps whenever everything waits.
fn simulate<T>(scenario: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(scenario)
}

/// Runs `scenario` once without a fault, and then with each of `faults` at each of its writes in turn.
fn at_every_write(files: crate::site::Files, faults: &[Fault], scenario: impl AsyncFn(&World)) {
    let writes_with = |at_write| {
        simulate(async {
            let world = World::running(0, files).await;
            world.shared.plan.lock().at_write = at_write;
            println!("with {at_write:?}");
            scenario(&world).await;
            world.shared.plan.lock().writes
        })
    };
    let writes = writes_with(None);
    assert!(writes > 3);
    for at_write in (1..=writes).flat_map(|number| faults.iter().map(move |fault| (number, *fault))) {
        writes_with(Some(at_write));
    }
}

/// ONCUE_SEEDS is a count, or a range such as `17..18` to replay a failure.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let given = std::env::var("ONCUE_SEEDS").unwrap_or_else(|_| usual.to_string());
    let (from, to) = given.split_once("..").unwrap_or(("0", &given));
    let seeds = from.parse().unwrap()..to.parse().unwrap();
    assert!(!std::ops::Range::is_empty(&seeds), "ONCUE_SEEDS names no seed");
    seeds
}
