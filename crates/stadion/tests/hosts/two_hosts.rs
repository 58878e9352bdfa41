//! A cluster is made, plays a match, and gives up a host without ending that match.

use serde_json::Value;
use stadion_test_support::until;

use crate::{
    installer::{Installer, results},
    lab,
    matches::{Allocators, Match, hosts_of_ready_servers},
};

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/demo");

#[tokio::test]
async fn a_cluster_is_made_and_a_host_leaves_it_only_after_its_match() {
    let installer = Installer::new();
    installer.init(&["host-1", "host-2"]);
    let bundle = format!("--bundle={}", lab::bundle("1.34.3").display());

    check_and_plan(&installer, &bundle).await;
    let up = format!("up --kubeconfig-out=kubeconfig {bundle}");
    let first = installer.run(&up).await.success();
    assert_eq!(results(&first), ["host-1 changed", "host-2 changed"]);
    assert_only_public_ports_answer();
    assert_eviction_waits_for_a_nearly_full_disk();

    let playing = start_match_on_host_2(&installer).await;
    let second = installer.run(&up).await;
    assert!(!second.stderr.contains("stadion: "), "{}", second.stderr);
    assert_eq!(
        results(&second.success()),
        ["host-1 unchanged", "host-2 unchanged"]
    );

    repair_host_2(&installer, &up).await;
    refuse_a_renamed_host(&installer).await;
    remove_host_2(&installer, playing).await;
}

async fn repair_host_2(installer: &Installer, up: &str) {
    let damage = "sudo rm /etc/wireguard/stadion0.conf /etc/sysctl.d/90-stadion.conf";
    lab::ssh("host-2", damage).success();

    let status = installer.run("status").await;
    let problems = status.stdout + &status.stderr;
    assert_eq!(problems.matches("has lost a file").count(), 2, "{problems}");
    installer.run(up).await.success();

    lab::ssh("host-2", "sudo test -s /etc/wireguard/stadion0.conf").success();
}

/// No Node has the new name, so there would be nothing to drain before the machine is wiped.
async fn refuse_a_renamed_host(installer: &Installer) {
    installer.replace_in_inventory("    host-2:", "    renamed:");
    installer.replace_in_inventory("- host-2", "- renamed");
    let refusal = installer.run("remove renamed").await.failure();
    assert!(refusal.contains("in the cluster as host-2"), "{refusal}");
    installer.replace_in_inventory("renamed", "host-2");
}

async fn check_and_plan(installer: &Installer, bundle: &str) {
    let checked = installer.run(&format!("check {bundle}")).await.success();
    assert_eq!(results(&checked), ["host-1 ok", "host-2 ok"]);

    let plan = installer.run(&format!("up --dry-run {bundle}")).await;
    let plan = plan.success();
    assert!(plan.contains("host-1: would create a Kubernetes v1.34.3"));
    assert!(plan.contains("host-2: would join"));
    lab::assert_clean("host-1");
}

/// Asks the running kubelet, because it merges our settings with kubeadm's.
fn assert_eviction_waits_for_a_nearly_full_disk() {
    let get_config = "sudo kubectl --kubeconfig /etc/kubernetes/admin.conf \
                      get --raw /api/v1/nodes/host-2/proxy/configz";
    let config: Value = serde_json::from_str(&lab::ssh("host-1", get_config).success()).unwrap();
    let thresholds = &config["kubeletconfig"]["evictionHard"];
    assert_eq!(thresholds["nodefs.available"], "1Gi");
    assert_eq!(thresholds["imagefs.available"], "1Gi");
    assert_eq!(thresholds["memory.available"], "100Mi");
}

fn assert_only_public_ports_answer() {
    let listeners = lab::ssh("host-1", "ss -Hlnt | awk '{print $4}' | sed 's/.*://'").success();
    let ports: Vec<u16> = listeners
        .lines()
        .map(|port| port.parse().unwrap())
        .collect();
    assert!(ports.contains(&2379) && ports.contains(&10250), "{ports:?}");

    let mut answering = std::thread::scope(|scope| {
        let probe = |port| scope.spawn(move || lab::answers_tcp("host-1", port).then_some(port));
        let probes = Vec::from_iter(ports.iter().copied().map(probe));
        Vec::from_iter(probes.into_iter().filter_map(|probe| probe.join().unwrap()))
    });
    answering.sort_unstable();
    answering.dedup();
    assert_eq!(answering, [22, 6443]);
}

/// Applies the files that the demo uses on one machine.
async fn start_match_on_host_2(installer: &Installer) -> Match {
    installer.kubectl("cordon host-1").success();
    installer.kubectl(&format!("apply -f {DEMO}")).success();
    let playing = Allocators::on(&["host-2"], installer)
        .await
        .allocate()
        .await;
    installer.kubectl("uncordon host-1").success();

    assert_eq!(playing.host(), "host-2");
    playing.send("hello").await;
    playing
}

async fn remove_host_2(installer: &Installer, playing: Match) {
    let timed_out = installer.run("remove host-2 --timeout=1s").await.failure();
    assert!(timed_out.contains("it still has 1 match"), "{timed_out}");

    let mut remove = installer.start("remove host-2");
    remove
        .wait_for_progress("host-2: waiting for 1 match")
        .await;
    let refusal = installer.run("up").await.failure();
    assert!(refusal.contains("another `stadion cluster`"), "{refusal}");

    until("the other host keeps the buffer", async || {
        hosts_of_ready_servers(installer) == ["host-1"; 3]
    })
    .await;
    assert!(!remove.has_ended());
    playing.send("still here").await;
    playing.end().await;
    remove.finish().await.success();

    lab::assert_clean("host-2");
    assert_eq!(
        installer.kubectl("get nodes -o=name").success(),
        "node/host-1\n"
    );
    let next = Allocators::on(&["host-1"], installer)
        .await
        .allocate()
        .await;
    next.send("hello").await;
}
