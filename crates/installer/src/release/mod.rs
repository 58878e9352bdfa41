//! Stadion itself, as an ordinary Helm release.

pub mod chart;
mod helm;
pub mod own_image;
mod values;

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};
use stadion_api::{clock, json::str_or_empty};

use self::helm::Helm;
use crate::{
    cluster::{Cluster, nodes},
    image_archive::ImageArchive,
    inventory::Settings,
    source::{Bundle, import_image},
    version::DEFAULT_KUBERNETES,
};

const NAME: &str = "agones";
pub const NAMESPACE: &str = "agones-system";
/// What the progress lines about the release begin with.
const SUBJECT: &str = "stadion";

/// What to do if the cluster runs another build of Stadion than this one.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherBuild {
    Keep,
    Replace,
}

/// The newest revision of the release.
struct Revision {
    /// The name of the Secret that stores it.
    secret: String,
    number: u32,
    status: String,
}

pub struct Release<'a> {
    cluster: &'a Cluster<'a>,
    helm: Helm,
}

impl<'a> Release<'a> {
    pub fn uses_own_image(settings: &Settings) -> bool {
        settings
            .helm_values
            .get("image")
            .is_none_or(|image| image["repository"].is_null())
    }

    /// Gets Helm and renders the chart, so that a missing Helm or a bad value stops a command before
    /// any change.
    pub async fn prepare(cluster: &'a Cluster<'a>, bundle: Option<&Bundle>) -> Result<Self> {
        let helm = Helm::find(cluster, bundle).await?;
        chart::write_chart(&helm.folder.path().join("chart"))?;
        let release = Self { cluster, helm };

        let members = cluster.members();
        release.write_values(&values::over(
            &json!({}),
            cluster.settings,
            &members,
            "check",
        ))?;
        let kubernetes = format!("--kube-version={DEFAULT_KUBERNETES}");
        let render = [
            "template",
            NAME,
            "./chart",
            "--values=values.json",
            &kubernetes,
        ];
        let rendered = release.helm.run(&render).await;
        rendered.context("the chart refuses stadion.helm_values")?;
        Ok(release)
    }

    fn write_values(&self, values: &Value) -> Result<()> {
        let path = self.helm.folder.path().join("values.json");
        Ok(fs::write(path, values.to_string())?)
    }

    /// Installs the release or changes its values, if it is not as the inventory says.
    pub async fn apply(&self, other_build: OtherBuild) -> Result<()> {
        let cluster = self.cluster;
        let options = cluster.options;
        if options.is_dry_run && !cluster.exists() {
            return options
                .step(
                    SUBJECT,
                    "load its image, and install the Helm release",
                    async { Ok(()) },
                )
                .await;
        }

        self.helm.connect(cluster).await?;
        let revision = self.newest_revision().await?;
        let current = match revision {
            Some(_) => serde_json::from_slice(
                &self
                    .helm
                    .run(&["get", "values", NAME, "-o", "json"])
                    .await?,
            )?,
            None => json!({}),
        };
        let is_deployed = revision
            .as_ref()
            .is_some_and(|revision| revision.status == "deployed");

        // Values that users have set with Helm stay, unless the inventory has its own for them.
        let tag = own_image::tag()?;
        let values = values::over(&current, cluster.settings, &cluster.members(), &tag);

        let is_other_build =
            Self::uses_own_image(cluster.settings) && current["image"]["tag"] != tag;
        if is_deployed && is_other_build && other_build == OtherBuild::Keep {
            (options.report)(&format!(
                "{SUBJECT}: the cluster runs {}, and this is {tag}. Until `stadion cluster upgrade`, its \
                 Helm values and the addresses in the allocator's certificate stay as they are",
                str_or_empty(&current["image"]["tag"])
            ));
            return self.wait_until_serving().await;
        }

        if is_deployed && is_other_build {
            self.check_that_serving_hosts_are_reached().await?;
        }
        if Self::uses_own_image(cluster.settings) {
            self.load_image(&tag).await?;
        }
        if !is_deployed
            || values != current
            || (other_build == OtherBuild::Replace && !Self::uses_own_image(cluster.settings))
        {
            let title = if is_deployed {
                "upgrade the Helm release"
            } else {
                "install the Helm release"
            };
            options
                .step(SUBJECT, title, self.install(&values, revision))
                .await?;
        }
        self.wait_until_serving().await?;
        cluster.close_unused_ports().await
    }

    /// No game could start on a host that lacks the new image, which is also the SDK server's.
    async fn check_that_serving_hosts_are_reached(&self) -> Result<()> {
        let cluster = self.cluster;
        for node in cluster
            .nodes()
            .await?
            .iter()
            .filter(|node| nodes::takes_pods(node))
        {
            let mut usable = cluster.hosts.iter().filter(|host| !host.has_failed());
            ensure!(
                usable.any(|host| nodes::is_named(node, host.name())),
                "{} takes Pods and cannot be given Stadion's new image, so the Helm release stays as it is",
                node.metadata.name.as_deref().unwrap_or_default()
            );
        }
        Ok(())
    }

