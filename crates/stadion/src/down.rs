//! `stadion down`: stops the engine, if one runs, and every game of the folder.

use std::time::Duration;

use anyhow::{Context, Result};
use stadion_standalone::{
    folder::{DataFolder, LockError},
    runner::process,
};

pub async fn run(folder: &DataFolder) -> Result<()> {
    let path = folder.path().display();
    if !folder.state_file().exists() && folder.pod_uids().unwrap_or_default().is_empty() {
        println!("Nothing runs in {path}.");
        return Ok(());
    }
    let games = process::count_running(folder)?;
    let mut engine = None;
    let _lock = loop {
        match folder.lock() {
            Err(LockError::Held(holder)) => {
                // Once only: a second interrupt would deny the games their grace period.
                if let Some(holder) = holder.filter(|holder| engine.as_ref() != Some(holder)) {
                    holder.interrupt().with_context(|| format!("cannot stop the engine (process {})", holder.pid))?;
                    engine = Some(holder);
                }
                tokio::time::sleep(Duration::from_millis(25)).await;
            }
            lock => break lock.with_context(|| format!("cannot lock {path}"))?,
        }
    };
    process::stop_all(folder, None).await?;
    match (engine, games) {
        (None, 0) => println!("Nothing runs in {path}."),
        (None, _) => println!("Stopped {games} game server(s). No engine was running."),
        (Some(_), _) => println!("Stopped the engine and {games} game server(s)."),
    }
    Ok(())
}
