//! The verbs `delete` and `deletecollection`.

use axum::{body::Body, response::Response};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use stadion_api::json;

use super::{
    body,
    request::{ResourceRequest, parse_query},
    response::{json_response, list_response},
};
use crate::{
    api_error::ApiError,
    registry::{DeleteOptions, Registry},
    store::Snapshot,
};

/// The fields of [`DeleteOptions`] that are read from the query of a request without a body.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteQuery {
    grace_period_seconds: Option<i64>,
    propagation_policy: Option<String>,
}

pub(super) async fn serve(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    body: Body,
) -> Result<Response, ApiError> {
    let options = parse_options(request, &body::read_bytes(body).await?)?;
    if request.is_collection() {
        return delete_collection(registry, request, &options).await;
    }
    let record = registry.delete(request.target(), &options).await?;
    Ok(json_response(record.json()))
}

/// Deletes the matching objects all at once, so that they share syncs, and returns them as a list.
async fn delete_collection(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    options: &DeleteOptions,
) -> Result<Response, ApiError> {
    let kind = request.kind;
    let Snapshot { records, revision } = registry.store(kind).list(kind, &request.filter()?);
    let deletions = records
        .iter()
        .map(|record| registry.delete(record.object_ref(), options));

    let mut deleted = Vec::new();
    for result in join_all(deletions).await {
        match result {
            Ok(record) => deleted.push(record),
            // Someone else has deleted the object since it was listed.
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(list_response(kind, deleted, revision))
}

/// Reads the options from the body, or from the query if the body is empty. A `dryRun` in the query
/// counts either way.
fn parse_options(request: &ResourceRequest, bytes: &[u8]) -> Result<DeleteOptions, ApiError> {
    let raw_options = if bytes.is_empty() {
        json::encode(&parse_query::<DeleteQuery>(request.head)?)
    } else {
        body::parse_object(request.content_type(), bytes)?
    };

    let mut options: DeleteOptions = json::decode(&raw_options).map_err(ApiError::bad_request)?;
    if request.write_options().is_dry_run {
        options.dry_run = Some(vec!["All".into()]);
    }
    Ok(options)
}
