//! The checks that need only one host's facts.

use std::env::consts::ARCH;

use anyhow::Result;

use crate::{
    cluster::members::Members,
    host::{
        Host,
        facts::Facts,
        services::{OpenPorts, join},
    },
    inventory::{HostSpec, Settings},
    network::{self, API_PORT, API_PROXY_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT, KUBELET_PORT},
    source::go_architecture,
    version::Version,
};

/// Each system's id in `/etc/os-release`, and its oldest release that has a recent enough containerd.
const SYSTEMS: [(&str, u32); 2] = [("debian", 12), ("ubuntu", 22)];
const CGROUP_CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
/// The firewall always lets DHCP's replies in.
const DHCP_PORTS: [u16; 2] = [68, 546];

const OLDEST_CONTAINERD: Version = Version::new(1, 6, 18);
const FIRST_KUBERNETES_WITHOUT_CGROUP_V1: Version = Version::new(1, 35, 0);
const FIRST_KUBERNETES_WITHOUT_CONTAINERD_1: Version = Version::new(1, 36, 0);

/// kubeadm refuses a control plane with less.
const CONTROL_PLANE_MEMORY_MIB: u64 = 1700;
const CONTROL_PLANE_CPUS: u32 = 2;
const WORKER_MEMORY_MIB: u64 = 900;
/// Room for programs and images, beyond the 1 GiB below which the kubelet evicts Pods.
const FREE_DISK_MIB: u64 = 3072;

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// The host cannot be used.
    Problem(String),
    Warning(String),
}

/// What is to be installed.
pub struct Plan<'a> {
    pub version: Version,
    pub members: &'a Members,
    pub settings: &'a Settings,
    /// Whether programs that were built for this machine will run on the hosts.
    pub needs_own_architecture: bool,
}

