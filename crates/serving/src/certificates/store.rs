//! What the three groups of certificates share: their Secrets, authorities, and renewal.

use std::{collections::HashMap, future::ready, sync::Arc};

use futures::{Stream, StreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_api::{
    meta::{Object, ObjectKey},
    patch,
};
use stadion_runtime::{
    api_client::{ApiClient, ApiClientError, WatchEvent, WatchFilter},
    metrics::ScrapeHook,
    tasks::TaskHealth,
};
use tokio::sync::{oneshot, watch};

use super::{
    error::CertificateError,
    reload,
    secret::{
        CA_ENTRY, ISSUED_FOR_ANNOTATION, ISSUED_SERIAL_ANNOTATION, TLS_STEM, identity_body,
        issued_certificate, secret_identity,
    },
};
use crate::tls::{CertificateAuthority, CertificateInfo, CertificatesInUse, Identity, TlsError};

/// A certificate is renewed this long before it expires.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(365 * 24);

/// The certificates of one installation.
#[derive(Clone)]
pub struct CertificateStore {
    client: Client,
    pub(super) secrets: ApiClient<Secret>,
    pub(super) config_maps: ApiClient<ConfigMap>,
    pub(super) namespace: String,
    health: TaskHealth,
    /// Each hook reports the expiry of the certificates that were last loaded for one connection.
    expiry_reports: Arc<Mutex<HashMap<&'static str, ScrapeHook>>>,
}

/// A certificate that a Secret should hold.
pub(super) struct CertificateSpec<'a> {
    pub secret: ObjectKey,
    /// The name that the `.crt` and the `.key` entries share.
    pub stem: &'a str,
    pub authority: &'a CertificateAuthority,
    pub hosts: &'a [String],
    /// Issues the certificate, given the authority and the hosts.
    pub issue: fn(&CertificateAuthority, &[String]) -> Result<Identity, TlsError>,
}

impl CertificateSpec<'_> {
    /// Whether `secret` holds a certificate of Stadion's that expires soon, was issued for other
    /// hosts, or was signed by an authority that has since been deleted.
    fn needs_renewal(&self, secret: &Secret) -> bool {
        let Some(certificate) = issued_certificate(secret, self.stem) else {
            return false;
        };

        let expires_soon = certificate.expires.duration_since(Timestamp::now()) < RENEW_BEFORE;
        let hosts_changed = secret.annotation(ISSUED_FOR_ANNOTATION) != Some(&self.hosts.join(","));
        expires_soon || hosts_changed || !self.authority.has_issued(&certificate)
    }

    /// Issues a certificate, and returns the body of the creation or the patch that stores it.
    fn issue_secret_body(&self) -> Result<Value, TlsError> {
        let identity = (self.issue)(self.authority, self.hosts)?;
        let serial = CertificateInfo::from_pem(&identity.certificate).map(|info| info.serial);

        let mut body = identity_body(&identity, self.stem);
        body["stringData"][CA_ENTRY] = self.authority.identity().certificate.as_str().into();
        body["metadata"]["annotations"] = json!({
            ISSUED_SERIAL_ANNOTATION: serial,
            ISSUED_FOR_ANNOTATION: self.hosts.join(","),
        });
        Ok(body)
    }
}

impl CertificateStore {
    /// Creates a store for the Secrets in `namespace`. Its background tasks report to `health`.
    pub fn new(client: &Client, namespace: &str, health: &TaskHealth) -> Self {
        Self {
            client: client.clone(),
            secrets: ApiClient::new(client),
            config_maps: ApiClient::new(client),
            namespace: namespace.into(),
            health: health.clone(),
            expiry_reports: Arc::default(),
        }
    }

    /// Reports the expiry of certificates that have just been loaded, in place of the earlier ones.
    pub(super) fn report_expiry(&self, connection: &'static str, own: &Identity, trusted: &str) {
        let certificates = CertificatesInUse {
            connection,
            presented: own.certificate.as_bytes(),
            trusted: trusted.as_bytes(),
        };
        let hook = certificates.report_on_scrape();
        self.expiry_reports.lock().insert(connection, hook);
    }

    /// Yields after each listing of the named Secret, and whenever it is created or modified.
    pub fn secret_changes(&self, name: &str) -> impl Stream<Item = ()> + Send + use<> {
        self.changes::<Secret>(&self.key(name))
    }

    /// Like [`Self::secret_changes`], for any object.
    pub(super) fn changes<K: Object>(
        &self,
        key: &ObjectKey,
    ) -> impl Stream<Item = ()> + Send + use<K> {
        let by_name = WatchFilter::default().fields(&format!("metadata.name={}", key.name()));
        let events = ApiClient::<K>::new(&self.client).watch(key.namespace(), by_name);
        events.filter_map(|event| {
            ready(match event {
                WatchEvent::ListEnded { .. } | WatchEvent::Changed(_) => Some(()),
                _ => None,
            })
        })
    }

    /// Returns the key of the object with this name in the installation's namespace.
    pub(super) fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.namespace, name)
    }

    pub(super) async fn read_secret(&self, name: &str) -> Result<Secret, CertificateError> {
        let key = self.key(name);
        let secret = self.secrets.get(&key).await?;
        secret.ok_or(CertificateError::Missing(key))
    }

    pub(super) async fn create_secret(
        &self,
        key: &ObjectKey,
        mut body: Value,
    ) -> Result<Secret, ApiClientError> {
        body["metadata"]["name"] = key.name().into();
        self.secrets.create(key.namespace(), body).await
    }

    /// Loads the authority in the named Secret, which is created if it does not exist.
    pub(super) async fn ensure_authority(
        &self,
        name: &str,
    ) -> Result<CertificateAuthority, CertificateError> {
        let key = self.key(name);
        let secret = match self.secrets.get(&key).await? {
            Some(secret) => secret,
            None => {
                let body = identity_body(CertificateAuthority::new(name)?.identity(), TLS_STEM);
                self.create_secret(&key, body).await?
            }
        };

        let identity = secret_identity(&secret, TLS_STEM);
        Ok(CertificateAuthority::load(name, identity)?)
    }

    /// Issues a certificate if its Secret is missing or needs renewal, and returns the Secret.
    pub(super) async fn ensure_certificate(
        &self,
        spec: CertificateSpec<'_>,
    ) -> Result<Secret, CertificateError> {
        let key = &spec.secret;
        let outdated = match self.secrets.get(key).await? {
            Some(secret) if !spec.needs_renewal(&secret) => return Ok(secret),
            outdated => outdated,
        };

        let body = spec.issue_secret_body()?;
        tracing::debug!(secret = %key, "issuing a certificate");

        // The guard keeps a certificate that the user has put there meanwhile.
        let secret = match outdated {
            Some(old) => self.secrets.patch(key, &patch::guarded(&old, body)).await?,
            None => self.create_secret(key, body).await?,
        };
        Ok(secret)
    }

    /// Waits until `load` first succeeds, and returns a channel with its newest value.
    ///
    /// A background task calls `load` again each time that `changes` yields. A failure leaves the
    /// last value in place.
    pub(super) async fn load_and_keep_current<T, F>(
        &self,
        changes: impl Stream<Item = ()> + Send + 'static,
        load: impl Fn(Self) -> F + Send + 'static,
    ) -> watch::Receiver<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, CertificateError>> + Send + 'static,
    {
        let (loaded_tx, loaded_rx) = oneshot::channel();
        let store = self.clone();
        let reloads = reload::run(changes, move || load(store.clone()), loaded_tx);
        self.health.spawn_detached("certificate reloads", reloads);

        loaded_rx.await.expect("the task sends before it ends")
    }
}
