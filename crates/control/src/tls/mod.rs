//! Mutual TLS: issuing certificates, verifying clients and serving.

mod facts;
mod issue;
mod serve;
mod verify;

pub use facts::Facts;
pub use issue::{Authority, Identity};
pub use serve::{Caller, Clients, Server, server_config};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("a certificate or key is not PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("a certificate or key is unusable: {0}")]
    Unusable(#[from] rustls::Error),
}
