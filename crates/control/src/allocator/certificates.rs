//! The allocator's certificates, kept in Secrets under the names that Agones' users know.

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, runtime::watcher};
use rustls::ServerConfig;
use serde_json::{Value, json};
use stadion_api::{
    meta::Key,
    names::{DEFAULT_NAMESPACE, SYSTEM_NAMESPACE},
    remote::{Remote, RemoteError},
};
use tokio::sync::watch;

use crate::tls::{self, Authority, Identity, TlsError};

pub const SERVER_SECRET: &str = "allocator-tls";
pub const SERVER_CA_SECRET: &str = "allocator-tls-ca";
pub const CLIENT_CA_SECRET: &str = "allocator-client-ca";
pub const CLIENT_SECRET: &str = "allocator-client.default";
/// Holds the authority's key, and a record of the server certificate that it last issued.
const AUTHORITY_SECRET: &str = "stadion-allocator-authority";
const AUTHORITY_NAME: &str = "Stadion allocator";

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error(transparent)]
    Remote(#[from] RemoteError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("the Secret {0} is missing")]
    Missing(Key),
}

/// What a matchmaker needs to call the allocator.
pub struct ClientBundle {
    pub identity: Identity,
    pub server_ca: String,
}

pub struct Certificates {
    secrets: Remote<Secret>,
}

fn system(name: &str) -> Key {
    Key::new(SYSTEM_NAMESPACE, name)
}

fn entry(secret: &Secret, key: &str) -> String {
    let bytes = secret.data.as_ref().and_then(|data| data.get(key));
    bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into()).unwrap_or_default()
}

fn identity(secret: &Secret) -> Identity {
    Identity { certificate: entry(secret, "tls.crt"), key: entry(secret, "tls.key") }
}

fn tls_secret(identity: &Identity) -> Value {
    json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": identity.certificate, "tls.key": identity.key}})
}

impl Certificates {
    pub fn new(client: &Client) -> Self {
        Self { secrets: Remote::new(client) }
    }

    /// Makes the Secrets that are missing, for a server known by `hosts`. A user's own certificates stay as they are.
    pub async fn provide(&self, hosts: &[String]) -> Result<ClientBundle, CertificateError> {
        let record =
            self.ensure(system(AUTHORITY_SECRET), tls_secret(Authority::new(AUTHORITY_NAME)?.identity())).await?;
        let authority = Authority::load(AUTHORITY_NAME, identity(&record))?;
        let ca = &authority.identity().certificate;

        let fresh = authority.issue_server(hosts)?;
        let served = entry(&self.ensure(system(SERVER_SECRET), tls_secret(&fresh)).await?, "tls.crt");
        let is_outdated = served == entry(&record, "issued.crt") && entry(&record, "issued-for") != hosts.join(",");
        if is_outdated {
            self.secrets.patch(&system(SERVER_SECRET), &tls_secret(&fresh)).await?;
        }
        if is_outdated || served == fresh.certificate {
            let note = json!({"stringData": {"issued.crt": fresh.certificate, "issued-for": hosts.join(",")}});
            self.secrets.patch(&system(AUTHORITY_SECRET), &note).await?;
        }

        self.ensure(system(CLIENT_CA_SECRET), json!({"stringData": {"client-ca.crt": ca}})).await?;
        let server_ca = self.ensure(system(SERVER_CA_SECRET), json!({"stringData": {"tls-ca.crt": ca}})).await?;
        let client = tls_secret(&authority.issue_client("allocator-client")?);
        let client = self.ensure(Key::new(DEFAULT_NAMESPACE, CLIENT_SECRET), client).await?;
        Ok(ClientBundle { identity: identity(&client), server_ca: entry(&server_ca, "tls-ca.crt") })
    }

    async fn ensure(&self, key: Key, mut secret: Value) -> Result<Secret, RemoteError> {
        if let Some(existing) = self.secrets.get(&key).await? {
            return Ok(existing);
        }
        secret["metadata"] = json!({"name": key.name()});
        self.secrets.create(key.namespace(), secret).await
    }

    /// The TLS settings, renewed whenever the Secrets change. A bad change leaves the last good settings in place.
    pub async fn follow(self) -> Result<watch::Receiver<Arc<ServerConfig>>, CertificateError> {
        let (current, receiver) = watch::channel(self.load().await?);
        tokio::spawn(async move {
            let changes = self.secrets.watch(SYSTEM_NAMESPACE, watcher::Config::default());
            let mut changes = pin!(changes.ready_chunks(64).take_until(current.closed()));
            while changes.next().await.is_some() {
                match self.load().await {
                    Ok(config) => drop(current.send_replace(config)),
                    Err(error) => tracing::warn!("the allocator keeps its previous certificates: {error}"),
                }
            }
        });
        Ok(receiver)
    }

    async fn load(&self) -> Result<Arc<ServerConfig>, CertificateError> {
        let read = async |name| self.secrets.get(&system(name)).await?.ok_or(CertificateError::Missing(system(name)));
        let (server, clients) = (read(SERVER_SECRET).await?, read(CLIENT_CA_SECRET).await?);
        let files = clients.data.iter().flatten().filter(|(name, _)| name.ends_with(".crt") || name.ends_with(".pem"));
        let trusted: Vec<_> = files.map(|(name, _)| entry(&clients, name)).collect();
        Ok(tls::server_config(&identity(&server), &trusted.join("\n"))?)
    }
}
