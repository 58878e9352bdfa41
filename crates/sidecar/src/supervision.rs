//! Starts the SDK server's tasks again when one of them fails.
//!
//! Stadion's other processes exit instead. An exit here would break the game's streams, which most SDKs never
//! reopen, and on one machine this process also owns the game.

use std::time::Duration;

use stadion_api::tasks::Tasks;
use tokio::time::sleep;

/// No probe is answered during this delay, so Kubernetes restarts an SDK server whose tasks keep failing.
const RESTART_DELAY: Duration = Duration::from_secs(2);

/// Never returns. Dropping the future stops the tasks.
pub async fn keep_running(spawn_all: impl Fn(&mut Tasks)) {
    loop {
        let mut tasks = Tasks::default();
        spawn_all(&mut tasks);
        let failure = tasks.health().failure().await;
        drop(tasks);
        tracing::warn!("the SDK server starts its tasks again, because {failure}");
        sleep(RESTART_DELAY).await;
    }
}
