//! The bugs that `cargo xtask planted-bugs` plants.
//!
//! Each bug replaces one piece of source text. In the replacement, `PLANTED` is true only while
//! that bug is being tried.

pub struct Bug {
    pub name: &'static str,
    pub effect: &'static str,
    /// From `crates/`.
    pub file: &'static str,
    /// Must occur exactly once in the file.
    pub original: &'static str,
    pub replacement: &'static str,
}

pub const BUGS: &[Bug] = &[
    // Each of these drops a rule of ARCHITECTURE.md.
    Bug {
        name: "unguarded-allocation",
        effect: "an allocation is written on whatever version is stored",
        file: "allocator/src/processor/write.rs",
        original: "let mut attempt = 1;",
        replacement: r#"let mut patch = patch;
            if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }
            let mut attempt = 1;"#,
    },
    Bug {
        name: "unguarded-scale-down",
        effect: "a set removes a server that has been allocated since it looked",
        file: "controllers/src/set/servers.rs",
        original: "let Some(patch) = patch::game_server_patch(&server, &next) else {",
        replacement: r#"let planted = patch::game_server_patch(&server, &next).map(|mut patch| {
                if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }
                patch
            });
            let Some(patch) = planted else {"#,
    },
    Bug {
        name: "unguarded-sdk-write",
        effect: "the SDK server writes on whatever version is stored",
        file: "sdk-server/src/sync/writer.rs",
        original: "let stored = self.api.patch(",
        replacement: r#"let mut patch = patch;
            if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }
            let stored = self.api.patch("#,
    },
    Bug {
        name: "no-live-read-of-pod",
        effect: "a server is retired on the word of the Pod cache",
        file: "controllers/src/game_server/mod.rs",
        original: "if needs_live_pod {",
        replacement: "if !PLANTED && needs_live_pod {",
    },
    Bug {
        name: "cache-ignores-replies",
        effect: "a cache learns of its own creations only from its watch",
        file: "runtime/src/cache/mod.rs",
        original: "let start = self.state.lock().start_creation();",
        replacement: "if PLANTED { return self.api.create(namespace, object).await.map(Arc::new); }
            let start = self.state.lock().start_creation();",
    },
    Bug {
        name: "new-name-for-each-try",
        effect: "a creation whose reply was lost is retried under another name",
        file: "controllers/src/set/servers.rs",
        original: "unconfirmed.retain(is_unused);",
        replacement: "unconfirmed.retain(|name| !PLANTED && is_unused(name));",
    },
    Bug {
        name: "work-not-coalesced",
        effect: "a key is handled again while its last pass is still under way",
        file: "runtime/src/queue/state.rs",
        original: "let is_runnable = ",
        replacement: "let is_runnable = PLANTED || ",
    },
    Bug {
        name: "totals-drift",
        effect: "a set's running totals keep the servers that are gone",
        file: "planning/src/set/members.rs",
        original: "self.totals.remove(&server);",
        replacement: "if !(PLANTED && server.status.state == State::Allocated) {
                self.totals.remove(&server);
            }",
    },
    Bug {
        name: "second-watch-of-a-kind",
        effect: "a process watches GameServers twice",
        file: "controllers/src/manager.rs",
        original: "let events = Recorder::start(",
        replacement:
            "if PLANTED { Cache::<GameServer>::start(client, Default::default(), &mut tasks); }
            let events = Recorder::start(",
    },
    Bug {
        name: "status-always-written",
        effect: "a status is written at every pass, changed or not",
        file: "controllers/src/status.rs",
        original: "stored == Some(desired)",
        replacement: "!PLANTED && stored == Some(desired)",
    },
    Bug {
        name: "answer-before-write",
        effect: "a caller is answered before its allocation is stored",
        file: "allocator/src/processor/event_loop.rs",
        original: "self.batches.push(",
        replacement: "let mut pending = pending;
            if PLANTED {
                let (unheard, listener) = tokio::sync::oneshot::channel();
                std::mem::forget(listener);
                let status = stadion_api::allocation::AllocationStatus::allocated(&pending.result);
                drop(std::mem::replace(&mut pending.request.reply, unheard).send(Ok(status)));
            }
            self.batches.push(",
    },
    Bug {
        name: "lost-reply-taken-for-lost-race",
        effect: "an allocation whose reply was lost is made again on another server",
        file: "allocator/src/processor/write.rs",
        original: "may_have_committed |= ",
        replacement: "may_have_committed |= !PLANTED && ",
    },
    Bug {
        name: "request-id-reservation-ignored",
        effect: "another attempt's reservation of a request id is not resolved",
        file: "allocator/src/idempotency/mod.rs",
        original: "if own.is_some_and(",
        replacement: "if PLANTED || own.is_some_and(",
    },
    Bug {
        name: "demand-not-reported",
        effect: "autoscalers do not count the requests that wait",
        file: "controllers/src/autoscaler/evaluator.rs",
        original: "match self.run_policy(&attempt, external_policies).await {",
        replacement: "let mut attempt = attempt;
            if PLANTED { attempt.with_demand.waiting = 0; attempt.with_demand.has_demand = false; }
            match self.run_policy(&attempt, external_policies).await {",
    },
    Bug {
        name: "templates-equal-by-spelling",
        effect: "respelling a quantity starts a rollout",
        file: "api/src/template/equality.rs",
        original: r#"same_field("template", left, right)"#,
        replacement: r#"if PLANTED { left == right } else { same_field("template", left, right) }"#,
    },
    // Each of these is a fault that Stadion has had.
    Bug {
        name: "old-set-only-shrinks",
        effect: "the stand-in does not replace its servers while the new build is broken",
        file: "planning/src/fleet/rollout/planner.rs",
        original: "let max_share = if may_grow",
        replacement: "let max_share = if PLANTED { old[preferred].retained_ready() }
            else if may_grow",
    },
    Bug {
        name: "slow-exit-holds-rollout",
        effect: "servers on their way out count against maxSurge",
        file: "planning/src/fleet/rollout/counts.rs",
        original: "present: totals.replicas.into(),",
        replacement: "present: (totals.replicas
            + if PLANTED { set.status.shutdown_replicas } else { 0 }).into(),",
    },
    Bug {
        name: "file-resizes-autoscaled-fleet",
        effect: "the Fleet controller heeds spec.replicas of an autoscaled Fleet",
        file: "controllers/src/fleet/mod.rs",
        original: "let size = self.autoscalers.fleet_size(&fleet);",
        replacement: "let mut size = self.autoscalers.fleet_size(&fleet);
            if PLANTED { size.replicas = fleet.spec.replicas; }",
    },
    Bug {
        name: "smaller-autoscaler-wins",
        effect: "of two autoscalers, the Fleet follows the one that asks for less",
        file: "planning/src/autoscale/size.rs",
        original: "(size.replicas, size.for_allocated.is_none())",
        replacement: "(if PLANTED { -size.replicas } else { size.replicas },
            size.for_allocated.is_none())",
    },
    Bug {
        name: "throwaway-server-after-match",
        effect: "a set replaces a match's server before its autoscaler has seen the match end",
        file: "planning/src/set/planner.rs",
        original: "plan.create = missing.min(allowed);",
        replacement: "plan.create = if PLANTED { missing } else { missing.min(allowed) };",
    },
    Bug {
        name: "empty-selector-is-no-change",
        effect: "adding `namespaceSelector: {}` starts no rollout",
        file: "api/src/template/equality.rs",
        original: "EMPTY_OBJECT_IS_UNSET.contains(&name)",
        replacement: "(PLANTED || EMPTY_OBJECT_IS_UNSET.contains(&name))",
    },
    Bug {
        name: "waiting-request-not-woken",
        effect: "a server that turns up is not offered to the requests that wait",
        file: "allocator/src/processor/event_loop.rs",
        original: "match self.matcher.wake(namespace) {",
        replacement: "match if PLANTED { WakeOutcome::Done }
            else { self.matcher.wake(namespace) } {",
    },
    Bug {
        name: "silent-watch-unnoticed",
        effect: "a watch that has gone silent is given up only after five minutes",
        file: "runtime/src/api_client/watch.rs",
        original: "let old_length = ",
        replacement:
            "let deadline = if PLANTED { deadline + Duration::from_secs(250) } else { deadline };
            let old_length = ",
    },
    Bug {
        name: "retry-after-ignored",
        effect: "callers do not wait as a 429 tells them to",
        file: "runtime/src/api_client/error.rs",
        original: "if !is_busy || ",
        replacement: "if PLANTED || !is_busy || ",
    },
    Bug {
        name: "cache-rejects-restore",
        effect: "a cache keeps its newer versions when a listing shows older ones",
        file: "runtime/src/cache/state.rs",
        original: "is_relisted && ",
        replacement: "!PLANTED && is_relisted && ",
    },
    Bug {
        name: "sdk-server-rejects-restore",
        effect: "the SDK server keeps its newer version when the store has gone back",
        file: "planning/src/sdk/outbox.rs",
        original: "let went_back = ",
        replacement: "let went_back = !PLANTED && ",
    },
    Bug {
        name: "sdk-restart-ends-match",
        effect: "after its restart, the SDK server holds missing pings against a match",
        file: "planning/src/sdk/watchdog.rs",
        original: "awaits_reconnection: true",
        replacement: "awaits_reconnection: !PLANTED",
    },
];

/// The bugs that are tried with the canary seeds first, because most show only in a canary.
pub const CANARY_BUGS: &[Bug] = &[
    Bug {
        name: "match-counted-twice",
        effect: "a match is counted again after a write of its count whose reply was lost",
        file: "planning/src/set/match_counter.rs",
        original: "if proposed == Some(stored) {",
        replacement:
            "if PLANTED && proposed == Some(stored) { self.stored = Some(stored.clone()); }
            else if proposed == Some(stored) {",
    },
    Bug {
        name: "verdict-forgotten",
        effect: "a withdrawn build goes back on trial once its Ready servers have gone",
        file: "planning/src/fleet/canary/start.rs",
        original: "if canary.phase.is_on_trial() {",
        replacement: "if PLANTED
                && canary.phase == CanaryPhase::Withdrawn
                && canary.new.ready_replicas == 0
            {
                canary.phase = CanaryPhase::Progressing;
            }
            if canary.phase.is_on_trial() {",
    },
    Bug {
        name: "withdrawn-build-kept",
        effect: "a withdrawn build keeps its idle servers",
        file: "planning/src/fleet/rollout/canary.rs",
        original: "let current = if self.is_withdrawn() {",
        replacement: "let current = if PLANTED && self.is_withdrawn() { counts.current.desired }
            else if self.is_withdrawn() {",
    },
    Bug {
        name: "old-build-not-regrown",
        effect: "after a withdrawal, the old build keeps only the Ready servers that it has",
        file: "planning/src/fleet/rollout/canary.rs",
        original: "return IdleServers { new: 0, old: idle };",
        replacement: "let kept = counts.old[self.old_position].retained_ready().max(1);
            return IdleServers { new: 0, old: if PLANTED { idle.min(kept) } else { idle } };",
    },
];

pub fn all_bugs() -> impl Iterator<Item = &'static Bug> {
    BUGS.iter().chain(CANARY_BUGS)
}