    async fn newest_revision(&self) -> Result<Option<Revision>> {
        let selector = format!("--selector=owner=helm,name={NAME}");
        let columns = "--output=custom-columns=A:.metadata.name,B:.metadata.labels.version,C:.metadata.labels.status";
        let args = [
            "get",
            "secrets",
            "--namespace",
            NAMESPACE,
            &selector,
            columns,
            "--no-headers",
        ];
        let table = self
            .cluster
            .retry("the API", async || self.cluster.kubectl(&args).await)
            .await?;

        let revisions = table.lines().filter_map(|line| {
            let mut columns = line.split_whitespace();
            Some(Revision {
                secret: columns.next()?.to_owned(),
                number: columns.next()?.parse().ok()?,
                status: columns.next()?.to_owned(),
            })
        });
        Ok(revisions.max_by_key(|revision| revision.number))
    }

    async fn load_image(&self, tag: &str) -> Result<()> {
        let name = format!("{}/{}:{tag}", own_image::REGISTRY, own_image::REPOSITORY);
        let hosts = self
            .cluster
            .hosts
            .iter()
            .filter(|host| host.has_joined() && !host.has_failed());
        let lacking: Vec<_> = hosts
            .filter(|host| !host.facts().images.contains_key(&name))
            .collect();
        if lacking.is_empty() {
            return Ok(());
        }

        let path = self.helm.folder.path().join("image.tar");
        let write = {
            let name = name.clone();
            let path = path.clone();
            move || own_image::write_image(&name, &path)
        };
        // On this thread, it would keep the hosts' locks from being renewed.
        tokio::task::spawn_blocking(write).await??;

        let mut image = ImageArchive::open(&path)?;
        // The demo's Fleet names its image just `stadion`.
        image.add_name(&name, own_image::REPOSITORY);
        let loaded_at = clock::now().as_second();
        self.cluster
            .for_each(lacking.clone(), async |host| {
                import_image(host, &image, loaded_at).await
            })
            .await;
        ensure!(
            lacking.iter().all(|host| !host.has_failed()),
            "Stadion's image is not on every host, so the Helm release stays as it is"
        );
        Ok(())
    }

    async fn install(&self, values: &Value, newest: Option<Revision>) -> Result<()> {
        // An interrupted Helm leaves a pending revision, which blocks every later one.
        if let Some(pending) = newest.filter(|revision| revision.status.starts_with("pending-")) {
            self.cluster
                .kubectl(&[
                    "delete",
                    "secret",
                    "--namespace",
                    NAMESPACE,
                    &pending.secret,
                ])
                .await?;
        }

        self.write_values(values)?;
        let args = [
            "upgrade",
            "--install",
            NAME,
            "./chart",
            "--create-namespace",
            "--values",
            "values.json",
        ];
        self.helm.run(&args).await?;
        Ok(())
    }

    /// Waits until every component has rolled out, and the API takes Fleets and allocations.
    async fn wait_until_serving(&self) -> Result<()> {
        let cluster = self.cluster;
        if cluster.options.is_dry_run {
            return Ok(());
        }
        let is_serving = async || {
            let unready = unready_components(cluster).await?;
            if !unready.is_empty() {
                let hints = hints_at_cause(cluster).await.join("; ");
                bail!("these are not ready: {}; {hints}", unready.join(", "));
            }
            cluster
                .kubectl(&["get", "--raw", "/apis/allocation.agones.dev/v1"])
                .await?;

            let container = json!({"name": "game", "image": "stadion"});
            let fleet = json!({
                "apiVersion": "agones.dev/v1",
                "kind": "Fleet",
                "metadata": {"generateName": "installer-check-", "namespace": NAMESPACE},
                "spec": {"template": {"spec": {"template": {"spec": {"containers": [container]}}}}},
            });
            let args = [
                "create",
                "--dry-run=server",
                "--validate=false",
                "--filename=-",
            ];
            cluster
                .kubectl_with_input(&args, fleet.to_string().as_bytes())
                .await
        };
        if is_serving().await.is_err() {
            (cluster.options.report)(&format!("{SUBJECT}: waiting for its components"));
            cluster.retry("Stadion to serve", is_serving).await?;
        }
        Ok(())
    }
}

pub async fn components(cluster: &Cluster<'_>) -> Result<Vec<Deployment>> {
    cluster
        .list(&format!(
            "/apis/apps/v1/namespaces/{NAMESPACE}/deployments?labelSelector=release={NAME}"
        ))
        .await
}

/// Whether a Deployment runs only its newest template, and has a Pod that serves. It need not have all
/// of them, since some may be on a dead host.
pub fn is_serving(deployment: &Deployment) -> bool {
    let status = deployment.status.clone().unwrap_or_default();
    status.observed_generation >= deployment.metadata.generation
        && status.updated_replicas == status.replicas
        && status.available_replicas.unwrap_or(0) > 0
}

async fn unready_components(cluster: &Cluster<'_>) -> Result<Vec<String>> {
    let components = components(cluster).await?;
    ensure!(!components.is_empty(), "the release has no Deployment");
    let unready = components
        .into_iter()
        .filter(|component| !is_serving(component));
    Ok(unready
        .filter_map(|component| component.metadata.name)
        .collect())
}

/// What may explain components that are not ready.
async fn hints_at_cause(cluster: &Cluster<'_>) -> Vec<String> {
    let all_nodes = cluster.nodes().await.unwrap_or_default();
    let mut hints = Vec::from_iter(all_nodes.iter().flat_map(nodes::pressure_problems));
    hints.push("`stadion doctor` may say why".into());
    hints
}
