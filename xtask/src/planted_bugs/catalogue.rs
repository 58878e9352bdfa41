//! The bugs. Each is one edit, in whose replacement `PLANTED` is true only while that bug is being tried.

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
        file: "control/src/allocator/write.rs",
        original: "let (mut attempt,",
        replacement: r#"let mut patch = patch;
            if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }
            let (mut attempt,"#,
    },
    Bug {
        name: "unguarded-scale-down",
        effect: "a set removes a server that has been allocated since it looked",
        file: "control/src/controllers/set.rs",
        original: "let Some(patch) = patch::server_patch(&server, &next) else { return Ok(()) };",
        replacement: r#"let Some(mut patch) = patch::server_patch(&server, &next) else { return Ok(()) };
            if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }"#,
    },
    Bug {
        name: "unguarded-sdk-write",
        effect: "the SDK server writes on whatever version is stored",
        file: "sidecar/src/sync.rs",
        original: "let stored = self.servers.patch(",
        replacement: r#"let mut patch = patch;
            if PLANTED { patch["metadata"]["resourceVersion"] = "".into(); }
            let stored = self.servers.patch("#,
    },
    Bug {
        name: "no-live-read-of-pod",
        effect: "a server is retired on the word of the Pod cache",
        file: "control/src/controllers/game_server.rs",
        original: "if matches!(step, Step::Retire(_) | Step::Release)",
        replacement: "if !PLANTED && matches!(step, Step::Retire(_) | Step::Release)",
    },
    Bug {
        name: "cache-ignores-replies",
        effect: "a cache learns of its own creations only from its watch",
        file: "control/src/cache.rs",
        original: "object: Value) -> Result<Arc<K>, RemoteError> {",
        replacement: "object: Value) -> Result<Arc<K>, RemoteError> {
            if PLANTED { return self.remote.create(namespace, object).await.map(Arc::new); }",
    },
    Bug {
        name: "new-name-for-each-try",
        effect: "a creation whose reply was lost is retried under another name",
        file: "control/src/controllers/set.rs",
        original: "unanswered.retain(is_missing);",
        replacement: "unanswered.retain(|name| !PLANTED && is_missing(name));",
    },
    Bug {
        name: "work-not-coalesced",
        effect: "a key is handled again while its last pass is still under way",
        file: "control/src/queue.rs",
        original: "let is_runnable = ",
        replacement: "let is_runnable = PLANTED || ",
    },
    Bug {
        name: "totals-drift",
        effect: "a set's running totals keep the servers that are gone",
        file: "planning/src/set.rs",
        original: "self.tally.remove(&server);",
        replacement: "if !(PLANTED && server.status.state == State::Allocated) { self.tally.remove(&server); }",
    },
    Bug {
        name: "second-watch-of-a-kind",
        effect: "a process watches GameServers twice",
        file: "control/src/lib.rs",
        original: "Allocator::on_cache(",
        replacement: "if PLANTED { Cache::<GameServer>::start(client, Default::default(), tasks); }
            Allocator::on_cache(",
    },
    Bug {
        name: "status-always-written",
        effect: "a status is written at every pass, changed or not",
        file: "control/src/controllers/mod.rs",
        original: "stored != Some(wanted)",
        replacement: "PLANTED || stored != Some(wanted)",
    },
    Bug {
        name: "answer-before-write",
        effect: "a caller is answered before its allocation is stored",
        file: "control/src/allocator/processor.rs",
        original: "slot.claims.push(",
        replacement: "let mut request = request;
            if PLANTED {
                let (unheard, listener) = oneshot::channel();
                std::mem::forget(listener);
                drop(std::mem::replace(&mut request.reply, unheard).send(Ok(AllocationStatus::allocated(&result))));
            }
            slot.claims.push(",
    },
    Bug {
        name: "lost-reply-taken-for-lost-race",
        effect: "an allocation whose reply was lost is made again on another server",
        file: "control/src/allocator/write.rs",
        original: "may_have_landed |= ",
        replacement: "may_have_landed |= !PLANTED && ",
    },
    Bug {
        name: "request-id-without-lease",
        effect: "a request id's Lease is overwritten, whatever server it names",
        file: "control/src/allocator/claims.rs",
        original: "if let Some(server) = self.settle(id, &claim).await? {",
        replacement: "if !PLANTED && let Some(server) = self.settle(id, &claim).await? {",
    },
    Bug {
        name: "demand-not-reported",
        effect: "autoscalers do not count the requests that wait",
        file: "control/src/controllers/autoscaler/evaluate.rs",
        original: "let review = ",
        replacement:
            "let pressed = if PLANTED { Pressed { waiting: 0, is_asked_for: false, ..pressed } } else { pressed };
            let review = ",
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
        effect: "the last build that worked does not replace its servers while the new one is broken",
        file: "planning/src/rollout/mod.rs",
        original: "let most = if may_grow",
        replacement: "let most = if PLANTED { old[best].staying_ready() } else if may_grow",
    },
    Bug {
        name: "slow-exit-holds-rollout",
        effect: "servers on their way out count against maxSurge",
        file: "planning/src/rollout/mod.rs",
        original: "present: totals.replicas.into(),",
        replacement: "present: (totals.replicas + if PLANTED { set.status.shutdown_replicas } else { 0 }).into(),",
    },
    Bug {
        name: "file-resizes-autoscaled-fleet",
        effect: "the Fleet controller heeds spec.replicas of an autoscaled Fleet",
        file: "control/src/controllers/fleet.rs",
        original: "let size = self.autoscalers.size_of(&fleet);",
        replacement: "let mut size = self.autoscalers.size_of(&fleet);
            if PLANTED { size.replicas = fleet.spec.replicas; }",
    },
    Bug {
        name: "smaller-autoscaler-wins",
        effect: "of two autoscalers, the Fleet follows the one that asks for less",
        file: "planning/src/autoscale/size.rs",
        original: "(*replicas, allocated.is_none())",
        replacement: "(if PLANTED { -*replicas } else { *replicas }, allocated.is_none())",
    },
    Bug {
        name: "throwaway-server-after-match",
        effect: "a set replaces a match's server before its autoscaler has seen the match end",
        file: "planning/src/set.rs",
        original: "plan.create = missing.min(allowed);",
        replacement: "plan.create = if PLANTED { missing } else { missing.min(allowed) };",
    },
    Bug {
        name: "empty-selector-is-no-change",
        effect: "adding `namespaceSelector: {}` starts no rollout",
        file: "api/src/template/equality.rs",
        original: "GROUPS.contains(&name)",
        replacement: "(PLANTED || GROUPS.contains(&name))",
    },
    Bug {
        name: "waiting-request-not-woken",
        effect: "a server that turns up is not offered to the requests that wait",
        file: "control/src/allocator/processor.rs",
        original: "match self.matcher.wake(namespace) {",
        replacement: "match if PLANTED { Wake::Done } else { self.matcher.wake(namespace) } {",
    },
    Bug {
        name: "silent-watch-unnoticed",
        effect: "a watch that has gone silent is given up only after five minutes",
        file: "api/src/remote/watch.rs",
        original: "let searched = ",
        replacement: "let deadline = if PLANTED { deadline + Duration::from_secs(250) } else { deadline };
            let searched = ",
    },
    Bug {
        name: "retry-after-ignored",
        effect: "callers do not wait as a 429 tells them to",
        file: "api/src/remote/transport.rs",
        original: "let applies = ",
        replacement: "let applies = !PLANTED && ",
    },
    Bug {
        name: "cache-rejects-restore",
        effect: "a cache keeps its newer versions when a listing shows older ones",
        file: "control/src/cache.rs",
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
