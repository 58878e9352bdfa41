//! The GameServer controller's steps between two Pods of a [persistent] server.

use stadion_api::{
    clock,
    game_server::{GameServer, State},
    meta::Object,
    pod::Pod,
};
use stadion_planning::game_server::{
    lifecycle::{ObservedState, Step},
    persistent, terminations,
};
use stadion_runtime::{api_client::ApiClientError, queue::ReconcileError};

use super::GameServerController;

impl GameServerController {
    /// Chooses the step, and queues the server again for the end of a back-off or a grace.
    pub(super) fn next_step_of_persistent(&self, observed: ObservedState) -> Step {
        let now = clock::now();
        let plan = persistent::plan(observed, self.admission.gates, now);
        if let Some(wake_at) = plan.wake_at {
            let delay = wake_at.duration_since(now).unsigned_abs();
            self.queue.add_after(&observed.server.key(), delay);
        }
        plan.step
    }

    /// Publishes the ports that have just been assigned, unless the platform will choose others.
    pub(super) fn keep_ports(&self, server: &mut GameServer) {
        if self.host_ports.assigns_placeholders() {
            server.status.ports.clear();
        } else {
            persistent::keep_ports(server);
        }
    }

    /// Deletes the Pod of a server whose game is over.
    ///
    /// The Pod was seen before the server is read here. So if the server is still in the same
    /// terminal state, that Pod is not its next one.
    pub(super) async fn delete_ended_pod(
        &self,
        server: &GameServer,
        cached_pod: Option<&Pod>,
    ) -> Result<(), ReconcileError> {
        let key = server.key();
        let live_pod = match cached_pod {
            Some(_) => None,
            None => self.caches.pods.api_client().get(&key).await?,
        };
        let Some(pod) = cached_pod.or(live_pod.as_ref()) else {
            return Err(ReconcileError::Requeue);
        };

        // The read corrects an outdated cache, and that queues the server.
        let live_server = self.caches.servers.refresh(&key).await?;
        if live_server.as_deref() != Some(server) {
            return Ok(());
        }
        self.pods.delete(server, Some(pod)).await
    }

    pub(super) async fn restart(
        &self,
        server: &GameServer,
        next: &GameServer,
    ) -> Result<(), ApiClientError> {
        self.write(server, next).await?;

        let reason = terminations::explanation(server);
        tracing::info!(server = %server.key(), reason, "restarting a persistent server");
        let message = format!("The server is restarting. {reason}");
        self.events.normal(next, State::PortAllocation, message);
        Ok(())
    }
}
