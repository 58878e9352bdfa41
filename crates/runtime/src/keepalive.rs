//! TCP keep-alive, for every connection that the control plane dials or accepts.
//!
//! It ends a quiet connection within 30 s of the loss of the machine at its other end, and keeps
//! NAT tables from forgetting one. A proxy answers the probes itself, so calls and watches need
//! their own deadlines as well.

use std::{io, time::Duration};

use hyper_util::client::legacy::connect::{HttpConnector, dns::GaiResolver};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

const IDLE_TIME: Duration = Duration::from_secs(15);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_COUNT: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long an HTTP client keeps an unused connection.
///
/// When a network goes silent, so do all the connections in the pool. This is shorter than a call's
/// deadline, so that the retry of a call that timed out gets a new connection and not the next dead
/// one.
pub const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Turns keep-alive on for an open connection.
pub fn enable(stream: &TcpStream) -> io::Result<()> {
    let keepalive = TcpKeepalive::new()
        .with_time(IDLE_TIME)
        .with_interval(PROBE_INTERVAL)
        .with_retries(PROBE_COUNT);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)
}

/// Returns a TCP connector with keep-alive and a connect timeout, for an HTTP client. It accepts
/// any URI scheme, so that a TLS connector can wrap it.
pub fn connector() -> HttpConnector {
    connector_with_resolver(GaiResolver::new())
}

/// Like [`connector`], with `resolver` in place of the system's.
pub fn connector_with_resolver<R>(resolver: R) -> HttpConnector<R> {
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.enforce_http(false);
    // Otherwise the second of two small writes waits up to 40 ms for the peer to acknowledge the first.
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_keepalive(Some(IDLE_TIME));
    connector.set_keepalive_interval(Some(PROBE_INTERVAL));
    connector.set_keepalive_retries(Some(PROBE_COUNT));
    connector
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_dialled_connection_sends_small_writes_at_once() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("https://{}", listener.local_addr().unwrap());

        let dialled = connector().oneshot(address.parse().unwrap()).await.unwrap();

        assert!(dialled.inner().nodelay().unwrap());
    }

    #[tokio::test]
    async fn the_kernel_gives_up_on_a_lost_peer_in_half_a_minute_at_either_end() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("https://{}", listener.local_addr().unwrap());
        let dialled = connector().oneshot(address.parse().unwrap()).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        enable(&accepted).unwrap();

        for stream in [dialled.into_inner(), accepted] {
            let socket = SockRef::from(&stream);
            assert!(socket.keepalive().unwrap());

            let idle_time = socket.tcp_keepalive_time().unwrap();
            let probe_interval = socket.tcp_keepalive_interval().unwrap();
            let probe_count = socket.tcp_keepalive_retries().unwrap();
            assert_eq!(
                idle_time + probe_interval * probe_count,
                Duration::from_secs(30)
            );
        }
    }
}
