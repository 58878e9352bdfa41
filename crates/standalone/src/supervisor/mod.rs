//! The small process that owns one Pod: its programs, their logs and exit codes, and its SDK ports.
//!
//! It has a session of its own and needs nothing from the engine to keep a match going.

mod board;
mod container;
mod expand;
mod log;
mod probe;
pub(crate) mod protocol;

use std::{io, net::Ipv4Addr, os::fd::AsFd, path::Path, sync::Arc, time::Duration};

use futures::future::{BoxFuture, join_all};
use kube::Client;
use stadion_api::{
    meta::StringMap,
    names,
    pod::{ContainerState, RestartPolicy, Terminated},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    task::JoinSet,
};

use self::{
    board::Board,
    container::{Container, Stop},
    protocol::{Launch, Program, Role, StopOrder},
};
use crate::folder::PodFolder;

/// The subcommand under which the binary must call [`run`], with the Pod's folder as its argument.
pub const COMMAND: &str = "supervise";

/// What the SDK server needs in order to run inside the supervisor.
pub struct SdkServerStart {
    pub client: Client,
    /// Those of its container in the Pod.
    pub variables: StringMap,
    pub grpc: TcpListener,
    pub http: TcpListener,
    pub probes: TcpListener,
    pub stop: oneshot::Receiver<()>,
}

pub type SdkServer = fn(SdkServerStart) -> BoxFuture<'static, ()>;

struct Pod {
    launch: Launch,
    folder: PodFolder,
    board: Board,
    stop: Stop,
    stop_helpers: Stop,
    /// The SDK's port variables, which replace those in the Pod.
    sdk_ports: StringMap,
    sdk_probe_port: u16,
}

/// Returns when the Pod has ended. Standard input must be the listening socket that the engine made.
pub async fn run(folder: &Path, sdk_server: SdkServer) -> io::Result<()> {
    rustix::process::setsid()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let socket = UnixListener::from_std(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    let folder = PodFolder(folder.into());
    let launch: Launch = serde_json::from_slice(&std::fs::read(folder.launch())?)?;

    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (grpc, http, probes) = (bind().await?, bind().await?, bind().await?);
    let sdk_ports =
        [(names::SDK_GRPC_PORT_VARIABLE, grpc.local_addr()?), (names::SDK_HTTP_PORT_VARIABLE, http.local_addr()?)];
    let pod = Arc::new(Pod {
        board: Board::new(&launch, folder.report()),
        sdk_ports: sdk_ports.into_iter().map(|(name, address)| (name.into(), address.port().to_string())).collect(),
        sdk_probe_port: probes.local_addr()?.port(),
        launch,
        folder,
        stop: Stop::default(),
        stop_helpers: Stop::default(),
    });

    let (stop_sdk, stop) = oneshot::channel();
    let sdk = pod.launch.programs.iter().find(|program| program.role == Role::SdkServer).map(|program| {
        pod.board.set_state(&program.name, ContainerState::running(jiff::Timestamp::now()));
        let client = crate::server::socket_client(pod.launch.api_socket.clone());
        let variables = expand::variables(&program.variables, &pod.sdk_ports);
        (program, tokio::spawn(sdk_server(SdkServerStart { client, variables, grpc, http, probes, stop })))
    });
    let listening = tokio::spawn(listen(socket, pod.clone()));
    let signalled = pod.clone();
    tokio::spawn(async move { terminate.recv().await.inspect(|()| signalled.order_stop(None)) });

    let succeeded = run_programs(&pod).await;
    drop(stop_sdk);
    if let Some((program, task)) = sdk {
        let exit_code = i32::from(task.await.is_err());
        let ending = Terminated { exit_code, reason: "Completed".into(), ..Terminated::default() };
        pod.board.set_state(&program.name, ContainerState::terminated(ending));
    }
    // The engine reads the ending from the file, once the connection closes.
    pod.board.end(succeeded);
    listening.abort();
    Ok(())
}

async fn run_programs(pod: &Arc<Pod>) -> bool {
    let policy = pod.launch.restart_policy;
    let run = |program, policy| Container { pod, program, stop: &pod.stop }.run(policy);
    let mut helpers = JoinSet::new();
    let mut is_set_up = true;
    for (index, program) in pod.launch.programs.iter().enumerate() {
        match program.role {
            Role::Setup if is_set_up => {
                is_set_up =
                    run(program, if policy == RestartPolicy::Never { policy } else { RestartPolicy::OnFailure }).await;
            }
            Role::Helper if is_set_up => {
                let shared = pod.clone();
                helpers.spawn(async move {
                    let program = &shared.launch.programs[index];
                    Container { pod: &shared, program, stop: &shared.stop_helpers }.run(RestartPolicy::Always).await
                });
                tokio::select! {
                    () = pod.board.until_ready(&program.name) => {}
                    () = pod.stop.ordered() => {}
                }
            }
            _ => {}
        }
    }
    let mains = pod.launch.programs.iter().filter(|program: &&Program| is_set_up && program.role == Role::Main);
    let succeeded = join_all(mains.map(|program| run(program, policy))).await.into_iter().all(|succeeded| succeeded);

    pod.stop_helpers.order(pod.grace());
    tokio::select! {
        _ = async { while helpers.join_next().await.is_some() {} } => {}
        () = pod.stop.overdue() => pod.stop_helpers.order(Duration::ZERO),
    }
    helpers.join_all().await;
    is_set_up && succeeded
}

impl Pod {
    fn grace(&self) -> Duration {
        Duration::from_secs(self.launch.grace_seconds)
    }

    fn order_stop(&self, grace_seconds: Option<u64>) {
        self.board.note_stop();
        self.stop.order(grace_seconds.map_or(self.grace(), Duration::from_secs));
    }
}

async fn listen(socket: UnixListener, pod: Arc<Pod>) {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(stream, pod.clone()))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Sends each report and takes orders, until the other side leaves.
async fn converse(mut stream: UnixStream, pod: Arc<Pod>) -> io::Result<()> {
    let (orders, mut output) = stream.split();
    let mut orders = BufReader::with_capacity(256, orders).lines();
    let mut reports = pod.board.subscribe();
    loop {
        tokio::select! {
            Ok(()) = reports.changed() => {
                let line = serde_json::to_string(&*reports.borrow_and_update())? + "\n";
                output.write_all(line.as_bytes()).await?;
            }
            order = orders.next_line() => {
                let Some(order) = order? else { return Ok(()) };
                pod.order_stop(serde_json::from_str::<StopOrder>(&order)?.grace_seconds);
            }
        }
    }
}
