//! The SDK server that runs beside each game: gRPC and REST in front, its GameServer behind.

mod grpc;
pub mod local;
mod message;
mod players;
mod port;
mod probes;
mod rest;
mod rooms;
mod session;
mod sync;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{Router, serve::ListenerExt};
use kube::Client;
use stadion_api::{
    game_server::MAX_LIST_CAPACITY,
    gates::Gates,
    meta::{Key, Object},
    options::{Options, ServerOptions},
};
use tokio::net::TcpListener;

pub use crate::{session::Session, sync::Link};

/// How long a stopping server tries to store what the game last said.
const LAST_WRITE: Duration = Duration::from_secs(2);

pub struct Settings {
    pub server: Key,
    pub gates: Gates,
    /// The least time between two writes. A change of state does not wait for it.
    pub write_interval: Duration,
    /// Whether to keep serving after `stop` while the game is under way, for when both are told to stop at once.
    pub outlasts_game: bool,
    pub max_list_capacity: i64,
    /// Whether the game binds the very port that players dial, with nothing mapped in between.
    pub binds_public_port: bool,
    /// Where the kernel lists the sockets of the game's network.
    pub socket_tables: std::path::PathBuf,
}

impl Settings {
    pub fn new(server: Key, gates: Gates) -> Self {
        Self {
            server,
            gates,
            write_interval: Duration::from_millis(500),
            outlasts_game: false,
            max_list_capacity: MAX_LIST_CAPACITY,
            binds_public_port: false,
            socket_tables: port::OWN_SOCKET_TABLES.into(),
        }
    }
}

/// Bound by the caller, so that a game which starts first waits and is not refused.
pub struct Listeners {
    pub grpc: TcpListener,
    pub http: TcpListener,
    pub probes: TcpListener,
}

/// Serves until `stop` completes.
pub async fn run(
    client: &Client,
    settings: Settings,
    listeners: Listeners,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let link = Link::new(client, &settings);
    let probed = Arc::new(OnceLock::new());
    let (mut stop, mut probes) =
        (std::pin::pin!(stop), std::pin::pin!(serve(listeners.probes, probes::router(probed.clone()))));
    let session = tokio::select! {
        server = link.fetch() => probed.get_or_init(|| Arc::new(Session::new(server, &settings))).clone(),
        failure = &mut probes => return failure,
        () = &mut stop => return Ok(()),
    };
    let stop = async {
        stop.await;
        while settings.outlasts_game && session.outbox.lock().game_is_under_way() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let serving = async {
        tokio::try_join!(
            serve(listeners.grpc, grpc::router(&session)),
            serve(listeners.http, rest::router(&session)),
            probes,
        )
    };
    let watch_game = async {
        let options = ServerOptions::of(session.outbox.lock().stored().annotations());
        match options.ready_when_port_open {
            true => port::say_ready_when_open(&session, &settings).await,
            false => session.watch_health().await,
        }
    };
    tokio::select! {
        failure = serving => return failure.map(drop),
        () = link.keep_in_step(&session) => {}
        () = watch_game => {}
        () = stop => {}
    }
    let _ = tokio::time::timeout(LAST_WRITE, link.flush(&session)).await;
    Ok(())
}

async fn serve(listener: TcpListener, router: Router) -> io::Result<()> {
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
}
