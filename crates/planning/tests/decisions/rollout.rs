//! A Fleet and its sets, driven by the real plans while matches, edits and slow controllers interleave.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use stadion_api::{
    fleet::{Fleet, GameServerSet},
    game_server::{GameServer, State},
    gates::Gates,
    meta::Object,
};
use stadion_planning::{
    brake::Brake,
    order::NodeLoads,
    rollout,
    set::{self, Limits, Members},
};

use crate::{at, decode, seeded, server};

struct World {
    fleet: Fleet,
    sets: Vec<(GameServerSet, Vec<Arc<GameServer>>)>,
    names: i64,
    /// Servers of this version never become Ready.
    broken_version: Option<u8>,
}

fn template(version: u8) -> Value {
    json!({"metadata": {"labels": {"version": version.to_string()}}})
}

fn set_state(server: &mut Arc<GameServer>, state: State) {
    Arc::make_mut(server).status.state = state;
}

fn members(servers: &[Arc<GameServer>]) -> Members {
    let mut members = Members::default();
    servers.iter().for_each(|server| members.insert(server.clone()));
    members
}

impl World {
    fn new(replicas: i32, strategy: Value) -> Self {
        let spec = json!({"replicas": replicas, "strategy": strategy, "template": template(0)});
        let fleet = decode(json!({"metadata": {"name": "fleet"}, "spec": spec}));
        let mut world = Self { fleet, sets: Vec::new(), names: 0, broken_version: None };
        world.settle();
        world
    }

    fn fleet_pass(&mut self) {
        let plan = rollout::plan(&self.fleet, self.sets.iter().map(|(set, _)| Arc::new(set.clone())).collect());
        let active = plan.active.clone().map(|set| (set, plan.active_replicas));
        for (planned, replicas) in plan.old.iter().chain(&active) {
            assert!(*replicas >= 0, "{} was given {replicas} replicas", planned.name());
            self.sets.iter_mut().find(|(set, _)| set.name() == planned.name()).unwrap().0.spec.replicas = *replicas;
        }
        let is_old = |set: &GameServerSet| plan.old.iter().any(|(old, _)| old.name() == set.name());
        self.sets.retain(|(set, servers)| !(is_old(set) && set.spec.replicas == 0 && servers.is_empty()));
        if active.is_none() {
            assert!(plan.active_replicas >= 0);
            self.names += 1;
            let mut set = rollout::new_set(&self.fleet, &format!("set-{}", self.names), plan.active_replicas);
            set["metadata"]["creationTimestamp"] = at(self.names).to_string().into();
            self.sets.push((decode(set), Vec::new()));
        }
    }

    fn set_pass(&mut self, index: usize) {
        let (set, servers) = &mut self.sets[index];
        let plan = set::plan(set, &members(servers), &NodeLoads::default(), Brake::default(), Limits::default(), at(0));
        for removed in plan.remove {
            assert!(!removed.status.state.is_in_use(), "a {} server was removed", removed.status.state);
            set_state(servers.iter_mut().find(|server| server.name() == removed.name()).unwrap(), State::Shutdown);
        }
        for _ in 0..plan.create {
            self.names += 1;
            servers.push(Arc::new(server(&format!("server-{}", self.names), State::Starting, "")));
        }
        set.status = members(servers).status(set, Gates::default());
    }

    /// Servers start, and those that were shut down disappear.
    fn time_passes(&mut self, index: usize) {
        let (set, servers) = &mut self.sets[index];
        servers.retain(|server| server.status.state != State::Shutdown);
        if self.broken_version.is_none_or(|version| *set.spec.template != template(version)) {
            let starting = servers.iter_mut().filter(|server| server.status.state == State::Starting);
            starting.for_each(|server| set_state(server, State::Ready));
        }
    }

    fn change_one(&mut self, choice: usize, from: &[State], to: State) {
        let servers = self.sets.iter_mut().flat_map(|(_, servers)| servers);
        let mut servers: Vec<_> = servers.filter(|server| from.contains(&server.status.state)).collect();
        if let Some(choice) = choice.checked_rem(servers.len()) {
            set_state(servers[choice], to);
        }
    }

    fn round(&mut self) {
        self.fleet_pass();
        for index in 0..self.sets.len() {
            self.set_pass(index);
            self.time_passes(index);
            self.set_pass(index);
        }
    }

    fn settle(&mut self) {
        let snapshot = |world: &Self| world.sets.iter().map(|(set, _)| set.clone()).collect::<Vec<_>>();
        for _ in 0..500 {
            let before = snapshot(self);
            self.round();
            if snapshot(self) == before {
                return;
            }
        }
        panic!("the fleet never came to rest");
    }

    fn count(&self, wanted: impl Fn(bool, State) -> bool) -> i32 {
        let of_set = |(set, servers): &(GameServerSet, Vec<Arc<GameServer>>)| {
            let is_current = set.spec.template == self.fleet.spec.template;
            servers.iter().filter(|server| wanted(is_current, server.status.state)).count() as i32
        };
        self.sets.iter().map(of_set).sum()
    }

    fn ready(&self) -> i32 {
        self.count(|_, state| state == State::Ready)
    }

    fn in_use(&self) -> i32 {
        self.count(|_, state| state.is_in_use())
    }

    fn allocate(&mut self, count: usize) {
        (0..count).for_each(|_| self.change_one(0, &[State::Ready], State::Allocated));
        self.settle();
    }
}

