//! The verbs `get` and `list`.

use axum::{
    Json,
    response::{IntoResponse, Response},
};

use super::{
    pages,
    request::ResourceRequest,
    response::{json_response, list_response},
    scale,
    table::TableFormat,
};
use crate::{api_error::ApiError, registry::Registry, store::Snapshot};

/// Returns one object, its `Scale`, or a table of one row. The status subresource is the whole
/// object.
pub(super) fn get(registry: &Registry, request: &ResourceRequest) -> Result<Response, ApiError> {
    let record = registry.get(&request.target())?;
    if request.is_scale() {
        return Ok(Json(scale::from_object(request.kind, &record.to_object())).into_response());
    }
    Ok(match TableFormat::requested_by(request) {
        Some(table) => Json(table.render_one(&record)).into_response(),
        None => json_response(record.json()),
    })
}

/// Returns the matching objects, or one page of them.
///
/// A table ignores `limit`, as the protocol allows, because its rows may be sorted by time. So does
/// a list at an exact revision.
pub(super) fn list(registry: &Registry, request: &ResourceRequest) -> Result<Response, ApiError> {
    let query = &request.query;
    let table = TableFormat::requested_by(request);
    let is_exact = query.resource_version_match == "Exact";
    let is_paged = query.limit > 0 || !query.r#continue.is_empty();
    if is_paged && table.is_none() && !is_exact {
        return pages::list(registry, request);
    }

    let kind = request.kind;
    let Snapshot { records, revision } = registry.store(kind).list(kind, &request.filter()?);

    // The store cannot list as of an earlier revision.
    if is_exact && query.resource_version != revision.to_string() {
        return Err(ApiError::expired(&query.resource_version));
    }

    Ok(match table {
        Some(table) => Json(table.render(&records, revision)).into_response(),
        None => list_response(kind, records, revision),
    })
}
