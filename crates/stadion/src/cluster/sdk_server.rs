//! `stadion sdk-server`: the sidecar container.

use std::time::Duration;

use anyhow::{Context, Result};
use stadion_api::{game_server::MAX_LIST_CAPACITY, gates::Gates, meta::Key, names};
use stadion_sidecar::{Listeners, Settings};
use tokio::net::TcpListener;
use tracing::Level;

use super::component;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, env = "GAMESERVER_NAME")]
    gameserver_name: String,

    #[arg(long, env = "POD_NAMESPACE")]
    pod_namespace: String,

    /// Where the SDK listens
    #[arg(long, env = "ADDRESS", default_value = "127.0.0.1")]
    address: String,

    #[arg(long, env = "GRPC_PORT", default_value_t = 9357)]
    grpc_port: u16,

    #[arg(long, env = "HTTP_PORT", default_value_t = 9358)]
    http_port: u16,

    /// The port of the liveness probes, on every address
    #[arg(long, env = "HEALTH_PORT", default_value_t = names::SIDECAR_PROBE_PORT)]
    health_port: u16,

    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true)]
    feature_gates: Gates,

    /// The least time between two writes. A change of state does not wait for it
    #[arg(long, env = "REQUESTS_RATE_LIMIT", default_value = "500ms", value_parser = component::duration)]
    request_rate_limit: Duration,

    /// The most values that the CRDs allow in a list
    #[arg(long, env = "MAX_LIST_ITEMS", default_value_t = MAX_LIST_CAPACITY)]
    max_list_items: i64,

    /// Without the gate SidecarContainers: whether to keep serving after SIGTERM until the game shuts down
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    graceful_termination: bool,

    #[arg(long, env = "LOG_LEVEL", default_value = "info", value_parser = component::log_level)]
    log_level: Level,
}

pub async fn run(args: Args) -> Result<()> {
    let stop = component::stop_signal()?;
    crate::logging::start(args.log_level);
    let bind = async |port| {
        TcpListener::bind((args.address.as_str(), port)).await.with_context(|| format!("cannot listen on port {port}"))
    };
    let listeners = Listeners {
        grpc: bind(args.grpc_port).await?,
        http: bind(args.http_port).await?,
        probes: component::listen(args.health_port).await?,
    };
    let settings = Settings {
        write_interval: args.request_rate_limit,
        max_list_capacity: args.max_list_items,
        // Kubernetes stops a native sidecar only after the game, but regular containers all at once.
        outlasts_game: args.graceful_termination && !args.feature_gates.sidecar_containers,
        ..Settings::new(Key::new(&args.pod_namespace, &args.gameserver_name), args.feature_gates)
    };
    tracing::info!(version = stadion_api::VERSION, grpc = args.grpc_port, http = args.http_port, "serving the SDK");
    Ok(stadion_sidecar::run(&component::connect().await?, settings, listeners, stop).await?)
}
