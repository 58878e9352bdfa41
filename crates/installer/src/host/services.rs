//! The files that the installer writes on a host, grouped by the service that reads them.

use std::fmt::Display;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::facts::Facts;
use crate::{
    cluster::members::{Member, Members},
    inventory::{HostSpec, PortRange, Settings},
    network::{API_PORT, API_PROXY_PORT},
};

const MODULES: &str = "/etc/modules-load.d/stadion.conf";
const SYSCTL: &str = "/etc/sysctl.d/90-stadion.conf";
const FIREWALL_RULES: &str = "/etc/stadion-cluster/firewall.nft";
const FIREWALL_UNIT: &str = "/etc/systemd/system/stadion-firewall.service";
const WIREGUARD: &str = "/etc/stadion-cluster/wireguard.conf";
const PROXY_CONFIG: &str = "/etc/stadion-cluster/api-proxy.cfg";
const PROXY_UNIT: &str = "/etc/systemd/system/stadion-api-proxy.service";
const CONTAINERD: &str = "/etc/containerd/config.toml";
const CNI: &str = "/etc/stadion-cluster/cni/stadion.conflist";
/// With less free space than this, the kubelet evicts Pods and takes no new ones.
const MIN_FREE_DISK: &str = "1Gi";

const KUBELET_CONFIG: &str = "/etc/stadion-cluster/kubelet.d/stadion.conf";
const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service";

pub const PATHS: [&str; 11] = [
    MODULES,
    SYSCTL,
    FIREWALL_RULES,
    FIREWALL_UNIT,
    WIREGUARD,
    PROXY_CONFIG,
    PROXY_UNIT,
    CONTAINERD,
    CNI,
    KUBELET_CONFIG,
    KUBELET_UNIT,
];

/// What WireGuard leaves of the usual 1500 bytes.
const MTU: u32 = 1420;

/// A service as it should be on one host.
pub struct Service {
    /// Its name in `configure.sh`.
    pub name: &'static str,
    /// Its name in messages.
    pub title: &'static str,
    pub files: Vec<(&'static str, String)>,
    is_running: bool,
}

impl Service {
    pub fn is_in_effect(&self, facts: &Facts) -> bool {
        let is_written = |(path, contents): &(&str, String)| {
            facts.files.get(*path) == Some(&format!("{:x}", Sha256::digest(contents)))
        };
        self.is_running && self.files.iter().all(is_written) && !facts.pending.contains(self.name)
    }

    /// Whether it has stopped or has lost a file, as opposed to being merely out of date.
    pub fn is_damaged(&self, facts: &Facts) -> bool {
        let is_missing = |(path, _): &(&str, String)| !facts.files.contains_key(*path);
        !self.is_running || self.files.iter().any(is_missing)
    }
}

/// What a host's files are made from.
pub struct HostConfig<'a> {
    pub spec: &'a HostSpec,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub members: &'a Members,
    pub own: &'a Member,
}

