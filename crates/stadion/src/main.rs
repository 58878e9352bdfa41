//! The one binary: command line and wiring.

mod backup;
mod bench;
mod cli;
mod cluster;
mod commands;
mod demo_game;
mod doctor;
mod down;
mod flags;
mod logging;
mod supervise;
mod up;

use std::{io, process::ExitCode};

use clap::Parser;

/// The C library's allocator took a third of the engine's time.
#[global_allocator]
static MEMORY: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        // As in `stadion get gameservers | head`.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", commands::output::printable(&format!("{error:#}"), "\n"));
            ExitCode::FAILURE
        }
    }
}
