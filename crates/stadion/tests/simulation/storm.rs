//! One run: matchmakers, an operator and faults take random turns, and then all must settle.

use std::time::Duration;

use kube::{Client, api::ListParams};
use serde_json::{Value, json};
use stadion_api::{
    allocation::{AllocationSpec, AllocationState},
    fleet::{Fleet, GameServerSet, Progress},
    game_server::{GameServer, State},
    gates::Gates,
    json::decode,
    kinds::Kind,
    meta::{Key, Object},
    names,
    pod::Pod,
    remote::Remote,
};
use stadion_control::{ControlPlane, Settings, allocator::Allocator};
use stadion_planning::ports::PortBook;
use stadion_standalone::server::ApiServer;
use tokio::{sync::watch, task::JoinSet, time::sleep};

use crate::{
    network::{Network, Wire, milliseconds},
    nodes::Nodes,
    referee::{self, Referee},
    support::{autoscaler, demo_game, fleet, with_option},
};

const BUFFER: i32 = 2;

/// Controllers and a processor, which take themselves for the leader. Dropping it kills it.
pub struct Process {
    wire: Wire,
    allocator: watch::Receiver<Option<Allocator>>,
    _task: JoinSet<()>,
}

impl Process {
    pub fn start(network: &Network) -> Self {
        let (wire, (started, allocator), mut task) = (network.wire(), watch::channel(None), JoinSet::new());
        let client = wire.client();
        task.spawn(async move {
            let ports = PortBook::new(vec!["7000-7099".parse().unwrap()]).unwrap();
            let mut control =
                ControlPlane::start(&client, Settings::new(Gates::default(), ports), &Default::default()).await;
            started.send_replace(Some(control.start_allocator()));
            std::future::pending::<()>().await;
        });
        Self { wire, allocator, _task: task }
    }

    pub fn allocator(&self) -> Option<Allocator> {
        self.allocator.borrow().clone()
    }
}

pub async fn list<K: Object>(client: &Client) -> Vec<K> {
    Remote::new(client).list("default", &ListParams::default()).await.unwrap()
}

fn request(ticket: &str, wants_seat: bool) -> AllocationSpec {
    let with_room = |state| json!({"gameServerState": state, "counters": {"seats": {"minAvailable": 1}}});
    let mut spec = match wants_seat {
        true => json!({
            "selectors": [with_room("Allocated"), with_room("Ready")],
            "counters": {"seats": {"action": "Increment", "amount": 1}},
            "lists": {"tickets": {"addValues": [ticket]}},
        }),
        false => json!({
            "selectors": [{"matchLabels": {names::FLEET_LABEL: "arena"}}],
            "metadata": {"annotations": {"ticket": ticket}},
        }),
    };
    if fastrand::u8(..12) == 0 {
        spec["metadata"]["labels"] = json!({"endless": "true"});
    }
    if ticket.starts_with(referee::WITH_ID) {
        spec = with_option(spec, "request-id", ticket);
    }
    if fastrand::u8(..4) == 0 {
        spec = with_option(spec, "wait", "3s");
    }
    decode(&spec).unwrap()
}

