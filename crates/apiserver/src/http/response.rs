//! Responses that send stored JSON as it is, without parsing it.

use std::{convert::Infallible, iter, sync::Arc};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, stream};
use stadion_api::kinds::Kind;

use crate::store::Record;

/// A response whose body is already JSON.
pub(super) fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

/// A body that is sent chunk by chunk, as the client reads it.
pub(super) fn streaming_body(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

/// A list such as a `GameServerList`. It is streamed one record at a time, so that many
/// lists at once cost no copies of the store.
pub(super) fn list_response(kind: Kind, records: Vec<Arc<Record>>, revision: u64) -> Response {
    page_response(kind, records, revision, None)
}

/// One page of a list. `continue_token` must need no escaping in JSON.
pub(super) fn page_response(
    kind: Kind,
    records: Vec<Arc<Record>>,
    revision: u64,
    continue_token: Option<&str>,
) -> Response {
    let api_version = kind.api_version();
    let continue_field = match continue_token {
        Some(token) => format!(r#","continue":"{token}""#),
        None => String::new(),
    };
    let opening = format!(
        concat!(
            r#"{{"apiVersion":"{}","kind":"{}List","#,
            r#""metadata":{{"resourceVersion":"{}"{}}},"items":["#,
        ),
        api_version, kind, revision, continue_field,
    );
    // Every item gets a comma before it, and the first comma is skipped.
    let items = records
        .into_iter()
        .flat_map(|record| [Bytes::from(","), record.json()])
        .skip(1);

    let chunks = iter::once(Bytes::from(opening))
        .chain(items)
        .chain(iter::once(Bytes::from("]}")));
    json_response(streaming_body(stream::iter(chunks)))
}
