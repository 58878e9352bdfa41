//! The real controllers, processor, SDK server and API server on one thread and a virtual clock, with faults between
//! them. All chance comes from the seed, so a seed replays its run.
//!
//! `SIMULATION_SEEDS=FIRST..END` chooses the runs, and `SIMULATION_STEPS` their length.

mod network;
mod nodes;
mod referee;
mod storm;
#[path = "../support/mod.rs"]
mod support;
mod takeover;

use std::{cell::Cell, env, ops::Range, panic, sync::Once, thread};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::referee::Referee;

thread_local! {
    static START: Cell<Option<Instant>> = const { Cell::new(None) };
    static READINGS: Cell<i64> = const { Cell::new(0) };
    /// Queues and the runtime catch panics, which must still fail the run.
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

fn elapsed() -> std::time::Duration {
    START.get().expect("a run has begun").elapsed()
}

/// No two readings are equal, as on real machines.
fn virtual_time() -> Timestamp {
    let readings = READINGS.replace(READINGS.get() + 1);
    Timestamp::constant(1_800_000_000, 0) + elapsed() + SignedDuration::from_nanos(readings)
}

/// Returns what happened, and whether all was well.
fn simulate(seed: u64, story: impl AsyncFnOnce(Referee) + Send) -> (Vec<String>, bool) {
    static COUNT_PANICS: Once = Once::new();
    COUNT_PANICS.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if PANICS.replace(PANICS.get() + 1) == 0 {
                report(panic);
            }
        }));
    });
    let run = || {
        let referee = Referee::default();
        fastrand::seed(seed);
        stadion_api::clock::replace(virtual_time);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            runtime.block_on(async {
                START.set(Some(Instant::now()));
                story(referee.clone()).await;
            })
        }));
        (referee.history(), PANICS.get() == 0)
    };
    thread::scope(|scope| scope.spawn(run).join().unwrap())
}

fn seeds() -> Range<u64> {
    let text = env::var("SIMULATION_SEEDS").unwrap_or("0..20".into());
    let (first, end) = text.split_once("..").expect("SIMULATION_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_promises_hold_through_any_storm() {
    let steps = env::var("SIMULATION_STEPS").map_or(60, |steps| steps.parse().unwrap());
    let (unplayed, failed) = (parking_lot::Mutex::new(seeds()), parking_lot::Mutex::new(Vec::new()));
    let next = || unplayed.lock().next();
    let play = || {
        while let Some(seed) = next() {
            let (history, is_sound) = simulate(seed, async |referee| storm::play(referee, steps).await);
            if seeds().count() == 1 {
                println!("{}", history.join("\n"));
            }
            failed.lock().extend((!is_sound).then_some(seed));
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(play))));
    let failed = failed.into_inner();
    assert!(
        !seeds().is_empty() && failed.is_empty(),
        "these seeds failed, and one alone prints its history: {failed:?}"
    );
}

#[test]
fn a_seed_replays_its_run() {
    let [first, again, other] = [1, 1, 2].map(|seed| simulate(seed, async |referee| storm::play(referee, 40).await).0);
    assert_eq!(first.iter().zip(&again).find(|(first, again)| first != again), None);
    assert!(first.len() == again.len() && first != other);
}

#[test]
fn taking_over_from_agones_touches_no_server_and_rolls_no_fleet() {
    assert!(simulate(0, takeover::play).1);
}
