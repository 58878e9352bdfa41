//! The engine's end of a supervisor's socket. An open connection is the proof that the supervisor lives.

use std::{fs, io, os::fd::OwnedFd, path::PathBuf, process::Stdio, time::Duration};

use stadion_api::{
    names,
    pod::{ContainerState, Phase, PodStatus, Terminated},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    process::Command,
};

use crate::{
    account,
    docker::Docker,
    folder::{self, PodFolder},
    host,
    supervisor::{
        self,
        protocol::{Launch, Report, StopOrder},
    },
};

pub struct Link(Lines<BufReader<UnixStream>>);

impl Link {
    /// `None` only if the supervisor is gone. Running out of descriptors, say, proves nothing, so it is waited out.
    pub async fn open(folder: &PodFolder) -> Option<Self> {
        loop {
            match host::connect(&folder.socket()) {
                Ok(stream) => return Some(Self(BufReader::new(stream).lines())),
                Err(error) if is_absence(&error) => return None,
                Err(error) => tracing::warn!("cannot reach the supervisor in {}: {error}", folder.0.display()),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn may_be_alive(folder: &PodFolder) -> bool {
        !host::connect(&folder.socket()).is_err_and(|error| is_absence(&error))
    }

    /// The current status, then each new one, then `None` when the supervisor has exited.
    pub async fn next_status(&mut self) -> Option<PodStatus> {
        loop {
            match serde_json::from_str::<Report>(&self.0.next_line().await.ok()??) {
                Ok(report) => return Some(report.status),
                Err(error) => tracing::warn!("a supervisor's report is unreadable: {error}"),
            }
        }
    }

    pub async fn order_stop(&mut self, grace_seconds: Option<u64>) {
        let line = format!("{}\n", stadion_api::json::encode(&StopOrder { grace_seconds }));
        // If it cannot be told, it has already exited.
        let _ = self.0.get_mut().write_all(line.as_bytes()).await;
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The socket is bound here and handed over, so it can be connected to from the moment that this returns.
pub fn spawn_supervisor(folder: &PodFolder, launch: &Launch) -> io::Result<()> {
    folder::create_private_folder(&folder.home())?;
    folder::write_private(&folder.launch(), serde_json::to_vec(launch)?)?;
    let spawned = (|| {
        Command::new(host::OWN_EXECUTABLE)
            .arg0("stadion")
            .arg(supervisor::COMMAND)
            .arg(&folder.0)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(host::listen(&folder.socket())?))
            .stdout(Stdio::null())
            .stderr(folder::private_file().open(folder.log(names::SIDECAR_CONTAINER, false).newer)?)
            .spawn()
    })();
    // The launch file marks a Pod as started.
    spawned.map(drop).inspect_err(|_| drop(fs::remove_file(folder.launch())))
}

/// How a Pod ended, once its supervisor is gone. If that died first, whatever it left running is killed.
pub fn final_status(folder: &PodFolder, last_known: &PodStatus) -> PodStatus {
    let report = fs::read(folder.report()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let Report { mut status, processes } =
        report.unwrap_or_else(|| Report { status: last_known.clone(), ..Report::default() });
    if !status.phase.has_ended() {
        processes.values().for_each(host::ProcessId::kill_group);
        status.phase = Phase::Failed;
        status.reason = "SupervisorLost".into();
        status.message = "its supervisor was killed, or the machine restarted".into();
        for container in status.init_container_statuses.iter_mut().chain(&mut status.container_statuses) {
            container.ready = false;
            if container.state.running.is_some() {
                let ending =
                    Terminated { exit_code: 137, reason: "ContainerStatusUnknown".into(), ..Terminated::default() };
                container.state = ContainerState::terminated(ending);
            }
        }
        status
            .conditions
            .iter_mut()
            .filter(|found| found.r#type == "Ready")
            .for_each(|ready| ready.status = "False".into());
    }
    status
}

/// Returns false if some may be left, as the container engine does not answer.
pub async fn remove_containers(folder: &PodFolder) -> bool {
    let launch = fs::read(folder.launch()).ok().and_then(|bytes| serde_json::from_slice::<Launch>(&bytes).ok());
    let Some(plan) = launch.and_then(|launch| launch.sandbox).filter(|_| !folder.cleared().exists()) else {
        return true;
    };
    Docker::at(&plan.engine).remove_pod(&plan.pod_uid).await.inspect(|()| drop(fs::write(folder.cleared(), ""))).is_ok()
}

/// Returns whether nothing of it is left.
pub async fn stop(folder: &PodFolder, grace_seconds: Option<u64>) -> bool {
    if let Some(mut link) = Link::open(folder).await {
        link.order_stop(grace_seconds).await;
        while link.next_status().await.is_some() {}
    }
    final_status(folder, &PodStatus::default());
    remove_containers(folder).await
}

pub async fn stop_and_remove(folder: PodFolder) {
    // The folder is the only record of its containers.
    while !stop(&folder, None).await {
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
    // Another user's home is outside. Its name is checked, as a game that shares our user could have made the link.
    let is_ours =
        |home: &PathBuf| folder.0.file_name().is_some_and(|uid| *home == account::home_of(&uid.to_string_lossy()));
    for path in folder.home().read_link().ok().filter(is_ours).iter().chain([&folder.0]) {
        match tokio::fs::remove_dir_all(path).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!("cannot remove {}: {error}", path.display())
            }
            _ => {}
        }
    }
}
