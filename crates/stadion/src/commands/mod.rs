//! The commands that talk to an installation, through its Kubernetes API like any other client, and two that need none.

pub mod allocate;
pub mod apply;
mod columns;
mod delete;
pub mod describe;
pub mod files;
mod get;
pub mod init;
mod logs;
pub mod output;
mod rollout;
pub mod scale;
pub mod target;
pub mod validate;
mod why;

use anyhow::Result;

use crate::{
    dashboard,
    installation::{Home, Place},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create or update objects from files
    Apply(At<apply::Args>),
    /// List objects, or show some by name
    Get(At<get::Args>),
    /// Show objects in full, with their Events
    Describe(At<describe::Args>),
    /// Take a game server for a match
    Allocate(At<allocate::Args>),
    /// Set the size of a fleet
    Scale(At<scale::Args>),
    /// Print the output of a game server, or of several
    Logs(At<logs::Args>),
    /// Delete objects by name, label or file
    Delete(At<delete::Args>),
    /// Follow a fleet's rollout, or take it back
    #[command(subcommand)]
    Rollout(rollout::Action),
    /// Show how a fleet's last servers ended, or how one did
    Why(At<why::Args>),
    /// Watch and steer fleets in a browser
    Dashboard(At<dashboard::Args>),
}

#[derive(clap::Args)]
pub struct At<A: clap::Args> {
    #[command(flatten)]
    args: A,

    #[command(flatten)]
    place: Place,
}

impl Command {
    /// `outer` came before the command's name.
    pub async fn run(self, outer: Place, home: &Home) -> Result<()> {
        let read = async |place: Place| place.or(outer.clone()).open(home).await;
        let change = async |place: Place| place.or(outer.clone()).open_to_change(home).await;
        match self {
            Self::Apply(At { args, place }) => apply::run(&change(place).await?, args).await,
            Self::Get(At { args, place }) => get::run(&read(place).await?, args).await,
            Self::Describe(At { args, place }) => describe::run(&read(place).await?, args).await,
            Self::Allocate(At { args, place }) => allocate::run(&change(place).await?, args).await,
            Self::Scale(At { args, place }) => scale::run(&change(place).await?, args).await,
            Self::Logs(At { args, place }) => logs::run(&read(place).await?, args).await,
            Self::Delete(At { args, place }) => delete::run(&change(place).await?, args).await,
            Self::Rollout(rollout::Action::Status(At { args, place })) => {
                rollout::follow(&read(place).await?, args).await
            }
            Self::Rollout(rollout::Action::Undo(At { args, place })) => {
                rollout::undo(&change(place).await?, args).await
            }
            Self::Why(At { args, place }) => why::run(&read(place).await?, args).await,
            Self::Dashboard(At { args, place }) => dashboard::run(read(place).await?, args).await,
        }
    }
}
