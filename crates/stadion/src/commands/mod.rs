//! The commands that talk to a running engine, through its Kubernetes API like any other client.

mod allocate;
pub mod apply;
mod delete;
pub mod files;
mod get;
mod logs;
pub mod output;
mod scale;
pub mod target;

use anyhow::{Context, Result, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use stadion_standalone::folder::DataFolder;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or update objects from files
    Apply(apply::Args),
    /// List objects, or show some by name
    Get(get::Args),
    /// Take a Ready game server for a match
    Allocate(allocate::Args),
    /// Set the size of a fleet
    Scale(scale::Args),
    /// Print a game server's output
    Logs(logs::Args),
    /// Delete objects by name, label or file
    Delete(delete::Args),
}

impl Command {
    pub async fn run(self, folder: &DataFolder) -> Result<()> {
        let client = &connect(folder).await?;
        match self {
            Self::Apply(args) => apply::run(client, args).await,
            Self::Get(args) => get::run(client, args).await,
            Self::Allocate(args) => allocate::run(client, args).await,
            Self::Scale(args) => scale::run(client, args).await,
            Self::Logs(args) => logs::run(client, args).await,
            Self::Delete(args) => delete::run(client, args).await,
        }
    }
}

pub async fn connect(folder: &DataFolder) -> Result<Client> {
    let path = folder.kubeconfig();
    let not_running = || {
        let folder = folder.path().display();
        format!("no engine is running in {folder}: start one with `stadion up`, or name another folder with --data-dir")
    };
    ensure!(path.try_exists().with_context(|| format!("cannot read {}", path.display()))?, not_running());
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(&path)?, &KubeConfigOptions::default()).await?;
    // The engine is on this machine, whatever HTTPS_PROXY says.
    config.proxy_url = None;
    config.read_timeout = None;
    let client = Client::try_from(config)?;
    client.apiserver_version().await.ok().with_context(not_running)?;
    Ok(client)
}
