use std::{sync::Arc, time::Duration};

use axum::{Router, http::Request};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{Facts, Identity, TlsError, verify::TrustedClients};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 1000;

/// Which clients get in. The text is the PEM of the certificates that vouch for them.
#[derive(Clone, Copy)]
pub enum Clients<'a> {
    Anyone,
    /// One without a certificate gets in too, but is no [`Caller`].
    KnownOrAnonymous(&'a str),
    Known(&'a str),
}

/// On each request of a client whose certificate was verified.
#[derive(Clone)]
pub struct Caller {
    pub common_name: Arc<str>,
}

pub fn server_config(identity: &Identity, clients: Clients) -> Result<Arc<ServerConfig>, TlsError> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds on")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match clients {
        Clients::Anyone => builder.with_no_client_auth(),
        Clients::KnownOrAnonymous(pem) | Clients::Known(pem) => {
            let is_required = matches!(clients, Clients::Known(_));
            builder.with_client_cert_verifier(Arc::new(TrustedClients::new(certificates(pem)?, provider, is_required)))
        }
    };
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    let mut config = builder.with_single_cert(certificates(&identity.certificate)?, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Serves HTTP/1.1 and HTTP/2 until dropped. Each new connection gets the newest `config`.
pub async fn serve(listener: TcpListener, router: Router, config: watch::Receiver<Arc<ServerConfig>>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let acceptor = TlsAcceptor::from(config.borrow().clone());
                connections.spawn(serve_connection(stream, acceptor, router.clone()));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(stream: TcpStream, acceptor: TlsAcceptor, router: Router) {
    let served: Result<(), Box<dyn std::error::Error + Send + Sync>> = async {
        stream.set_nodelay(true)?;
        let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
        let shown = stream.get_ref().1.peer_certificates().and_then(|chain| Facts::of_der(chain.first()?));
        let caller = shown.map(|facts| Caller { common_name: facts.common_name.into() });
        let service = router.map_request(move |mut request: Request<_>| {
            caller.clone().map(|caller| request.extensions_mut().insert(caller));
            request
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http2().timer(TokioTimer::new()).max_concurrent_streams(MAX_STREAMS_PER_CONNECTION);
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)).await
    }
    .await;
    if let Err(error) = served {
        tracing::debug!("a connection ended: {error}");
    }
}
