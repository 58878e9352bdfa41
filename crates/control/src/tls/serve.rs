use std::{sync::Arc, time::Duration};

use axum::Router;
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

use super::{Identity, TlsError, verify::TrustedClients};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 1000;

/// Every client must show a certificate that `trusted_pem` vouches for.
pub fn server_config(identity: &Identity, trusted_pem: &str) -> Result<Arc<ServerConfig>, TlsError> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds on")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(TrustedClients::new(certificates(trusted_pem)?, provider)))
        .with_single_cert(
            certificates(&identity.certificate)?,
            PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?,
        )?;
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
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http2().timer(TokioTimer::new()).max_concurrent_streams(MAX_STREAMS_PER_CONNECTION);
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await
    }
    .await;
    if let Err(error) = served {
        tracing::debug!("a connection ended: {error}");
    }
}