impl HostConfig<'_> {
    /// Returns the services in the order in which to start them.
    pub fn services(&self) -> Result<Vec<Service>> {
        let facts = self.facts;
        let runs = |unit: &str| facts.running.contains(unit);
        Ok(vec![
            Service {
                name: "firewall",
                title: "the firewall",
                files: vec![
                    (FIREWALL_RULES, self.firewall_rules()?),
                    (
                        FIREWALL_UNIT,
                        include_str!("../../files/stadion-firewall.service").into(),
                    ),
                ],
                is_running: runs("stadion-firewall") && facts.has_firewall_table,
            },
            Service {
                name: "kernel",
                title: "the kernel",
                files: vec![
                    (MODULES, include_str!("../../files/modules.conf").into()),
                    (SYSCTL, include_str!("../../files/sysctl.conf").into()),
                ],
                is_running: facts.forwards_packets,
            },
            Service {
                name: "wireguard",
                title: "WireGuard",
                files: vec![(WIREGUARD, self.wireguard())],
                is_running: runs("wg-quick@stadion0")
                    && facts.has_wireguard_device
                    && facts.has_wireguard_file,
            },
            Service {
                name: "api-proxy",
                title: "the API's proxy",
                files: vec![
                    (PROXY_CONFIG, self.api_proxy()),
                    (
                        PROXY_UNIT,
                        include_str!("../../files/stadion-api-proxy.service").into(),
                    ),
                ],
                is_running: runs("stadion-api-proxy"),
            },
            Service {
                name: "containerd",
                title: "containerd",
                files: vec![(CONTAINERD, self.containerd()), (CNI, self.cni())],
                is_running: runs("containerd"),
            },
            Service {
                name: "kubelet",
                title: "the kubelet",
                files: vec![
                    (KUBELET_CONFIG, self.kubelet()),
                    (
                        KUBELET_UNIT,
                        include_str!("../../files/kubelet.service").into(),
                    ),
                ],
                // The kubelet keeps failing until kubeadm has written its other configuration.
                is_running: runs("kubelet") || facts.joined_as.is_none(),
            },
        ])
    }

    /// The rules see packets before any address is translated, so they also guard NodePorts and the
    /// host ports of Pods. They are in a table of their own, beside any of the host's firewall.
    fn firewall_rules(&self) -> Result<String> {
        let network = &self.members.network;
        let open = OpenPorts::new(self.spec, self.facts, self.settings, self.members)?;
        Ok(format!(
            include_str!("../../files/firewall.nft"),
            pods = network.pods,
            services = network.services,
            tcp_ports = join(&open.tcp),
            udp_ports = join(&open.udp),
        ))
    }

    /// The rest of the `[Interface]` section, which `configure.sh` begins with the private key.
    fn wireguard(&self) -> String {
        let network = &self.members.network;
        let port = network.wireguard_port;
        let mut config = format!(
            "Address = {}/32\nListenPort = {port}\nMTU = {MTU}\nTable = off\nPostUp = ip route replace {} dev %i\n",
            network.node_address(self.own.number),
            network.pods,
        );
        for peer in self
            .members
            .hosts
            .values()
            .filter(|peer| peer.number != self.own.number)
        {
            config += &format!(
                "\n[Peer]\nPublicKey = {}\nEndpoint = {}:{port}\nAllowedIPs = {}\nPersistentKeepalive = 25\n",
                peer.wireguard_key,
                peer.address,
                network.pods_of(peer.number),
            );
        }
        config
    }

    /// A control plane uses its own API server while that is ready. Other hosts use them all.
    fn api_proxy(&self) -> String {
        let mut config = format!(
            include_str!("../../files/api-proxy.cfg"),
            port = API_PROXY_PORT
        );
        for (name, member) in self
            .members
            .hosts
            .iter()
            .filter(|(_, member)| member.is_control_plane)
        {
            let is_backup = self.own.is_control_plane && member.number != self.own.number;
            let address = self.members.network.node_address(member.number);
            let flag = if is_backup { " backup" } else { "" };
            config += &format!("  server {name} {address}:{API_PORT}{flag}\n");
        }
        config
    }

    fn containerd(&self) -> String {
        let pause_image = self.facts.pause_image.as_deref().unwrap_or_default();
        format!(
            include_str!("../../files/containerd.toml"),
            pause_image = pause_image
        )
    }

    fn cni(&self) -> String {
        let bridge = json!({
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": true,
            "hairpinMode": true,
            "mtu": MTU,
            "ipam": {
                "type": "host-local",
                "subnet": self.members.network.pods_of(self.own.number),
                // Under /run, a power cut leaks no address.
                "dataDir": "/run/stadion-cni",
            },
        });
        let portmap = json!({"type": "portmap", "capabilities": {"portMappings": true}});
        format!(
            "{:#}\n",
            json!({"cniVersion": "0.4.0", "name": "stadion", "plugins": [bridge, portmap]})
        )
    }

    fn kubelet(&self) -> String {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "maxPods": self.spec.max_pods,
            // Pods use no swap by default, so the host may keep its own.
            "failSwapOn": false,
            // One large game image must not hold up every other Pod.
            "serializeImagePulls": false,
            // By default the kubelet evicts Pods, and so ends matches, once 85% of the disk is used.
            // A large disk then still has hundreds of gigabytes free. The other three thresholds
            // repeat its defaults, because setting one turns off those that are left out.
            "evictionHard": {
                "nodefs.available": MIN_FREE_DISK,
                "imagefs.available": MIN_FREE_DISK,
                "nodefs.inodesFree": "5%",
                "imagefs.inodesFree": "5%",
                "memory.available": "100Mi",
            },
        });
        format!("{config:#}\n")
    }
}

/// The ports of a host that answer from outside.
pub struct OpenPorts {
    pub tcp: Vec<PortRange>,
    pub udp: Vec<PortRange>,
}

impl OpenPorts {
    pub fn new(
        spec: &HostSpec,
        facts: &Facts,
        settings: &Settings,
        members: &Members,
    ) -> Result<Self> {
        let mut tcp = Vec::from_iter(facts.ssh_ports.iter().copied());
        if spec.is_control_plane {
            tcp.push(API_PORT);
        }
        tcp.extend([settings.allocator_port, settings.ping_http_port]);
        let udp = [members.network.wireguard_port, settings.ping_udp_port];

        let wanted = settings.release_ports()?;
        let mut earlier = members.ports_in_use.clone();
        earlier.retain(|range| !wanted.contains(range));
        let both = [settings.game_ports()?, spec.open_ports.clone(), earlier].concat();
        let with_both = |ports: &[u16]| {
            ports
                .iter()
                .map(|&port| port.into())
                .chain(both.clone())
                .collect()
        };
        Ok(Self {
            tcp: with_both(&tcp),
            udp: with_both(&udp),
        })
    }
}

pub fn join(items: &[impl Display]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
