//! Turns a Pod into the programs that its supervisor runs.

use serde_json::Value;
use stadion_api::{
    json::{items, text},
    kinds::Kind,
    meta::Object,
    names,
    pod::Pod,
    remote::Remote,
};

use super::{Machine, environment, tender::public_ports};
use crate::{
    folder::PodFolder,
    supervisor::protocol::{Check, Launch, Probe, Program, Role, Variable},
};

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Why a Pod cannot start as it is written.
pub struct Obstacle {
    /// Empty if it concerns them all.
    pub container: String,
    pub message: String,
}

impl Obstacle {
    pub fn general(message: impl ToString) -> Self {
        Self { container: String::new(), message: message.to_string() }
    }
}

pub async fn prepare(machine: &Machine, slim: &Pod, folder: &PodFolder) -> Result<Launch, Obstacle> {
    let pod = Remote::<Value>::of_kind(&machine.client, Kind::Pod).get(&slim.key()).await.map_err(Obstacle::general)?;
    let pod =
        pod.filter(|pod| pod["metadata"]["uid"] == slim.uid()).ok_or_else(|| Obstacle::general("the Pod is gone"))?;
    let spec = &pod["spec"];
    let own_programs = machine.folder.programs();
    let hostname = spec["hostname"].as_str().unwrap_or(slim.name());
    let home = match machine.run_as {
        Some(account) => crate::folder::create_private_folder(&folder.0)
            .and_then(|()| account.make_home(&folder.home(), slim.uid()))
            .and_then(|()| folder.home().read_link())
            .map_err(|error| Obstacle::general(format!("cannot make a home: {error}")))?,
        None => folder.home(),
    };
    let is_shut_out = machine.run_as.is_some_and(|account| !account.may_enter(&machine.start_folder));
    let start_folder = if is_shut_out { &home } else { &machine.start_folder };
    let base = [
        ("PATH", format!("{}:{SYSTEM_PATH}", own_programs.display())),
        ("HOME", home.display().to_string()),
        ("HOSTNAME", hostname.into()),
    ];
    let public = public_ports(slim);

    let (mut programs, mut ignored) = (Vec::new(), Vec::new());
    for (list, is_init) in [("initContainers", true), ("containers", false)] {
        for container in items(&spec[list]) {
            let name = text(&container["name"]);
            let obstacle = |message: String| Obstacle { container: name.into(), message };
            let own = environment::resolve(&machine.client, &pod, container).await.map_err(obstacle)?;
            // A command is looked for where the user's shell would find it, unless the Pod has a PATH of its own.
            let search_path = own.iter().all(|variable| variable.name != "PATH");
            let search_path = search_path
                .then(|| format!("{}:{}", own_programs.display(), std::env::var("PATH").unwrap_or(SYSTEM_PATH.into())));
            let mut variables: Vec<_> =
                base.iter().map(|(name, value)| Variable::literal(name, value)).chain(own).collect();
            // No port is mapped here, so a game binds the very number that players dial.
            for variable in &mut variables {
                if let Some(port) = public.get(&variable.name) {
                    variable.value = port.to_string();
                }
            }
            let role = match (name, is_init, text(&container["restartPolicy"])) {
                (names::SIDECAR_CONTAINER, ..) => Role::SdkServer,
                (_, true, "Always") => Role::Helper,
                (_, true, _) => Role::Setup,
                (_, false, _) => Role::Main,
            };
            let command = strings(items(&container["command"]).iter().chain(items(&container["args"])));
            if items(&container["command"]).is_empty() {
                return Err(obstacle(
                    "it has no command: the process runtime runs `command` and `args`, and ignores `image`".into(),
                ));
            }
            ignored.extend(ignored_fields(container).map(|field| format!("{field} of container {name}")));
            programs.push(Program {
                name: name.into(),
                image: text(&container["image"]).into(),
                role,
                is_init,
                command,
                variables,
                search_path,
                working_folder: start_folder.join(text(&container["workingDir"])),
                startup_probe: probe(&container["startupProbe"], container, slim).map_err(obstacle)?,
                liveness_probe: probe(&container["livenessProbe"], container, slim).map_err(obstacle)?,
            });
        }
    }
    Ok(Launch {
        programs,
        restart_policy: slim.spec.restart_policy,
        grace_seconds: spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(30),
        pod_ip: super::super::POD_IP.into(),
        run_as: machine.run_as,
        api_socket: machine.folder.api_socket(),
        notice: if ignored.is_empty() {
            String::new()
        } else {
            format!("the process runtime ignores {}", ignored.join(", "))
        },
    })
}

fn strings<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values.into_iter().map(|value| text(value).into()).collect()
}

/// What a game may miss, though it can run without.
fn ignored_fields(container: &Value) -> impl Iterator<Item = &'static str> {
    let has_mounts = items(&container["volumeMounts"]).iter().any(|mount| mount["name"] != names::TOKEN_MASK_VOLUME);
    has_mounts.then_some("volumeMounts").into_iter().chain(container.get("lifecycle").map(|_| "lifecycle hooks"))
}

fn probe(spec: &Value, container: &Value, pod: &Pod) -> Result<Option<Probe>, String> {
    let port = |action: &Value| {
        let named = || {
            items(&container["ports"])
                .iter()
                .find(|port| port["name"] == action["port"])
                .map(|port| &port["containerPort"])
        };
        let number =
            action["port"].as_u64().or_else(|| named()?.as_u64()).and_then(|number| u16::try_from(number).ok());
        let number = number.ok_or_else(|| {
            format!("a probe names the port {}, which the container does not declare", action["port"])
        })?;
        let mapped = pod.ports().find(|port| port.container_port == number && port.host_port != 0);
        Ok::<_, String>(mapped.map_or(number, |port| port.host_port))
    };
    let check = match (spec.get("exec"), spec.get("httpGet"), spec.get("tcpSocket").or(spec.get("grpc"))) {
        (Some(exec), ..) => Check::Run(strings(items(&exec["command"]))),
        (_, Some(http), _) if http["scheme"] == "HTTPS" => Check::Connect(port(http)?),
        (_, Some(http), _) => {
            let path = format!("/{}", text(&http["path"]).trim_start_matches('/'));
            let is_for_sdk_server = path == names::GAME_HEALTH_PATH && http["port"] == names::SIDECAR_PROBE_PORT;
            let header = |header: &Value| (text(&header["name"]).into(), text(&header["value"]).into());
            let headers = items(&http["httpHeaders"]).iter().map(header).collect();
            Check::Get { port: if is_for_sdk_server { None } else { Some(port(http)?) }, path, headers }
        }
        (.., Some(socket)) => Check::Connect(port(socket)?),
        _ => return Ok(None),
    };
    let number = |field: &str, default| spec[field].as_u64().filter(|number| *number > 0).unwrap_or(default);
    Ok(Some(Probe {
        check,
        initial_delay_seconds: number("initialDelaySeconds", 0),
        period_seconds: number("periodSeconds", 10),
        timeout_seconds: number("timeoutSeconds", 1),
        failure_threshold: number("failureThreshold", 3),
    }))
}
