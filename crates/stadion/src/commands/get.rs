//! `stadion get`. The server lays out the table, as it does for kubectl.

use anyhow::Result;
use kube::{
    Client,
    api::{GetParams, ListParams},
    core::Request,
};
use serde_json::{Value, json};
use stadion_api::{
    json::{items, text},
    remote::Remote,
};

use super::{
    output::{self, Format},
    target,
};

#[derive(clap::Args)]
pub struct Args {
    /// A kind, such as gameservers, gs or fleets, and any names
    #[arg(value_name = "KIND [NAME]", required = true)]
    words: Vec<String>,

    #[command(flatten)]
    namespace: target::Namespace,

    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Only objects with these labels, as in agones.dev/fleet=demo
    #[arg(short = 'l', long)]
    selector: Option<String>,

    /// Print whole objects instead of a table
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub async fn run(client: &Client, args: Args) -> Result<()> {
    let (kind, keys) = target::parse(&args.words, args.namespace.name())?;
    let spans_namespaces = args.all_namespaces && kind.is_namespaced() && keys.is_empty();
    let namespace = if spans_namespaces || !kind.is_namespaced() { "" } else { args.namespace.name() };
    let remote = Remote::<Value>::of_kind(client, kind);
    let fetch = async |name: Option<&str>| {
        let request = |to: Request| {
            let list = ListParams { label_selector: args.selector.clone(), ..ListParams::default() };
            let mut request = name.map_or_else(|| to.list(&list), |name| to.get(name, &GetParams::default()))?;
            if args.output.is_none() {
                let table = http::HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io");
                request.headers_mut().insert(http::header::ACCEPT, table);
            }
            Ok(request)
        };
        remote.call::<Value>(namespace, request).await
    };
    let mut replies = Vec::new();
    for name in if keys.is_empty() { vec![None] } else { keys.iter().map(|key| Some(key.name())).collect() } {
        replies.push(fetch(name).await?);
    }

    match (args.output, replies.as_slice()) {
        (Some(format), [only]) => format.print(only)?,
        (Some(format), _) => format.print(&json!({"apiVersion": "v1", "kind": "List", "items": replies}))?,
        (None, [only]) if items(&only["rows"]).is_empty() => {
            eprintln!(
                "No {} found{}.",
                kind.plural(),
                if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") }
            );
        }
        (None, tables) => print_tables(tables, spans_namespaces)?,
    }
    Ok(())
}

fn print_tables(tables: &[Value], shows_namespace: bool) -> std::io::Result<()> {
    let columns = items(&tables[0]["columnDefinitions"]).iter().enumerate();
    let columns: Vec<_> = columns.filter(|(_, column)| column["priority"] == 0).collect();
    let titles = columns.iter().map(|(_, column)| text(&column["name"]).to_uppercase());
    let cells = |row: &Value| {
        let cell = |value: &Value| if value.is_number() { value.to_string() } else { text(value).into() };
        let namespace = shows_namespace.then(|| cell(&row["object"]["metadata"]["namespace"]));
        namespace.into_iter().chain(columns.iter().map(|(index, _)| cell(&row["cells"][index]))).collect()
    };
    let titles = shows_namespace.then(|| "NAMESPACE".into()).into_iter().chain(titles).collect();
    output::table(titles, tables.iter().flat_map(|table| items(&table["rows"])).map(cells))
}
