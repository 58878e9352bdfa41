//! `stadion scale`.

use anyhow::{Result, ensure};
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use stadion_api::{autoscaler::FleetAutoscaler, kinds::Kind, meta::Object, remote::Remote};

use super::{output, target};

#[derive(clap::Args)]
pub struct Args {
    /// What to scale, as in "fleet demo" or fleet/demo
    #[arg(value_name = "KIND NAME", required = true)]
    words: Vec<String>,

    /// The new size. Allocated and Reserved servers stay, whatever it is
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    replicas: i32,

    #[command(flatten)]
    namespace: target::Namespace,
}

pub async fn run(client: &Client, args: Args) -> Result<()> {
    let namespace = args.namespace.name();
    let (kind, keys) = target::parse(&args.words, namespace)?;
    ensure!(matches!(kind, Kind::Fleet | Kind::GameServerSet), "only fleets and gameserversets have a size");
    ensure!(!keys.is_empty(), "name the {} to scale", kind.singular());
    let autoscalers = Remote::<FleetAutoscaler>::new(client).list(namespace, &ListParams::default()).await?;
    let (remote, patch) =
        (Remote::<Value>::of_kind(client, kind), Patch::Merge(json!({"spec": {"replicas": args.replicas}})));
    for key in keys {
        remote
            .call::<Value>(namespace, |to| to.patch_subresource("scale", key.name(), &PatchParams::default(), &patch))
            .await?;
        output::line(format_args!("{} scaled", target::describe(kind, key.name())))?;
        for autoscaler in autoscalers.iter().filter(|found| kind == Kind::Fleet && found.spec.fleet_name == key.name())
        {
            eprintln!("warning: the autoscaler {} sizes this fleet, and will undo the change", autoscaler.name());
        }
    }
    Ok(())
}
