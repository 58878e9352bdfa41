//! What one allocation costs as the fleet grows: picking, applying, and updating the index both ways.

use std::sync::Arc;

use divan::Bencher;
use jiff::Timestamp;
use serde_json::{Value, json};
use stadion_api::{
    allocation::AllocationSpec,
    game_server::{GameServer, State},
    meta::Object,
};
use stadion_planning::allocation::{self, Index};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const SERVERS_PER_NODE: usize = 100;

fn main() {
    divan::main();
}

/// Every other server is in a match with one player.
fn fleet(size: usize) -> Index {
    let mut index = Index::new(1);
    for number in 0..size {
        let server: GameServer = serde_json::from_value(json!({
            "metadata": {"namespace": "games", "name": format!("arena-{number}"), "labels": {"agones.dev/fleet": "arena"}},
            "status": {
                "state": if number % 2 == 0 { State::Ready } else { State::Allocated },
                "nodeName": format!("node-{}", number / SERVERS_PER_NODE),
                "counters": {"seats": {"count": number % 7, "capacity": 10}},
                "lists": {"players": {"capacity": 10, "values": [format!("player-{number}")]}},
            },
        }))
        .expect("a GameServer");
        index.set(&server.key(), Some(Arc::new(server)));
    }
    index
}

/// Each server is put back afterwards, so that the fleet keeps its size.
fn measure(bencher: Bencher, size: usize, request: impl Fn(usize) -> Value) {
    let mut index = fleet(size);
    let mut allocate = move |request: &mut AllocationSpec| {
        let picked = index.pick("games", request).expect("a server matches");
        let mut taken = GameServer::clone(&picked);
        allocation::allocate(&mut taken, request, Timestamp::UNIX_EPOCH);
        index.set(&picked.key(), Some(Arc::new(taken)));
        index.set(&picked.key(), Some(picked));
    };
    let next_request = || serde_json::from_value(request(fastrand::usize(..size / 2) * 2 + 1)).expect("a request");
    // The first request of a kind builds its view, once.
    allocate(&mut next_request());
    bencher.with_inputs(next_request).bench_local_refs(allocate);
}

fn of_fleet() -> Value {
    json!({"matchLabels": {"agones.dev/fleet": "arena"}})
}

#[divan::bench(args = SIZES, sample_count = 2000, sample_size = 10)]
fn packed(bencher: Bencher, size: usize) {
    measure(bencher, size, |_| json!({"selectors": [of_fleet()]}));
}

#[divan::bench(args = SIZES, sample_count = 2000, sample_size = 10)]
fn distributed(bencher: Bencher, size: usize) {
    measure(bencher, size, |_| json!({"selectors": [of_fleet()], "scheduling": "Distributed"}));
}

#[divan::bench(args = SIZES, sample_count = 2000, sample_size = 10)]
fn seat_by_priority(bencher: Bencher, size: usize) {
    measure(bencher, size, |_| {
        json!({
            "selectors": [{"gameServerState": "Allocated", "counters": {"seats": {"minAvailable": 1}}}, of_fleet()],
            "priorities": [{"type": "Counter", "key": "seats"}],
            "counters": {"seats": {"action": "Increment", "amount": 1}},
        })
    });
}

/// A different selector each time, as when a player rejoins their match.
#[divan::bench(args = SIZES, sample_count = 2000, sample_size = 10)]
fn match_of_a_player(bencher: Bencher, size: usize) {
    measure(bencher, size, |player| {
        let players = json!({"containsValue": format!("player-{player}")});
        json!({"selectors": [{"gameServerState": "Allocated", "lists": {"players": players}}]})
    });
}
