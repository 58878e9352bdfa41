//! One container as a process group: starting, probing, stopping and restarting it.

use std::{
    io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use rustix::process::{Pid, Signal};
use stadion_api::{
    meta::Time,
    pod::{ContainerState, RestartPolicy, Terminated},
};
use tokio::{
    process::Command,
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Pod, expand, log, probe, protocol::Program};
use crate::host::{self, ProcessId};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A process that left its group may hold the output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
const LONGEST_GRACE: Duration = Duration::from_secs(365 * 86_400);

/// An order to stop, with the time at which asking turns into killing.
#[derive(Default)]
pub struct Stop(watch::Sender<Option<Instant>>);

impl Stop {
    /// A later order can only bring the deadline nearer.
    pub fn order(&self, grace: Duration) {
        let deadline = Instant::now() + grace.min(LONGEST_GRACE);
        self.0.send_modify(|current| *current = Some(current.map_or(deadline, |earlier| earlier.min(deadline))));
    }

    fn is_ordered(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub async fn ordered(&self) {
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub async fn overdue(&self) {
        let mut orders = self.0.subscribe();
        loop {
            let deadline = *orders.borrow_and_update();
            tokio::select! {
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
                _ = orders.changed() => {}
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Container<'a> {
    pub pod: &'a Pod,
    pub program: &'a Program,
    pub stop: &'a Stop,
}

impl Container<'_> {
    /// Returns whether it ended well.
    pub async fn run(self, policy: RestartPolicy) -> bool {
        let (board, name) = (&self.pod.board, &self.program.name);
        let mut pause = FIRST_PAUSE;
        while !self.stop.is_ordered() {
            let started = Instant::now();
            match self.run_once().await {
                // The program may yet be built or copied into place.
                Err(error) => {
                    board.set_state(name, ContainerState::waiting("RunContainerError", error.to_string()));
                    pause = FIRST_PAUSE;
                }
                Ok(ending) => {
                    let succeeded = ending.exit_code == 0;
                    board.set_state(name, ContainerState::terminated(ending));
                    if self.stop.is_ordered()
                        || policy == RestartPolicy::Never
                        || (succeeded && policy == RestartPolicy::OnFailure)
                    {
                        return succeeded;
                    }
                    board.set_state(name, ContainerState::waiting("CrashLoopBackOff", ""));
                    if started.elapsed() > LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                }
            }
            let _ = timeout(pause, self.stop.ordered()).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        false
    }

    /// A command with the container's environment, and nothing of ours.
    pub fn command(self, words: &[String]) -> io::Result<Command> {
        let Program { variables, search_path, working_folder, .. } = self.program;
        if !working_folder.is_dir() {
            return Err(io::Error::other(format!("workingDir {} is no folder", working_folder.display())));
        }
        let variables = expand::variables(variables, &self.pod.sdk_ports);
        let mut words = words.iter().map(|word| expand::text(word, &variables));
        let name = words.next().unwrap_or_default();
        let search_path = search_path.as_ref().or(variables.get("PATH")).map_or("", String::as_str);
        let folders: Vec<PathBuf> =
            if name.contains('/') { vec![PathBuf::new()] } else { std::env::split_paths(search_path).collect() };
        let is_executable =
            |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        let executable =
            folders.iter().map(|folder| working_folder.join(folder).join(&name)).find(is_executable).ok_or_else(
                || {
                    let place = if name.contains('/') {
                        format!("from {}", working_folder.display())
                    } else {
                        "on the PATH".into()
                    };
                    io::Error::other(format!("no executable file {name:?} was found {place}"))
                },
            )?;
        let run_as = self.pod.launch.run_as;
        // `stadion` is a link in the data folder, which another user cannot follow.
        let mut command = Command::new(if run_as.is_some() { executable.canonicalize()? } else { executable.clone() });
        command.arg0(executable);
        run_as.inspect(|account| _ = command.uid(account.uid).gid(account.gid));
        command
            .args(words)
            .env_clear()
            .envs(&variables)
            .current_dir(working_folder)
            .stdin(Stdio::null())
            .process_group(0);
        Ok(command)
    }

    async fn run_once(self) -> io::Result<Terminated> {
        let (output, input) = io::pipe()?;
        let output = tokio::net::unix::pipe::Receiver::from_owned_fd(output.into())?;
        let mut child =
            self.command(&self.program.command)?.stdout(input.try_clone()?).stderr(input).kill_on_drop(true).spawn()?;
        let process = ProcessId::of(child.id().unwrap_or_default())?;
        let group = Pid::from_raw(process.pid).ok_or(io::ErrorKind::NotFound)?;
        let (started_at, earlier_kills) = (Some(Time(Timestamp::now())), host::out_of_memory_kills());
        // Made before the status says "running", so that whoever then asks for the log finds it.
        let logging = log::record(output, &self.pod.folder, &self.program.name).shared();
        self.pod.board.started(&self.program.name, process, self.program.startup_probe.is_none());

        let mut failed_probe = None;
        let must_stop = async {
            tokio::select! {
                () = self.stop.ordered() => {}
                failure = probe::until_failure(self) => failed_probe = Some(failure),
            }
        };
        let keep_logging = logging.clone().then(|_| std::future::pending::<()>());
        let is_running = tokio::select! {
            _ = child.wait() => false,
            () = must_stop => true,
            () = keep_logging => true,
        };
        if is_running {
            host::signal_group(group, Signal::TERM);
            // A shell may exit at once and leave the game to finish: the output closes only when all are done.
            tokio::select! {
                _ = async { tokio::join!(child.wait(), logging.clone()) } => {}
                () = self.stop.overdue() => {}
                () = sleep(self.pod.grace().min(LONGEST_GRACE)), if failed_probe.is_some() => {}
            }
        }
        host::signal_group(group, Signal::KILL);
        let _ = child.start_kill();
        let status = child.wait().await?;
        let last_line = timeout(LAST_OUTPUT, logging).await.unwrap_or_default();

        let exit_code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
        // The kernel counts its victims and does not name them.
        let was_killed = !is_running && status.signal() == Some(Signal::KILL.as_raw());
        let reason = match exit_code {
            0 => "Completed",
            _ if was_killed && host::out_of_memory_kills() > earlier_kills => Terminated::OUT_OF_MEMORY,
            _ => "Error",
        };
        Ok(Terminated {
            exit_code,
            reason: reason.into(),
            message: failed_probe.or((exit_code != 0).then_some(last_line)).unwrap_or_default(),
            started_at,
            finished_at: Some(Time(Timestamp::now())),
        })
    }
}
