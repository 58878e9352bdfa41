//! `stadion doctor`: reads a cluster, and changes nothing in it.

mod installation;
mod rights;
mod takeover;

use anyhow::{Context, Result, bail, ensure};
use kube::{Client, Config};
use serde_json::Value;
use stadion_api::{
    json::{items, text},
    kinds::Kind,
    names,
};

use crate::commands::{output, target};

#[derive(clap::Args)]
pub struct Args {
    /// The namespace that Agones or Stadion is installed in
    #[arg(short, long, default_value = names::SYSTEM_NAMESPACE, value_parser = target::namespace)]
    namespace: String,
}

/// What is wrong, a sentence each. An error means that the check itself could not be made.
type Findings = Result<Vec<String>>;

struct Cluster {
    client: Client,
    namespace: String,
    /// The installation's, of either product.
    deployments: Vec<Value>,
}

impl Cluster {
    async fn get(&self, path: &str) -> Result<Option<Value>> {
        match self.client.request(http::Request::get(path).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => bail!("{}", status.message),
            reply => Ok(Some(reply?)),
        }
    }

    /// Over all namespaces.
    async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        let list = self.get(&kind.path("")).await?.with_context(|| format!("the CRD of {kind} is missing"))?;
        Ok(items(&list["items"]).to_vec())
    }

    fn deployment(&self, role: &str) -> Option<&Value> {
        self.deployments.iter().find(|deployment| deployment["metadata"]["name"] == format!("agones-{role}"))
    }

    /// Each value that a Stadion component is given for `--name=`.
    fn flags(&self, role: &str, name: &str) -> Vec<&str> {
        let arguments =
            self.deployment(role).map(|found| items(&found["spec"]["template"]["spec"]["containers"][0]["args"]));
        let value = |argument| text(argument).strip_prefix("--")?.strip_prefix(name)?.strip_prefix('=');
        arguments.into_iter().flatten().filter_map(value).collect()
    }
}

/// `namespace/name`.
fn title(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

pub async fn run(args: Args) -> Result<()> {
    let mut config = Config::infer().await.context("cannot reach Kubernetes: this needs a kubeconfig")?;
    config.default_retry = false;
    let (url, namespace) = (config.cluster_url.clone(), args.namespace);
    let mut cluster =
        Cluster { client: Client::try_from(config)?, namespace: namespace.clone(), deployments: Vec::new() };
    let deployments = cluster.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments")).await;
    let deployments = deployments.with_context(|| format!("cannot read the cluster at {url}"))?.unwrap_or_default();
    cluster.deployments = items(&deployments["items"]).to_vec();
    let controller = cluster.deployment("controller");
    let controller = controller.with_context(|| {
        format!("neither Agones nor Stadion is in {namespace} at {url}; -n names another namespace")
    })?;
    let chart = text(&controller["metadata"]["labels"]["chart"]);
    output::line(output::printable(&format!("Found {chart} in {namespace} at {url}\n"), "\n"))?;

    let is_stadion = chart.starts_with("stadion-");
    let checks =
        if is_stadion { installation::check(&cluster).await } else { takeover::check(&cluster, controller).await };
    let mut problems = 0;
    for (name, findings) in checks {
        let findings = findings.unwrap_or_else(|error| vec![format!("cannot check: {error:#}")]);
        output::line(format_args!("{}  {name}", if findings.is_empty() { "ok  " } else { "FAIL" }))?;
        findings
            .iter()
            .try_for_each(|finding| output::line(format_args!("        {}", output::printable(finding, ""))))?;
        problems += findings.len();
    }
    ensure!(problems == 0, "{problems} problem(s) found");
    Ok(output::line(if is_stadion { "\nNo problem found." } else { "\nStadion can take this cluster over." })?)
}
