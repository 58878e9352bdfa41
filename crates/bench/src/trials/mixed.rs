//! A studio's traffic: parties on the lobbies of several fleets, one of which is being rolled out.
//!
//! Each request differs from every other, by its players and by the earlier party that it refuses
//! to play with. It has a request id and may wait, which Agones ignores.

use std::{cell::RefCell, collections::HashMap};

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use stadion_api::{game_server::State, kinds::Kind, meta::ObjectKey, names};
use tokio::time::sleep;

use super::{SETTLE_TIME, Trials};
use crate::{
    report::Row,
    request::{self, PreparedRequest},
    settings::Protocol,
};

const FLEETS: u32 = 10;
const LIST: &str = "players";
const SEATS: usize = 4;
const LARGEST_PARTY: usize = 3;
/// A party avoids one of this many that came just before it.
const RECENT_PARTIES: usize = 50;
/// The seed is fixed, so that every run has the same parties.
const PARTY_SEED: u64 = 1;

/// The players of one request.
struct Party {
    players: Vec<String>,
    request: PreparedRequest,
}

impl Trials<'_> {
    /// Runs on fleets of its own, which together are as large as the main one.
    pub(super) async fn measure_mixed(&mut self, protocol: Protocol) -> Result<()> {
        let prefix = names::generate_name("mode-");
        let fleets: Vec<_> = (0..FLEETS)
            .map(|number| format!("{prefix}-{number}"))
            .collect();
        let size = self.settings.servers.div_ceil(FLEETS);
        for fleet in &fleets {
            let lists = json!({"lists": {LIST: {"capacity": SEATS}}});
            self.fixture.create_fleet(fleet, size, lists).await?;
        }
        let workload = self.saturating("mixed");
        let parties = self.prepare_parties(protocol, &fleets, workload.count);
        sleep(SETTLE_TIME).await;

        let new_build = json!({"spec": {"template": {"metadata": {"labels": {"build": "2"}}}}});
        let rolled_out = ObjectKey::new(&self.fixture.namespace, &fleets[0]);
        self.fixture
            .api(Kind::Fleet)
            .patch(&rolled_out, &new_build)
            .await?;
        let seated = RefCell::new(Vec::new());
        let seat = async |index: usize| {
            let party = &parties[index];
            let server = self.allocations.allocate(&party.request).await?;
            seated.borrow_mut().extend(&party.players);
            Ok(server)
        };
        let calls = self.time_calls(workload, seat).await;

        let seat_counts = self.count_seats_by_player(&fleets).await?;
        let mut row = Row::new(workload.name, Some(protocol), &calls);
        row.violations = seated
            .take()
            .into_iter()
            .filter(|player| seat_counts.get(*player) != Some(&1))
            .count();
        self.report.trials.push(row);

        self.fixture.delete_fleets(&fleets).await
    }

    /// The fleets take turns, so that none runs out of servers.
    fn prepare_parties(&self, protocol: Protocol, fleets: &[String], count: usize) -> Vec<Party> {
        let mut rng = Rng::with_seed(PARTY_SEED);
        let mut parties = Vec::new();
        for (number, fleet) in fleets.iter().cycle().take(count).enumerate() {
            let size = rng.usize(1..=LARGEST_PARTY);
            let players: Vec<_> = (0..size)
                .map(|member| format!("{number}.{member}"))
                .collect();
            let rival = number.saturating_sub(rng.usize(1..=RECENT_PARTIES));
            let spec = party_request(fleet, &players, number, rival);
            let request = PreparedRequest::new(protocol, &self.fixture.namespace, spec);
            parties.push(Party { players, request });
        }
        parties
    }

    async fn count_seats_by_player(&self, fleets: &[String]) -> Result<HashMap<String, usize>> {
        let mut counts = HashMap::new();
        for fleet in fleets {
            for mut server in self.list_servers(fleet, State::Allocated).await? {
                for player in server.status.lists.remove(LIST).unwrap_or_default().values {
                    *counts.entry(player).or_default() += 1;
                }
            }
        }
        Ok(counts)
    }
}

/// Asks for a running lobby with room and without the party `rival`, or else for a new one.
fn party_request(fleet: &str, players: &[String], party: usize, rival: usize) -> Value {
    let label_of = |party: usize| format!("party-{party}");
    let selector = |state: State| {
        json!({
            "matchLabels": {names::FLEET_LABEL: fleet},
            "matchExpressions": [{"key": label_of(rival), "operator": "DoesNotExist"}],
            "gameServerState": state,
            "lists": {LIST: {"minAvailable": players.len()}},
        })
    };
    let spec = json!({
        "selectors": [selector(State::Allocated), selector(State::Ready)],
        "lists": {LIST: {"addValues": players}},
        "metadata": {"labels": {label_of(party): "true"}},
    });
    request::with_wait(request::with_new_id(spec))
}