impl Plan<'_> {
    pub fn check(&self, host: &Host) -> Result<Vec<Finding>> {
        let facts = host.facts();
        let mut problems = self.problems(&host.spec, &facts);
        if host.wireguard_address().is_none() {
            problems.push("it has no IPv4 address on its default route; set internal_ipv4".into());
        }

        let mut warnings = self.warnings(&host.spec, &facts)?;
        let address = host.public_address().unwrap_or_default();
        if !host.has_joined()
            && host.spec.public_address.is_none()
            && address.parse().is_ok_and(network::is_private)
        {
            warnings.push(format!(
                "players will get its private address {address}; if they are outside that network, set stadion.public_address"
            ));
        }
        let problems = problems.into_iter().map(Finding::Problem);
        Ok(problems
            .chain(warnings.into_iter().map(Finding::Warning))
            .collect())
    }

    fn problems(&self, spec: &HostSpec, facts: &Facts) -> Vec<String> {
        let mut problems = self.system_problems(facts);
        problems.extend(self.membership_problem(spec, facts));
        if facts.joined_as.is_none() {
            problems.extend(size_problems(spec, facts));
            problems.extend(self.network_problems(spec, facts));
        }
        problems
    }

    fn system_problems(&self, facts: &Facts) -> Vec<String> {
        let mut problems = Vec::new();
        let version = self.version;

        let release = facts
            .os_version
            .split('.')
            .next()
            .and_then(|major| major.parse::<u32>().ok());
        // Debian's testing and unstable have no number.
        let is_supported = |(os, oldest): &(&str, u32)| {
            facts.os == *os && release.is_none_or(|release| release >= *oldest)
        };
        if !SYSTEMS.iter().any(is_supported) {
            problems.push(format!(
                "it runs {} {}, and only Debian 12 or later and Ubuntu 22.04 or later are supported",
                facts.os, facts.os_version
            ));
        }
        if !facts.has_systemd {
            problems.push("it does not run systemd".into());
        }

        let architecture = &facts.architecture;
        if go_architecture(architecture).is_none() {
            problems.push(format!(
                "its architecture is {architecture}, and only x86_64 and aarch64 are supported"
            ));
        } else if self.needs_own_architecture && architecture != ARCH {
            problems.push(format!(
                "its architecture is {architecture}, and Stadion's image and any bundle are for {ARCH}; \
                 run this command on an {architecture} machine"
            ));
        }

        if !facts.has_cgroup_v2 && version >= FIRST_KUBERNETES_WITHOUT_CGROUP_V1 {
            problems.push(format!(
                "it has cgroup v1, and Kubernetes {version} needs cgroup v2"
            ));
        }
        for controller in CGROUP_CONTROLLERS
            .iter()
            .filter(|name| !facts.cgroup_controllers.contains(**name))
        {
            problems.push(format!(
                "its kernel has no cgroup controller for {controller}"
            ));
        }

        let oldest_containerd = if version >= FIRST_KUBERNETES_WITHOUT_CONTAINERD_1 {
            Version::new(2, 0, 0)
        } else {
            OLDEST_CONTAINERD
        };
        if let Some(containerd) = facts
            .containerd
            .filter(|containerd| *containerd < oldest_containerd)
        {
            problems.push(format!("it has containerd {containerd}, and Kubernetes {version} needs {oldest_containerd} or later"));
        }
        problems
    }

    fn membership_problem(&self, spec: &HostSpec, facts: &Facts) -> Option<String> {
        let Some(joined) = &facts.joined_as else {
            let is_foreign = facts.has_kubernetes && !facts.is_managed;
            return is_foreign
                .then(|| "it belongs to a Kubernetes cluster that Stadion did not make".into());
        };
        if joined.name != spec.name {
            Some(format!(
                "it has joined as {}, and a Node cannot be renamed; remove it under that name first",
                joined.name
            ))
        } else if !self.members.hosts.contains_key(&spec.name) {
            Some("it was removed while it could not be reached; remove it again to clean it".into())
        } else if joined.is_control_plane != spec.is_control_plane {
            Some("a host cannot become a control plane, or stop being one; remove it first".into())
        } else {
            None
        }
    }

    fn network_problems(&self, spec: &HostSpec, facts: &Facts) -> Vec<String> {
        let mut problems = Vec::new();
        let network = &self.members.network;
        for (var, range) in [
            ("pod_cidr", network.pods),
            ("service_cidr", network.services),
        ] {
            for route in facts
                .routes
                .iter()
                .filter(|route| network::overlaps(**route, range))
            {
                problems.push(format!("its route to {route} overlaps the cluster's {range}; choose another stadion.{var}"));
            }
        }

        // After an interrupted run, the listeners on these ports are the cluster's own.
        let mut tcp_ports = Vec::new();
        if !facts.running.contains("stadion-api-proxy") {
            tcp_ports.push(API_PROXY_PORT);
        }
        if !facts.pending.contains("join") {
            tcp_ports.push(KUBELET_PORT);
            if spec.is_control_plane {
                tcp_ports.extend([API_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT]);
            }
        }
        tcp_ports.extend([self.settings.allocator_port, self.settings.ping_http_port]);
        for port in tcp_ports
            .iter()
            .filter(|port| facts.tcp_listeners.contains(port))
        {
            problems.push(format!("another program listens on TCP port {port}"));
        }
        if facts.udp_listeners.contains(&network.wireguard_port) && !facts.has_wireguard_device {
            problems.push(format!(
                "another program listens on UDP port {}; choose another stadion.wireguard_port",
                network.wireguard_port
            ));
        }

        if facts.is_reached_by_tunnel && spec.open_ports.is_empty() {
            problems.push(
                "SSH reaches it through a VPN, whose port the firewall would close; list that port in stadion.open_ports".into(),
            );
        }
        if spec.is_control_plane && facts.refuses_forwarding {
            problems.push(
                "Helm needs a tunnel to it; set `AllowTcpForwarding yes` in its sshd_config".into(),
            );
        }
        problems
    }

    fn warnings(&self, spec: &HostSpec, facts: &Facts) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if let Some(address) = spec.internal_ipv4
            && !facts.own_addresses.contains(&address)
        {
            warnings.push(format!(
                "its internal_ipv4 is {address}, and it has no such address"
            ));
        }
        let open = OpenPorts::new(spec, facts, self.settings, self.members)?;
        let closing = closing_listeners(facts, &open);
        if !facts.has_firewall_table && !facts.has_kubernetes && !closing.is_empty() {
            warnings.push(format!(
                "these ports will stop answering from outside, unless you list them in stadion.open_ports: {}",
                join(&closing)
            ));
        }
        if facts.has_own_firewall {
            warnings.push(format!(
                "its own firewall drops packets by default, and stays as it is. It must let in TCP {} and UDP {}, \
                 and must accept and forward everything from and to the interfaces stadion0 and cni0",
                join(&open.tcp),
                join(&open.udp)
            ));
        }

        let game_ports = self.settings.game_ports()?;
        let listeners = facts.tcp_listeners.union(&facts.udp_listeners);
        let taken: Vec<_> = listeners
            .filter(|port| game_ports.iter().any(|range| range.contains(**port)))
            .collect();
        if spec.is_worker && !taken.is_empty() {
            warnings.push(format!("other programs listen on the game ports {}, which are open to everyone, and which games will take over", join(&taken)));
        }
        Ok(warnings)
    }
}