#[derive(Clone, Copy, Debug)]
enum Happening {
    FleetPass,
    SetPass(usize),
    TimePasses(usize),
    Allocate(usize),
    Reserve(usize),
    Release(usize),
    Crash(usize),
    Roll(u8),
    Scale(i32),
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        6 => Just(Happening::FleetPass),
        8 => any::<usize>().prop_map(Happening::SetPass),
        6 => any::<usize>().prop_map(Happening::TimePasses),
        5 => any::<usize>().prop_map(Happening::Allocate),
        1 => any::<usize>().prop_map(Happening::Reserve),
        1 => any::<usize>().prop_map(Happening::Release),
        1 => any::<usize>().prop_map(Happening::Crash),
        2 => (0..4u8).prop_map(Happening::Roll),
        1 => (0..20).prop_map(Happening::Scale),
    ]
}

fn rolling(surge: Value, unavailable: Value) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
}

fn step() -> impl Strategy<Value = Value> {
    prop_oneof![(1..5).prop_map(Value::from), (1..100).prop_map(|percent| format!("{percent}%").into())]
}

fn strategy() -> impl Strategy<Value = Value> {
    prop_oneof![1 => Just(json!({"type": "Recreate"})), 4 => (step(), step()).prop_map(|(up, down)| rolling(up, down))]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_rollout_ends_and_removes_no_match(
        replicas in 0..20,
        strategy in strategy(),
        happenings in prop::collection::vec(happening(), 0..80),
    ) {
        let mut world = World::new(replicas, strategy);
        for happening in happenings {
            match happening {
                Happening::FleetPass => world.fleet_pass(),
                Happening::SetPass(choice) => world.set_pass(choice % world.sets.len()),
                Happening::TimePasses(choice) => world.time_passes(choice % world.sets.len()),
                Happening::Allocate(choice) => world.change_one(choice, &[State::Ready], State::Allocated),
                Happening::Reserve(choice) => world.change_one(choice, &[State::Ready], State::Reserved),
                Happening::Release(choice) => world.change_one(choice, &[State::Allocated, State::Reserved], State::Ready),
                Happening::Crash(choice) => world.change_one(choice, &[State::Ready, State::Allocated], State::Unhealthy),
                Happening::Roll(version) => world.fleet.spec.template = template(version).into(),
                Happening::Scale(replicas) => world.fleet.spec.replicas = replicas,
            }
        }
        let matches = world.in_use();
        world.settle();
        prop_assert_eq!(world.in_use(), matches);
        prop_assert_eq!(world.count(|is_current, state| !is_current && !state.is_in_use()), 0);
        prop_assert_eq!(world.ready(), (world.fleet.spec.replicas - matches).max(0));
        prop_assert_eq!(world.count(|_, _| true), world.ready() + matches);
    }

    #[test]
    fn a_rolling_update_keeps_within_its_steps(
        replicas in 1..30,
        matches in 0..30usize,
        surge in 1..5i32,
        unavailable in 1..5i32,
        is_broken in any::<bool>(),
    ) {
        let mut world = World::new(replicas, rolling(surge.into(), unavailable.into()));
        world.allocate(matches);
        let ready = world.ready();
        world.fleet.spec.template = template(1).into();
        world.broken_version = is_broken.then_some(1);
        for _ in 0..70 {
            world.round();
            prop_assert!(world.count(|_, state| state != State::Shutdown) <= replicas + surge);
            prop_assert!(world.ready() >= ready - unavailable, "{} of {ready} are Ready", world.ready());
        }
    }
}

#[test]
fn matches_survive_scaling_in_the_middle_of_a_rollout() {
    let mut world = World::new(8, rolling("25%".into(), "25%".into()));
    world.allocate(6);
    world.fleet.spec.template = template(1).into();
    for (replicas, ready) in [(3, 0), (0, 0), (10, 4)] {
        world.fleet.spec.replicas = replicas;
        world.settle();
        assert_eq!((world.in_use(), world.ready()), (6, ready), "at {replicas} replicas");
    }
}

#[test]
fn a_build_that_is_never_ready_does_not_drain_the_fleet() {
    let mut world = World::new(40, rolling("25%".into(), "25%".into()));
    world.allocate(32);
    world.fleet.spec.template = template(1).into();
    world.broken_version = Some(1);
    world.settle();
    assert!(world.ready() >= 6, "{} are Ready", world.ready());
}

#[test]
fn a_set_that_agones_wrote_stays_active_for_the_fleet_as_its_user_typed_it() {
    let game = |cpu: Value| json!({"containers": [{"name": "game", "image": "game:1", "resources": {"requests": {"cpu": cpu}}}]});
    let typed = json!({"ports": [{"containerPort": 7654}], "template": {"spec": game(0.02.into())}});
    let mut written = json!({"health": {}, "sdkServer": {}, "template": {"metadata": {"creationTimestamp": null}, "spec": game("20m".into())}});
    written["ports"] = typed["ports"].clone();
    let fleet: Fleet = decode(json!({"spec": {"replicas": 6, "template": {"spec": typed}}}));
    let set: GameServerSet = decode(json!({
        "spec": {"replicas": 6, "scheduling": "Packed", "template": {"metadata": {}, "spec": written}},
        "status": {"replicas": 6, "readyReplicas": 4, "allocatedReplicas": 2, "reservedReplicas": 0, "shutdownReplicas": 0},
    }));
    let plan = rollout::plan(&fleet, vec![Arc::new(set)]);
    assert_eq!((plan.active.is_some(), plan.active_replicas, plan.old.len()), (true, 6, 0));
}
