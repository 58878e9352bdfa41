//! The verbs `create` and `update`, and the binding of a Pod to a node.

use axum::{
    Json,
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use stadion_api::{field::FieldErrors, json::str_or_empty};

use super::{
    body,
    request::{ResourceRequest, Subresource},
    response::json_response,
    scale,
};
use crate::{
    api_error::ApiError,
    registry::{FieldValidation, Registry, UpdateScope, Written, check_uid},
};

/// A response has at most this many warnings.
const MAX_WARNINGS: usize = 20;
/// A warning is cut at this length, because it may quote a name of any length.
const MAX_WARNING_CHARS: usize = 2000;
/// A warning quotes at most this much of a field's path.
const MAX_WARNING_PATH_CHARS: usize = 200;

/// Handles a POST to a collection.
pub(super) async fn create(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    body: Body,
) -> Result<Response, ApiError> {
    let object = body::read_object(request.content_type(), body).await?;
    if has_resource_version(&object) {
        return Err(ApiError::bad_request(
            "resourceVersion should not be set on objects to be created",
        ));
    }

    let written = registry
        .create(
            request.kind,
            request.namespace,
            object,
            request.write_options(),
        )
        .await?;
    Ok((StatusCode::CREATED, written_response(request, written)).into_response())
}

/// Handles a PUT.
pub(super) async fn replace(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    body: Body,
) -> Result<Response, ApiError> {
    let object = body::read_object(request.content_type(), body).await?;

    // As on Kubernetes, a custom resource cannot be replaced unconditionally.
    let needs_resource_version = !request.kind.is_built_in() && !request.is_scale();
    if needs_resource_version && !has_resource_version(&object) {
        let missing_version = 0;
        let mut errors = FieldErrors::default();
        errors.invalid(
            "metadata.resourceVersion",
            missing_version,
            "must be specified for an update",
        );
        return Err(ApiError::invalid(request.kind, request.name, errors));
    }

    update(registry, request, |_current| Ok(object.clone())).await
}

fn has_resource_version(object: &Value) -> bool {
    !str_or_empty(&object["metadata"]["resourceVersion"]).is_empty()
}

/// Applies `edit` to what the URL names: the object, its status or its `Scale`. PUT and every
/// type of patch end here. `edit` may be called more than once: see [`Registry::update`].
pub(super) async fn update(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    edit: impl Fn(Value) -> Result<Value, ApiError>,
) -> Result<Response, ApiError> {
    let scope = match request.subresource {
        Some(Subresource::Scale) => UpdateScope::Internal,
        Some(Subresource::Status) => UpdateScope::Status,
        _ => UpdateScope::Object,
    };
    let edit_object = |object: Value| {
        if request.is_scale() {
            let edited_scale = edit(scale::from_object(request.kind, &object))?;
            scale::apply(request.kind, object, &edited_scale)
        } else {
            edit(object)
        }
    };

    let written = registry
        .update(
            request.target(),
            scope,
            request.write_options(),
            edit_object,
        )
        .await?;
    Ok(written_response(request, written))
}

fn written_response(request: &ResourceRequest, written: Written) -> Response {
    let mut response = if request.is_scale() {
        let scale = scale::from_object(request.kind, &written.record.to_object());
        Json(scale).into_response()
    } else {
        json_response(written.record.json())
    };

    let mut warnings = written.warnings;
    if !request.is_scale() && request.write_options().field_validation != FieldValidation::Ignore {
        let paths = written.unknown_fields.iter().take(MAX_WARNINGS);
        warnings.extend(paths.map(|path| unknown_field_warning(path)));
    }
    for text in warnings.iter().take(MAX_WARNINGS) {
        if let Some(warning) = warning_header(text) {
            response.headers_mut().append(header::WARNING, warning);
        }
    }
    response
}

fn unknown_field_warning(path: &str) -> String {
    let path: String = path.chars().take(MAX_WARNING_PATH_CHARS).collect();
    format!("unknown field {path:?}")
}

/// The value of a `Warning` header that kubectl prints: the code 299, no agent, and a quoted text.
fn warning_header(text: &str) -> Option<HeaderValue> {
    let text: String = text.chars().take(MAX_WARNING_CHARS).collect();
    HeaderValue::try_from(format!("299 - {text:?}")).ok()
}

/// Handles a POST to a Pod's binding subresource, by which a scheduler assigns the Pod to a node.
pub(super) async fn bind(
    registry: &Registry,
    request: &ResourceRequest<'_>,
    body: Body,
) -> Result<Response, ApiError> {
    let binding = body::read_object(request.content_type(), body).await?;
    let assign_node = |mut pod: Value| {
        check_uid(
            request.kind,
            &pod,
            str_or_empty(&binding["metadata"]["uid"]),
        )?;
        let is_assigned = !str_or_empty(&pod["spec"]["nodeName"]).is_empty();
        let is_deleting = pod["metadata"].get("deletionTimestamp").is_some();
        if is_assigned || is_deleting {
            let cause = "it is already assigned to a node, or being deleted";
            return Err(ApiError::conflict(request.kind, request.name, cause));
        }

        pod["spec"]["nodeName"] = binding["target"]["name"].clone();
        pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}]);
        Ok(pod)
    };
    let options = request.write_options();
    registry
        .update(
            request.target(),
            UpdateScope::Internal,
            options,
            assign_node,
        )
        .await?;

    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Success",
        "code": StatusCode::CREATED.as_u16(),
    });
    Ok((StatusCode::CREATED, Json(status)).into_response())
}
