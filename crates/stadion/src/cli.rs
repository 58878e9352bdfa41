//! The commands, and the runtime that each one gets.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use stadion_standalone::{folder::DataFolder, supervisor};
use tokio::runtime::Builder;

use crate::{backup, bench, cluster, commands, demo_game, doctor, down, supervise, up};

/// Keeps fleets of dedicated game servers warm, and hands them to matchmakers.
#[derive(Parser)]
#[command(name = "stadion", version)]
pub struct Cli {
    /// The folder that holds the engine's state [default: ~/.local/share/stadion]
    #[arg(long, global = true, env = "STADION_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the engine on this machine
    Up(up::Args),
    /// Stop the engine and its games
    Down,
    /// Write everything that the engine stores to a new file, whether or not it runs
    Backup { file: PathBuf },
    /// Bring back what a backup holds
    Restore { file: PathBuf },
    #[command(flatten)]
    Client(commands::Command),
    /// Check a Kubernetes cluster: whether Agones can be taken over, or what is wrong with Stadion
    Doctor(doctor::Args),
    /// Measure Stadion or Agones, on simulated servers in a namespace of its own
    Bench(bench::Args),
    #[command(flatten)]
    Cluster(cluster::Command),
    /// Be the demo's game, a UDP echo server that uses the SDK
    DemoGame(demo_game::Args),
    #[command(name = supervisor::COMMAND, hide = true)]
    Supervise { folder: PathBuf },
}

impl Cli {
    pub fn run(self) -> Result<()> {
        let is_busy = match &self.command {
            Command::Up(_) => true,
            Command::Cluster(command) => command.is_busy(),
            _ => false,
        };
        let mut builder = if is_busy { Builder::new_multi_thread() } else { Builder::new_current_thread() };
        let folder = || data_folder(self.data_dir);
        builder.enable_all().build()?.block_on(async {
            match self.command {
                Command::Up(args) => up::run(&folder()?, args).await,
                Command::Down => down::run(&folder()?).await,
                Command::Backup { file } => backup::save(&folder()?, &file).await,
                Command::Restore { file } => backup::restore(&folder()?, &file).await,
                Command::Client(command) => command.run(&folder()?).await,
                Command::Doctor(args) => doctor::run(args).await,
                Command::Bench(args) => bench::run(&folder()?, args).await,
                Command::Cluster(command) => command.run().await,
                Command::DemoGame(args) => demo_game::run(args).await,
                Command::Supervise { folder } => supervise::run(&folder).await,
            }
        })
    }
}

pub fn default_data_folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("stadion"))
}

fn data_folder(chosen: Option<PathBuf>) -> Result<DataFolder> {
    let path = chosen.or_else(default_data_folder).context("there is no home folder: pass --data-dir")?;
    Ok(DataFolder::new(&path)?)
}
