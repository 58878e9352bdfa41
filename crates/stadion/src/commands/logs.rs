//! `stadion logs`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use futures::AsyncBufReadExt;
use kube::{Client, api::LogParams, core::Request};
use stadion_api::{
    kinds::Kind,
    meta::Object,
    names,
    pod::Pod,
    remote::{Remote, RemoteError},
};

use super::target;

#[derive(clap::Args)]
pub struct Args {
    /// A game server or Pod, as NAME or gs/NAME
    #[arg(value_name = "NAME", required = true, num_args = 1..=2)]
    words: Vec<String>,

    /// Which container [default: the game's]
    #[arg(short, long)]
    container: Option<String>,

    /// Keep printing until the container ends
    #[arg(short, long)]
    follow: bool,

    /// Start this many lines from the end
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,

    /// Print the run before the container's last restart
    #[arg(short, long)]
    previous: bool,

    #[command(flatten)]
    namespace: target::Namespace,
}

pub async fn run(client: &Client, args: Args) -> Result<()> {
    let namespace = args.namespace.name();
    let (_, key) = target::one(&args.words, &[Kind::GameServer, Kind::Pod], namespace)?;
    let pod = Remote::<Pod>::new(client).get(&key).await?;
    let pod = pod.with_context(|| {
        format!("namespace {namespace} has no Pod {:?}; `stadion get gameservers` lists the servers", key.name())
    })?;
    let params = LogParams {
        container: args.container.or(pod.annotation(names::CONTAINER_ANNOTATION).map(String::from)),
        follow: args.follow,
        previous: args.previous,
        tail_lines: args.tail.map(i64::from),
        ..LogParams::default()
    };
    let request = Request::new(Kind::Pod.path(namespace)).logs(key.name(), &params)?;
    let mut log = std::pin::pin!(client.request_stream(request).await.map_err(RemoteError::from)?);
    let mut line = Vec::new();
    while log.read_until(b'\n', &mut line).await? > 0 {
        io::stdout().write_all(&std::mem::take(&mut line))?;
    }
    Ok(io::stdout().flush()?)
}
