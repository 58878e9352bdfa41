//! What is particular to one machine: the command line, real processes, restarts, and the engine's two ports.

mod allocator;
mod command_line;
mod manifests;
mod metrics;
mod multi_cluster;
mod processes;
mod restarts;
mod sdk;
mod sdk_server;
mod simulated;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};
use stadion_api::pod::Pod;

use crate::support::Space;

/// The spec of a GameServer whose game is a shell script.
fn script(text: &str) -> Value {
    let game = json!({"name": "game", "command": ["sh", "-c"], "args": [text]});
    json!({"ports": [{"name": "game", "containerPort": 7654}], "template": {"spec": {"containers": [game]}}})
}

async fn game_pid(space: &Space, name: &str) -> i32 {
    let id = |pod: &Pod| {
        pod.container_status("game")?.container_id.strip_prefix("process://")?.split('.').next()?.parse().ok()
    };
    id(&space.wait_for(name, "has started", |pod| id(pod).is_some()).await).unwrap()
}

/// The fields of `/proc/PID/stat` from the state on. `None` once the process has ended.
fn process_stat(pid: i32) -> Option<Vec<String>> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit(") ").next()?.split(' ').map(String::from).collect();
    (fields[0] != "Z").then_some(fields)
}

fn is_running(pid: i32) -> bool {
    process_stat(pid).is_some()
}
