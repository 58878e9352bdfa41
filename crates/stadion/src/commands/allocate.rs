//! `stadion allocate`.

use anyhow::{Result, bail};
use kube::Client;
use serde_json::{Value, json};
use stadion_api::{
    allocation::{AllocationState, AllocationStatus},
    fleet::Fleet,
    json,
    kinds::Kind,
    names,
    remote::Remote,
    selector::LabelSelector,
};

use super::{
    output::{self, Format},
    target,
};

#[derive(clap::Args)]
pub struct Args {
    /// The fleet to take it from [default: any]
    #[arg(long, value_name = "NAME")]
    fleet: Option<String>,

    /// Only a server with these labels, as in map=harbor
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,

    #[command(flatten)]
    namespace: target::Namespace,

    /// Print the whole GameServerAllocation
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(client: &Client, args: Args) -> Result<()> {
    let namespace = args.namespace.name();
    let mut selector = args.selector.unwrap_or_default();
    selector.match_labels.extend(args.fleet.clone().map(|fleet| (names::FLEET_LABEL.into(), fleet)));
    let request = json!({"spec": {"selectors": [selector]}});
    let reply = Remote::<Value>::of_kind(client, Kind::GameServerAllocation).create(namespace, request).await?;
    let status: AllocationStatus = json::decode(&reply["status"])?;
    match (args.output, status.state) {
        (Some(format), _) => format.print(&reply)?,
        (None, AllocationState::Allocated) => output::line(summary(&status))?,
        (None, _) => {}
    }
    if status.state == AllocationState::Allocated {
        return Ok(());
    }
    if let Some(fleet) = &args.fleet
        && Remote::<Fleet>::new(client).get(&target::key(Kind::Fleet, namespace, fleet)?).await?.is_none()
    {
        bail!("UnAllocated: namespace {namespace} has no fleet {fleet:?}; `stadion get fleets -A` lists them");
    }
    bail!(summary(&status))
}

pub fn summary(status: &AllocationStatus) -> String {
    let host = if status.address.contains(':') { format!("[{}]", status.address) } else { status.address.clone() };
    let endpoints: Vec<_> = match status.ports.as_slice() {
        [] => vec![host],
        [only] => vec![format!("{host}:{}", only.port)],
        several => several.iter().map(|port| format!("{host}:{} ({})", port.port, port.name)).collect(),
    };
    match status.state {
        AllocationState::Allocated => {
            output::printable(&format!("Allocated: {} at {}", status.game_server_name, endpoints.join(", ")), "")
        }
        AllocationState::UnAllocated => "UnAllocated: no game server is available that matches".into(),
        AllocationState::Contention => "Contention: others took each matching server first; try again".into(),
    }
}