/// Names the host's listeners that the firewall does not leave open, as in `443/tcp`.
fn closing_listeners(facts: &Facts, open: &OpenPorts) -> Vec<String> {
    let mut closing = Vec::new();
    for (protocol, port) in &facts.public_listeners {
        let ranges = if protocol == "tcp" {
            &open.tcp
        } else {
            &open.udp
        };
        if !ranges.iter().any(|range| range.contains(*port)) && !DHCP_PORTS.contains(port) {
            closing.push(format!("{port}/{protocol}"));
        }
    }
    closing
}

fn size_problems(spec: &HostSpec, facts: &Facts) -> Vec<String> {
    let mut problems = Vec::new();
    let memory = if spec.is_control_plane {
        CONTROL_PLANE_MEMORY_MIB
    } else {
        WORKER_MEMORY_MIB
    };
    if facts.memory_mib < memory {
        problems.push(format!(
            "it has {} MiB of memory, and needs {memory}",
            facts.memory_mib
        ));
    }
    if spec.is_control_plane && facts.cpus < CONTROL_PLANE_CPUS {
        problems.push(format!(
            "it has {} CPU, and a control plane needs {CONTROL_PLANE_CPUS}",
            facts.cpus
        ));
    }
    if facts.free_disk_mib < FREE_DISK_MIB {
        problems.push(format!(
            "it has {} MiB free in /var/lib, and needs {FREE_DISK_MIB}",
            facts.free_disk_mib
        ));
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{inventory::tests::host_with_vars, network::Network, version::DEFAULT_KUBERNETES};

    /// Returns the problems of a control plane whose facts are `lines` and then those of a good host.
    fn problems(version: Version, lines: &str) -> Vec<String> {
        let good = format!(
            "os debian\nos_version 13\narchitecture {ARCH}\nsystemd true\ncgroups cgroup2fs\ncpus 2\nmemory_mib 4000\n\
             free_disk_mib 9000\ncontainerd 1.7.24~ds1\nroute 198.18.1.0/24\ntcp_listener 22\n\
             cgroup_controller cpu\ncgroup_controller cpuset\ncgroup_controller memory\ncgroup_controller pids"
        );
        let plan = Plan {
            version,
            members: &Members::new(Network::default()),
            settings: &Settings::default(),
            needs_own_architecture: true,
        };
        let facts = Facts::parse(&format!("{lines}\n{good}"), jiff::Timestamp::UNIX_EPOCH);
        plan.problems(&host_with_vars("{}"), &facts)
    }

    #[test]
    fn the_listeners_that_the_firewall_will_close_are_named() {
        let listeners = [
            "tcp 22", "tcp 443", "udp 68", "udp 1194", "udp 7777", "tcp 9100",
        ];
        let lines = format!(
            "ssh_port 22\npublic_listener {}",
            listeners.join("\npublic_listener ")
        );
        let facts = Facts::parse(&lines, jiff::Timestamp::UNIX_EPOCH);
        let spec = host_with_vars("{stadion: {open_ports: [9100]}}");
        let members = Members::new(Network::default());

        let open = OpenPorts::new(&spec, &facts, &Settings::default(), &members).unwrap();
        assert_eq!(closing_listeners(&facts, &open), ["443/tcp", "1194/udp"]);
    }

    #[test]
    fn each_misfit_is_named() {
        assert_eq!(problems(DEFAULT_KUBERNETES, ""), [""; 0]);
        assert_eq!(
            problems(
                DEFAULT_KUBERNETES,
                "os ubuntu\nos_version 24.04\ncgroups tmpfs"
            ),
            [""; 0]
        );

        for (minor, lines, expected) in [
            (34, "os rocky\nos_version 9.4", "it runs rocky 9.4"),
            (34, "os_version 11", "it runs debian 11"),
            (34, "architecture riscv64", "its architecture is riscv64"),
            (34, "memory_mib 1000", "1000 MiB of memory"),
            (34, "cpus 1", "a control plane needs 2"),
            (34, "free_disk_mib 100", "100 MiB free"),
            (34, "tcp_listener 2379", "TCP port 2379"),
            (34, "udp_listener 51820", "UDP port 51820"),
            (34, "is_reached_by_tunnel true", "through a VPN"),
            (34, "refuses_forwarding true", "AllowTcpForwarding"),
            (34, "route 10.0.0.0/9", "stadion.service_cidr"),
            (
                34,
                "has_kubernetes true",
                "a Kubernetes cluster that Stadion did not make",
            ),
            (34, "joined_as other worker", "it has joined as other"),
            (34, "containerd v1.4.13", "needs v1.6.18"),
            (35, "cgroups tmpfs", "needs cgroup v2"),
            (36, "", "needs v2.0.0"),
        ] {
            let found = problems(Version::new(1, minor, 0), lines);
            assert!(
                matches!(&found[..], [only] if only.contains(expected)),
                "{lines}: {found:?}"
            );
        }
    }
}
