//! The demo's game. It knows Stadion only as any game does: through the SDK and two environment variables.

use std::{
    env,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use stadion_api::{
    names,
    proto::sdk::{Empty, KeyValue, sdk_client::SdkClient},
};
use tokio::{
    net::UdpSocket,
    signal::unix::{SignalKind, signal},
};
use tonic::transport::{Channel, Endpoint};

const PING_PERIOD: Duration = Duration::from_millis(500);
const LEAK_BYTES: usize = 256 << 20;

/// It answers every packet. CLAIM says that players have come, READY offers the server again, EXIT ends the match, QUIT
/// exits without a word to the SDK, LEAK takes 256 MiB for a moment, and CRASH exits with an error.
#[derive(clap::Args)]
pub struct Args {
    /// The UDP port to bind
    #[arg(long, env = "STADION_PORT_GAME")]
    port: u16,

    /// Say Ready only when a packet says READY
    #[arg(long)]
    hold: bool,

    /// Send no health pings
    #[arg(long)]
    silent: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        ending = play(args) => ending,
        _ = terminate.recv() => Ok(()),
    }
}

async fn play(args: Args) -> Result<()> {
    let port = args.port;
    let mut sdk = connect().await?;
    let server = sdk.get_game_server(Empty {}).await?.into_inner();
    let name = server.object_meta.unwrap_or_default().name;

    // A demo on a laptop should not be open to the network, so it waits to learn its address.
    let mut versions = sdk.watch_game_server(Empty {}).await?.into_inner();
    let status = loop {
        let status = versions.message().await?.context("the SDK server left")?.status.unwrap_or_default();
        if !status.address.is_empty() {
            break status;
        }
    };
    let is_mapped = status.ports.iter().all(|public| public.port != i32::from(port));
    let host = status.address.parse().ok().filter(|ip: &IpAddr| ip.is_loopback() && !is_mapped);
    let host = host.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    let socket = UdpSocket::bind((host, port)).await.with_context(|| format!("cannot bind port {port}"))?;
    println!("{name} listens on UDP port {port}");

    let pings = stream::repeat(Empty {}).then(async |ping| {
        tokio::time::sleep(PING_PERIOD).await;
        ping
    });
    let mut health = sdk.clone();
    if !args.silent {
        tokio::spawn(async move { health.health(pings).await });
    }
    tokio::spawn(async move {
        let mut state = String::new();
        while let Ok(Some(server)) = versions.message().await {
            let previous = std::mem::replace(&mut state, server.status.unwrap_or_default().state);
            if previous != state {
                println!("state: {state}");
            }
        }
    });
    if !args.hold {
        sdk.ready(Empty {}).await?;
    }

    let mut packet = [0; 1024];
    loop {
        let (length, player) = socket.recv_from(&mut packet).await?;
        let said = String::from_utf8_lossy(&packet[..length]);
        println!("{player} says {:?}", said.trim());
        // A player who has left is no reason to end the match.
        let _ = socket.send_to(format!("{name}: {}\n", said.trim()).as_bytes(), player).await;
        match said.trim() {
            "READY" => drop(sdk.ready(Empty {}).await?),
            "CLAIM" => drop(sdk.set_label(KeyValue { key: "claimed".into(), value: "true".into() }).await?),
            "EXIT" => return Ok(sdk.shutdown(Empty {}).await.map(drop)?),
            "LEAK" => drop(std::hint::black_box(vec![1u8; LEAK_BYTES])),
            "QUIT" => return Ok(()),
            "CRASH" => bail!("a player asked for a crash"),
            _ => {}
        }
    }
}

/// The SDK server may start a moment after the game.
async fn connect() -> Result<SdkClient<Channel>> {
    let port = env::var(names::SDK_GRPC_PORT_VARIABLE).unwrap_or("9357".into());
    let endpoint = Endpoint::try_from(format!("http://127.0.0.1:{port}"))?;
    for _ in 0..300 {
        if let Ok(channel) = endpoint.connect().await {
            return Ok(SdkClient::new(channel));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("no SDK server answers on port {port}")
}
