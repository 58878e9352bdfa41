//! The commands that talk to a running engine, through its Kubernetes API like any other client.

mod allocate;
pub mod apply;
mod delete;
pub mod files;
mod get;
mod logs;
pub mod output;
mod rollout;
mod scale;
pub mod target;
mod why;

use std::path::{Path, PathBuf};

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
    /// Follow a fleet's rollout, or take it back
    Rollout(rollout::Args),
    /// Show how a fleet's last servers ended, or how one did
    Why(why::Args),
}

#[derive(clap::Args)]
struct Cluster {
    /// Use this cluster [default: the engine on this machine]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, folder: &DataFolder) -> Result<()> {
        let client = &match &self {
            Self::Rollout(rollout::Args { cluster: Cluster { kubeconfig: Some(path) }, .. })
            | Self::Why(why::Args { cluster: Cluster { kubeconfig: Some(path) }, .. }) => {
                Client::try_from(read_kubeconfig(path).await?)?
            }
            _ => connect(folder).await?,
        };
        match self {
            Self::Apply(args) => apply::run(client, args).await,
            Self::Get(args) => get::run(client, args).await,
            Self::Allocate(args) => allocate::run(client, args).await,
            Self::Scale(args) => scale::run(client, args).await,
            Self::Logs(args) => logs::run(client, args).await,
            Self::Delete(args) => delete::run(client, args).await,
            Self::Rollout(args) => rollout::run(client, args).await,
            Self::Why(args) => why::run(client, args).await,
        }
    }
}

pub async fn read_kubeconfig(path: &Path) -> Result<Config> {
    let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    // A retry would hide an error, and could write twice.
    config.default_retry = false;
    Ok(config)
}

pub async fn connect(folder: &DataFolder) -> Result<Client> {
    let path = folder.kubeconfig();
    let not_running = || {
        let folder = folder.path().display();
        format!("no engine is running in {folder}: start one with `stadion up`, or name another folder with --data-dir")
    };
    ensure!(path.try_exists().with_context(|| format!("cannot read {}", path.display()))?, not_running());
    let mut config = read_kubeconfig(&path).await?;
    // The engine is on this machine, whatever HTTPS_PROXY says.
    config.proxy_url = None;
    config.read_timeout = None;
    let client = Client::try_from(config)?;
    client.apiserver_version().await.ok().with_context(not_running)?;
    Ok(client)
}
