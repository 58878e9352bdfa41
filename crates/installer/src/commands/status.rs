//! `stadion cluster status`: what each host is doing, and what is wrong.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Node};
use serde::Serialize;
use stadion_api::{clock, game_server::GameServer};

use super::Options;
use crate::{
    cluster::{Cluster, drain::Occupants, nodes},
    host::{Host, ssh::Access},
    inventory::Inventory,
    release,
};

const CERTIFICATE_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub hosts: Vec<HostStatus>,
    /// The image that Stadion's components run.
    pub stadion_image: Option<String>,
    pub allocator_port: u16,
    /// When the first of the API servers' certificates expires.
    pub certificates_expire: Option<Timestamp>,
    /// It is empty if the cluster is healthy.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    pub name: String,
    pub roles: Vec<&'static str>,
    /// `Ready`, `Cordoned`, `NotReady`, `NotJoined`, `Unreachable`, or `Unknown` if the API is silent.
    pub state: &'static str,
    pub kubernetes: Option<String>,
    pub address: Option<String>,
    pub matches: Option<usize>,
    pub idle_servers: Option<usize>,
}

/// What the API says.
struct Objects {
    nodes: Vec<Node>,
    servers: Vec<GameServer>,
    components: Vec<Deployment>,
}

pub async fn status(inventory: &Inventory, options: &Options) -> Result<Status> {
    let cluster = Cluster::connect(inventory, options, Access::Read).await?;
    let mut problems = Vec::new();

    let listed = tokio::try_join!(
        cluster.nodes(),
        cluster.game_servers(),
        release::components(&cluster)
    );
    let objects = match listed {
        Ok((nodes, servers, components)) => Some(Objects {
            nodes,
            servers,
            components,
        }),
        // Each host's own problem says that it is not in a cluster, or cannot be reached.
        Err(_) if !cluster.exists() => None,
        Err(error) => {
            problems.push(format!("the API does not answer: {error:#}"));
            None
        }
    };

    let mut hosts = Vec::new();
    for host in &cluster.hosts {
        hosts.push(host_status(&cluster, host, objects.as_ref(), &mut problems));
    }
    if let Some(objects) = &objects {
        problems.extend(cluster_problems(&cluster, objects));
    }

    let certificates_expire = cluster
        .control_planes()
        .filter_map(|host| host.facts().certificate_expiry)
        .min();
    if let Some(expiry) = certificates_expire
        .filter(|expiry| expiry.duration_since(clock::now()) < CERTIFICATE_WARNING)
    {
        problems.push(format!(
            "Kubernetes' certificates expire at {expiry}; `stadion cluster upgrade` renews them"
        ));
    }

    Ok(Status {
        hosts,
        stadion_image: objects.and_then(|objects| image_of(objects.components.first()?)),
        allocator_port: cluster.settings.allocator_port,
        certificates_expire,
        problems,
    })
}

fn host_status(
    cluster: &Cluster,
    host: &Host,
    objects: Option<&Objects>,
    problems: &mut Vec<String>,
) -> HostStatus {
    let name = host.name();
    let node = objects.and_then(|objects| {
        objects
            .nodes
            .iter()
            .find(|node| nodes::is_named(node, name))
    });
    let mut problem = |text: &str| problems.push(format!("{name}: {text}"));

    let state = if let Some(failure) = host.failure() {
        problem(&failure);
        "Unreachable"
    } else if !host.has_joined() || (objects.is_some() && node.is_none()) {
        problem("it is not in the cluster; `stadion cluster up` adds it");
        "NotJoined"
    } else {
        match node {
            None => "Unknown",
            Some(node) if !nodes::is_ready(node) => {
                problem("its Node is not Ready; `stadion cluster up` may repair it");
                "NotReady"
            }
            Some(node) if nodes::is_cordoned(node) => "Cordoned",
            Some(_) => "Ready",
        }
    };
    if host.has_joined_as_control_plane() && !host.facts().is_etcd_healthy {
        problem("its etcd is not healthy");
    }
    if host.has_joined() {
        for service in cluster.services_of(host).unwrap_or_default() {
            if service.is_damaged(&host.facts()) {
                let title = service.title;
                problem(&format!(
                    "{title} is not running, or has lost a file or a setting; `stadion cluster up` repairs it"
                ));
            }
        }
    }

    let roles = [
        ("control-plane", host.spec.is_control_plane),
        ("worker", host.spec.is_worker),
    ];
    let occupants = objects.map(|objects| Occupants::of_node(name, &objects.servers));
    HostStatus {
        name: name.to_owned(),
        roles: roles
            .into_iter()
            .filter(|(_, has_role)| *has_role)
            .map(|(role, _)| role)
            .collect(),
        state,
        kubernetes: node.map(|node| nodes::system_info(node).kubelet_version),
        address: host.public_address(),
        matches: occupants.as_ref().map(|occupants| occupants.matches.len()),
        idle_servers: occupants.map(|occupants| occupants.idle.len() + occupants.lone.len()),
    }
}

fn cluster_problems(cluster: &Cluster, objects: &Objects) -> Vec<String> {
    let mut problems = Vec::from_iter(objects.nodes.iter().flat_map(nodes::pressure_problems));
    for name in cluster.members().hosts.keys() {
        if cluster.hosts.iter().all(|host| host.name() != name) {
            problems.push(format!(
                "{name}: it is in the cluster and not in the inventory"
            ));
        }
    }

    if objects.components.is_empty() {
        problems.push("Stadion is not installed; `stadion cluster up` installs it".into());
    }
    for component in objects
        .components
        .iter()
        .filter(|component| !release::is_serving(component))
    {
        let name = component.metadata.name.as_deref().unwrap_or_default();
        problems.push(format!("{name} is not ready; `stadion doctor` may say why"));
    }
    problems
}

fn image_of(component: &Deployment) -> Option<String> {
    let pod = component.spec.template.spec.as_ref()?;
    pod.containers.first()?.image.clone()
}
