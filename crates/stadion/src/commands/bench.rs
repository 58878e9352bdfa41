//! `stadion bench`: runs the benchmark of the `bench` crate, prints its report, and cleans up.

use std::{io, num::NonZero, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use kube::Client;
use stadion_api::{json, names};
use stadion_bench::{Benchmark, Protocol, Report, Row, Settings, Trial};
use stadion_host::folder::DataFolder;
use stadion_runtime::client;

use crate::common::{
    installation, kubeconfig,
    output::{self, Format},
    signals,
};

#[derive(clap::Args)]
pub struct Args {
    /// Measure the cluster of this kubeconfig file, and add simulated nodes to it meanwhile
    /// [default: the engine on this machine]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The address of the allocator's gRPC and REST API [default: that of its Service, or
    /// 127.0.0.1:8443]
    #[arg(long, value_name = "HOST:PORT")]
    allocator: Option<String>,

    /// The namespace in which Stadion or Agones is installed
    #[arg(long, value_name = "NAMESPACE", default_value = names::SYSTEM_NAMESPACE)]
    system_namespace: String,

    /// The number of servers in the test fleet
    #[arg(long, default_value_t = 2000)]
    #[arg(value_parser = clap::value_parser!(u32).range(10..=1_000_000))]
    servers: u32,

    /// The trials to run once the fleet has scaled up, separated by commas
    #[arg(long, value_enum, value_delimiter = ',', value_name = "TRIALS")]
    #[arg(default_value = "floor,paced,saturating,seats")]
    only: Vec<Trial>,

    /// The APIs to allocate through, separated by commas [default: all three]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "WAYS")]
    via: Vec<Protocol>,

    /// How many requests a saturating trial keeps under way at once
    #[arg(long, default_value = "64")]
    callers: NonZero<u16>,

    /// How many requests a paced trial sends each second
    #[arg(long, default_value = "20")]
    rate: NonZero<u16>,

    /// How many seconds each paced trial lasts, and the most that a saturating one may
    #[arg(long, default_value = "15")]
    seconds: NonZero<u16>,

    /// How many requests the trial cold-start times
    #[arg(long, default_value = "5", value_name = "COUNT")]
    cold_starts: NonZero<u16>,

    /// Stadion's image, whose demo game the trial cold-start runs on a cluster
    #[arg(long)]
    image: Option<String>,

    /// Keep the test namespace and the simulated nodes afterwards, so that you can inspect them
    #[arg(long)]
    keep: bool,

    /// Print the results in this format, and not as a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

impl Args {
    fn settings(&self, folder: &DataFolder) -> Settings {
        let is_local_engine = self.kubeconfig.is_none();
        Settings {
            servers: self.servers,
            trials: self.only.clone(),
            protocols: all_if_empty(&self.via),
            concurrency: self.callers.get(),
            rate: self.rate.get(),
            trial_duration: Duration::from_secs(self.seconds.get().into()),
            cold_starts: self.cold_starts.get(),
            image: self.image.clone(),
            allocator_address: self.allocator.clone(),
            system_namespace: self.system_namespace.clone(),
            data_folder: is_local_engine.then(|| folder.path().to_owned()),
            progress_bar: output::progress_bar,
        }
    }
}

fn all_if_empty<T: ValueEnum>(chosen: &[T]) -> Vec<T> {
    if chosen.is_empty() {
        T::value_variants().to_vec()
    } else {
        chosen.to_vec()
    }
}

pub async fn run(folder: &DataFolder, args: Args) -> Result<()> {
    let client = connect(folder, &args).await?;
    let mut benchmark = Benchmark::prepare(&client, args.settings(folder)).await?;

    // Whatever happens from here on, what was measured is printed and the namespace is dealt with.
    let shutdown = signals::shutdown_signal()?;
    let mut report = Report::default();
    let measured = tokio::select! {
        result = benchmark.run(&mut report) => result,
        () = shutdown => Err(anyhow!("interrupted")),
    };
    let printed = print_report(&report, args.output);
    if args.keep {
        eprintln!("The namespace {} is kept.", benchmark.namespace());
    } else {
        clean_up(benchmark).await?;
    }

    measured?;
    ensure!(
        !report.has_violations(),
        "the benchmark found a fault: a server was allocated twice, or the stored seat counts \
         differ from the seats that were allocated"
    );
    Ok(printed?)
}

async fn connect(folder: &DataFolder, args: &Args) -> Result<Client> {
    let Some(path) = &args.kubeconfig else {
        return installation::engine_client(folder).await;
    };
    let config = kubeconfig::load_current_context(path).await?;
    eprintln!("Measuring {}", config.cluster_url);
    Ok(client::connect(config)?)
}

async fn clean_up(benchmark: Benchmark) -> Result<()> {
    let namespace = benchmark.namespace().to_owned();
    tokio::select! {
        result = benchmark.clean_up() => {
            result.with_context(|| format!("the namespace {namespace} may be left over"))
        }
        () = signals::shutdown_signal()? => {
            bail!("interrupted: the namespace {namespace} and simulated nodes may be left over")
        }
    }
}

/// Prints the report, unless the benchmark ended before it had measured anything.
fn print_report(report: &Report, format: Option<Format>) -> io::Result<()> {
    if report.scale_up.is_none() && report.trials.is_empty() {
        return Ok(());
    }
    if let Some(format) = format {
        return format.print(&json::encode(report));
    }

    if let Some(scale_up) = &report.scale_up {
        output::line(format_args!("{scale_up}\n"))?;
    }
    output::table(&Row::HEADERS, report.trials.iter().map(Row::cells))?;
    for row in &report.trials {
        for (error, count) in row.errors() {
            output::line(format_args!(
                "{}: {count} x {}",
                row.name(),
                output::escape(error)
            ))?;
        }
        for (kind, count) in row.api_requests() {
            let kind = output::escape(kind);
            output::line(format_args!(
                "{}: {count} x {kind} for each match",
                row.name()
            ))?;
        }
    }
    Ok(())
}
