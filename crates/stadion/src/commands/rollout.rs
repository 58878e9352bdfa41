//! `stadion rollout`.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use serde_json::{Value, json};
use stadion_api::{
    fleet::{Fleet, GameServerSet, Progress},
    kinds::Kind,
    meta::{Key, Object},
    names, patch,
    remote::Remote,
    schedule,
};
use tokio::time::{Instant, sleep};

use super::{Cluster, output, target};

const POLL_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    pub(super) cluster: Cluster,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Wait until new matches get the fleet's current template. Fails if its servers die before they are Ready
    Status {
        #[command(flatten)]
        fleet: Named,

        /// Give up after this long, as in 10m [default: never]
        #[arg(long, value_parser = schedule::duration)]
        timeout: Option<jiff::SignedDuration>,
    },
    /// Give the fleet the template that it had before this one
    Undo {
        #[command(flatten)]
        fleet: Named,
    },
}

#[derive(clap::Args)]
struct Named {
    /// The fleet, as NAME or fleet/NAME
    #[arg(value_name = "FLEET", required = true, num_args = 1..=2)]
    words: Vec<String>,

    #[command(flatten)]
    namespace: target::Namespace,
}

pub async fn run(client: &Client, args: Args) -> Result<()> {
    let (Action::Status { fleet, .. } | Action::Undo { fleet }) = &args.action;
    let (_, key) = target::one(&fleet.words, &[Kind::Fleet], fleet.namespace.name())?;
    match args.action {
        Action::Status { timeout, .. } => follow(client, &key, timeout.map(|timeout| timeout.unsigned_abs())).await,
        Action::Undo { .. } => undo(client, &key).await,
    }
}

/// The Fleet, and its progress if that is about its present spec.
async fn read(client: &Client, key: &Key) -> Result<(Fleet, Option<Progress>)> {
    let fleet = Remote::<Fleet>::new(client).get(key).await?.with_context(|| {
        format!("namespace {} has no fleet {:?}; `stadion get fleets -A` lists them", key.namespace(), key.name())
    })?;
    let progress = fleet.status.as_ref().map(|status| status.progress.clone());
    let progress = progress.filter(|progress| Some(progress.observed_generation) == fleet.metadata.generation);
    Ok((fleet, progress))
}

async fn follow(client: &Client, key: &Key, timeout: Option<Duration>) -> Result<()> {
    let (name, started, mut last_line) = (key.name(), Instant::now(), String::new());
    loop {
        let line = match read(client, key).await? {
            (_, None) => "Waiting for the controller to see the change".into(),
            (_, Some(progress)) if progress.holds(Progress::ROLLED_OUT) => {
                return Ok(output::line(format_args!("Fleet {name} is rolled out"))?);
            }
            (_, Some(progress)) if progress.holds(Progress::FAILING) => bail!(
                "{}\n`stadion why {name}` shows more, and `stadion rollout undo {name}` goes back",
                output::printable(progress.condition(Progress::FAILING).map_or("", |failing| &failing.message), ""),
            ),
            (fleet, Some(progress)) => {
                let totals = fleet.status.map(|status| status.totals).unwrap_or_default();
                let (updated, size, ready) = (progress.updated_replicas, fleet.spec.replicas, totals.ready_replicas);
                format!("{updated} of {size} servers are up on this template; {ready} are Ready in all")
            }
        };
        if line != last_line {
            output::line(&line)?;
            last_line = line;
        }
        ensure!(timeout.is_none_or(|timeout| started.elapsed() < timeout), "fleet {name} is not yet rolled out");
        sleep(POLL_PERIOD).await;
    }
}

async fn undo(client: &Client, key: &Key) -> Result<()> {
    let (name, fleets) = (key.name(), Remote::<Value>::of_kind(client, Kind::Fleet));
    // The Fleet's status changes with each match, which fails the guard.
    for _ in 0..40 {
        if let (fleet, Some(progress)) = read(client, key).await? {
            let set = Key::new(key.namespace(), &progress.current_set);
            let set = Remote::<GameServerSet>::new(client).get(&set).await?.unwrap_or_default();
            let previous = match set.spec.template == fleet.spec.template {
                true => set.annotation(names::PREVIOUS_TEMPLATE_ANNOTATION).map(serde_json::from_str).transpose()?,
                // The present template never got a set.
                false => Some(Value::clone(&set.spec.template)).filter(|template| !template.is_null()),
            };
            let previous = previous.with_context(|| format!("no earlier template of fleet {name} is known"))?;
            let change = json!({"spec": {"template": patch::replacing(&fleet.spec.template, previous)}});
            match fleets.patch(key, &patch::guarded(&fleet, change)).await {
                Ok(_) => return Ok(output::line(format_args!("{} rolled back", target::describe(Kind::Fleet, name)))?),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error.into()),
            }
        }
        sleep(POLL_PERIOD).await;
    }
    bail!("the controller has not caught up with fleet {name}; `stadion doctor` checks a cluster's")
}