pub async fn play(referee: Referee, steps: usize) {
    let api = ApiServer::in_memory(Gates::default()).await;
    let (client, network) = (api.client(), Network::new(api.router()));
    referee.follow(&client);
    let nodes = Nodes::start(&client, &network, &referee, 3).await;
    let fleets = Remote::<Value>::of_kind(&client, Kind::Fleet);
    let mut shared = demo_game(&[]);
    (shared["counters"], shared["lists"]) = (json!({"seats": {"capacity": 12}}), json!({"tickets": {}}));
    let arena = with_option(fleet("arena", 5, demo_game(&[])), "claim-timeout", "30s");
    fleets.create("default", with_option(arena, "max-allocated-age", "24h")).await.unwrap();
    fleets.create("default", fleet("lobby", 0, shared)).await.unwrap();
    let mut buffer = autoscaler("lobby", json!({"bufferSize": BUFFER, "maxReplicas": 100_000}));
    let has_options = fastrand::bool();
    for (name, value) in [("idle-to-zero", "5s"), ("scale-down-delay", "3s"), ("adaptive-buffer", "true")] {
        buffer = if has_options { with_option(buffer, name, value) } else { buffer };
    }
    Remote::<Value>::of_kind(&client, Kind::FleetAutoscaler).create("default", buffer).await.unwrap();

    let mut processes = vec![Process::start(&network)];
    sleep(milliseconds(0..1500)).await;
    network.set_stormy(true);
    for step in 0..steps {
        let change = async |spec: Value| {
            let name = if spec.get("template").is_some() && fastrand::bool() { "lobby" } else { "arena" };
            referee.note(format!("{name} gets {spec}"));
            fleets.patch(&Key::new("default", name), &json!({"spec": spec})).await.unwrap();
        };
        let chosen = fastrand::usize(..processes.len());
        match fastrand::u8(..100) {
            0..38 => (0..fastrand::u8(1..5)).for_each(|caller| {
                ask(
                    &referee,
                    fastrand::choice(&processes).unwrap(),
                    format!("request-{step}-{caller}"),
                    fastrand::bool(),
                );
            }),
            // Few ids, so that they come at once and again later.
            38..57 => (0..fastrand::u8(1..5)).for_each(|_| {
                let id = step / 8 + fastrand::usize(..3);
                ask(&referee, fastrand::choice(&processes).unwrap(), format!("{}{id}", referee::WITH_ID), id % 2 == 0);
            }),
            57..60 => nodes.cordon_one().await,
            60..68 => change(json!({"replicas": fastrand::u8(0..9)})).await,
            68..73 => {
                let strategy = json!({"type": if fastrand::u8(..4) == 0 { "Recreate" } else { "RollingUpdate" }});
                let template = json!({"metadata": {"labels": {"version": fastrand::u8(..3).to_string()}}});
                change(json!({"template": template, "strategy": strategy})).await;
            }
            73..79 => {
                referee.note(format!("process {chosen} restarts"));
                processes[chosen] = Process::start(&network);
            }
            79..87 if processes.len() == 1 => {
                referee.note("a second leader starts");
                processes.push(Process::start(&network));
            }
            79 => drop(processes.remove(chosen)),
            80..87 => {}
            87..92 => {
                referee.note(format!("process {chosen} is cut off"));
                processes[chosen].wire.freeze(milliseconds(500..12_000));
            }
            92..94 => nodes.lose_one().await,
            _ => nodes.crash_a_game().await,
        }
        sleep(milliseconds(0..600)).await;
        assert_eq!(crate::PANICS.get(), 0);
    }

    referee.note("the storm is over");
    network.set_stormy(false);
    sleep(Duration::from_secs(15)).await;
    processes.truncate(1);
    sleep(Duration::from_secs(120)).await;
    let settled = referee.history().len();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(referee.history().len(), settled, "servers still change");
    check_fleets(&client, &referee, has_options).await;

    let is_free = |server: &&GameServer| server.status.state == State::Ready && server.status.counters.is_empty();
    for number in 0..list::<GameServer>(&client).await.iter().filter(is_free).count() {
        let answer =
            processes[0].allocator().unwrap().allocate("default", request(&format!("last-{number}"), false)).await;
        assert_eq!(answer.unwrap().state, AllocationState::Allocated, "a Ready server is not handed out");
    }
}

fn ask(referee: &Referee, process: &Process, ticket: String, wants_seat: bool) {
    let (referee, Some(allocator)) = (referee.clone(), process.allocator()) else { return };
    tokio::spawn(async move {
        let held_before = referee.holder(&ticket);
        let patience = (fastrand::u8(..8) == 0).then(|| milliseconds(1..200));
        match allocator.allocate_within("default", request(&ticket, wants_seat), patience).await {
            Ok(answer) => referee.answered(&ticket, &answer, held_before),
            Err(error) => referee.note(format!("{ticket} fails: {error}")),
        }
    });
}

async fn check_fleets(client: &Client, referee: &Referee, may_sleep: bool) {
    let (servers, sets) = (list::<GameServer>(client).await, list::<GameServerSet>(client).await);
    let pods: Vec<_> = list::<Pod>(client).await.iter().map(Object::key).collect();
    assert_eq!(
        pods,
        servers.iter().map(Object::key).collect::<Vec<_>>(),
        "each server has a Pod, and each Pod a server"
    );
    for server in &servers {
        assert!(!referee.is_over(&server.key()), "{} is dead and still {}", server.name(), server.status.state);
        assert!(server.status.state == State::Ready || server.label("endless").is_some(), "{} is stuck", server.name());
    }
    for fleet in list::<Fleet>(client).await {
        let name = fleet.name();
        let own: Vec<_> = servers.iter().filter(|server| server.label(names::FLEET_LABEL) == Some(name)).collect();
        let count = |state| own.iter().filter(|server| server.status.state == state).count() as i32;
        let (ready, allocated) = (count(State::Ready), count(State::Allocated));
        let wanted = match name {
            "lobby" if may_sleep && allocated == 0 => 0,
            "lobby" => BUFFER,
            _ => (fleet.spec.replicas - allocated).max(0),
        };
        assert!(own.iter().all(|server| server.status.state != State::Ready || !server.is_draining()));
        assert!(fleet.status.as_ref().unwrap().progress.holds(Progress::READY), "{name} is not Ready");
        assert_eq!((ready, own.len() as i32), (wanted, wanted + allocated), "the servers of {name}");
        let totals = &fleet.status.as_ref().unwrap().totals;
        assert_eq!((totals.ready_replicas, totals.allocated_replicas), (ready, allocated), "the status of {name}");

        let newest = fleet.spec.template["metadata"]["labels"]["version"].as_str();
        assert!(own.iter().all(|server| server.status.state != State::Ready || server.label("version") == newest));
        let is_idle = |set: &&GameServerSet| set.status.totals.allocated_replicas == 0;
        let idle_sets = sets.iter().filter(|set| set.label(names::FLEET_LABEL) == Some(name)).filter(is_idle);
        assert!(idle_sets.count() <= 1, "{name} keeps an empty old set");
    }
}
