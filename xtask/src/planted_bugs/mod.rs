//! Shows that the simulation finds bugs, by planting them in a scratch copy of the source.
//!
//! 1. [`source`] copies the repository, with every edit of the [`catalogue`] applied. Each edit
//!    takes effect only while the variable `PLANTED_BUG` names it, so one build serves all the bugs
//!    and each still runs alone.
//! 2. [`simulation`] builds the simulation from that copy.
//! 3. [`run`] turns on one bug at a time, and plays CI's seeds until one fails. That seed must pass
//!    with no bug on, or its failure would prove nothing.

mod catalogue;
mod simulation;
mod source;

use std::{
    collections::BTreeSet,
    ops::Range,
    path::{self, Path},
};

use anyhow::{Result, bail, ensure};

use self::{
    catalogue::{Bug, CANARY_BUGS, all_bugs},
    simulation::{Failure, SeededTest, Simulation},
};
use crate::command::target_dir;

/// The environment variable that names the bug to turn on.
const BUG_VARIABLE: &str = "PLANTED_BUG";
/// The seeds that `.ci/run` plays. Each single seed is the first that catches one of the bugs.
const CI_SEEDS: [Range<u64>; 4] = [0..60, 92..93, 116..117, 126..127];
/// The seeds of the runs with canaries, of which `.ci/run` plays only the default ones.
const CI_CANARY_SEEDS: Range<u64> = 0..20;

/// Tries the bugs with these `names`, or every bug if there are none.
pub fn run(names: &[&str]) -> Result<()> {
    let bugs = select_bugs(names)?;

    let scratch = path::absolute(target_dir().join("planted-bugs"))?;
    let source_copy = scratch.join("source");
    let edited_files = source::plant_all(Path::new("."))?;
    source::copy(&source_copy, edited_files)?;
    // In a shared target folder, Cargo would take a crate with bugs for a fresh build of the real
    // crate.
    let simulation = Simulation::build(&source_copy, &scratch.join("target"))?;

    let mut verified_seeds = BTreeSet::new();
    let mut missed = Vec::new();
    for bug in bugs {
        let failure = first_failure_in_ci(&simulation, bug)?;
        let Some(Failure {
            test,
            seed,
            message,
        }) = failure
        else {
            println!("MISSED {}: {}", bug.name, bug.effect);
            missed.push(bug.name);
            continue;
        };

        if !verified_seeds.contains(&(test, seed)) {
            ensure_passes_without_bugs(&simulation, test, seed)?;
            verified_seeds.insert((test, seed));
        }
        let filter = test.filter();
        println!(
            "caught {} with seed {seed} of {filter}: {message}",
            bug.name
        );
    }

    ensure!(missed.is_empty(), "CI's seeds miss {}", missed.join(", "));
    Ok(())
}

fn first_failure_in_ci(simulation: &Simulation, bug: &Bug) -> Result<Option<Failure>> {
    let mut batches = CI_SEEDS.map(|seeds| (SeededTest::Promises, seeds)).to_vec();
    let canary_batch = (SeededTest::Canaries, CI_CANARY_SEEDS);
    if CANARY_BUGS.iter().any(|other| other.name == bug.name) {
        batches.insert(0, canary_batch);
    } else {
        batches.push(canary_batch);
    }

    for (test, seeds) in batches {
        if let Some(failure) = simulation.first_failure(test, Some(bug), seeds)? {
            return Ok(Some(failure));
        }
    }
    Ok(None)
}

fn select_bugs(names: &[&str]) -> Result<Vec<&'static Bug>> {
    let known: Vec<_> = all_bugs().map(|bug| bug.name).collect();
    for name in names {
        ensure!(
            known.contains(name),
            "no bug is named {name}; there are: {}",
            known.join(", ")
        );
    }

    let is_selected = |bug: &&Bug| names.is_empty() || names.contains(&bug.name);
    Ok(all_bugs().filter(is_selected).collect())
}

fn ensure_passes_without_bugs(simulation: &Simulation, test: SeededTest, seed: u64) -> Result<()> {
    if let Some(failure) = simulation.first_failure(test, None, seed..seed + 1)? {
        bail!("seed {seed} fails with no bug planted: {}", failure.message);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::{catalogue::BUGS, *};

    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

    #[test]
    fn every_planted_bug_still_applies_to_the_source() {
        source::plant_all(Path::new(ROOT)).unwrap();
    }

    #[test]
    fn a_bug_whose_code_has_changed_is_refused() {
        let error = source::plant(&BUGS[0], "fn main() {}").unwrap_err();
        assert!(error.to_string().contains("0 times"), "{error}");
    }

    #[test]
    fn bugs_are_tried_with_the_seeds_that_ci_plays() {
        let script = fs::read_to_string(Path::new(ROOT).join(".ci/run")).unwrap();
        for seeds in CI_SEEDS {
            assert!(script.contains(&format!("..{} nice", seeds.end)));
        }
    }
}
