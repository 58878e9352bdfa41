//! `stadion extensions` and `stadion allocator`: the two ways in for allocations.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use axum::Router;
use stadion_control::{
    allocator::{Allocator, relay::Processors, service},
    extensions, tls,
};
use tokio::task::JoinSet;

use super::component::{self, Common, Component, listen};

#[derive(clap::Args)]
struct FrontEnd {
    /// The processors' headless Service, as HOST:PORT. Without it, this process writes allocations itself
    #[arg(long, value_name = "HOST:PORT")]
    processor: Option<String>,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct ExtensionsArgs {
    #[arg(long, default_value_t = 8081)]
    port: u16,

    /// The Secret of the certificate to serve
    #[arg(long, default_value = "agones-cert")]
    webhook_secret: String,

    #[command(flatten)]
    front_end: FrontEnd,
}

#[derive(clap::Args)]
pub struct AllocatorArgs {
    /// 0 turns gRPC off
    #[arg(long, default_value_t = 8443)]
    grpc_port: u16,

    /// 0 turns REST off
    #[arg(long, default_value_t = 8443)]
    http_port: u16,

    /// Serve without TLS, for use behind a proxy that has its own
    #[arg(long)]
    disable_tls: bool,

    /// Ask clients for no certificate
    #[arg(long)]
    disable_mtls: bool,

    #[command(flatten)]
    front_end: FrontEnd,
}

impl FrontEnd {
    /// `open` starts the listeners. Serves until told to stop, then drains.
    async fn run(&self, open: impl AsyncFnOnce(&Component, Allocator, &mut JoinSet<()>) -> Result<()>) -> Result<()> {
        let (mut stop, mut tasks) = (component::stop_signal()?, JoinSet::new());
        let component = Component::start(&self.common, &mut tasks).await?;
        let start = async {
            let allocator = self.allocator(&component, &mut tasks).await;
            component.wait_for("waiting for its certificate");
            open(&component, allocator.clone(), &mut tasks).await.map(|()| allocator)
        };
        let allocator = tokio::select! {
            allocator = start => allocator?,
            () = &mut stop => return Ok(()),
        };
        component.set_ready();
        stop.await;
        component.drain().await;
        allocator.drain().await;
        Ok(())
    }

    async fn allocator(&self, component: &Component, tasks: &mut JoinSet<()>) -> Allocator {
        let gates = self.common.feature_gates;
        let Some(name) = self.processor.clone() else {
            component.wait_for("listing the game servers");
            return Allocator::start(&component.client, gates, self.common.workers.get(), tasks).await;
        };
        component.wait_for("waiting for the processors' certificate");
        Allocator::relaying_to(Processors::start(name, component.vault.follow_front_end().await, tasks), gates)
    }
}

pub async fn run_extensions(args: ExtensionsArgs) -> Result<()> {
    let open = async |component: &Component, allocator, tasks: &mut JoinSet<()>| {
        let names = component.vault.follow_api_server_names().await;
        let router = extensions::router(args.front_end.common.feature_gates, allocator, names);
        let config = component.vault.follow_extensions(&args.webhook_secret).await;
        tasks.spawn(tls::serve(listen(args.port).await?, router, config));
        Ok(())
    };
    args.front_end.run(open).await
}

pub async fn run_allocator(args: AllocatorArgs) -> Result<()> {
    ensure!(
        args.grpc_port != 0 || args.http_port != 0,
        "with --grpc-port and --http-port both 0 there is nothing to serve"
    );
    let open = async |component: &Component, allocator: Allocator, tasks: &mut JoinSet<()>| {
        let mut routers = BTreeMap::<u16, Router>::new();
        for (port, router) in
            [(args.grpc_port, service::grpc(allocator.clone()).await), (args.http_port, service::rest(allocator))]
        {
            let shared = routers.remove(&port).unwrap_or_default();
            routers.insert(port, shared.merge(router));
        }
        routers.remove(&0);
        let config =
            if args.disable_tls { None } else { Some(component.vault.follow_allocator(!args.disable_mtls).await) };
        for (port, router) in routers {
            let listener = listen(port).await?;
            match config.clone() {
                Some(config) => tasks.spawn(tls::serve(listener, router, config)),
                None => tasks.spawn(component::serve_plain(listener, router)),
            };
        }
        Ok(())
    };
    args.front_end.run(open).await
}
