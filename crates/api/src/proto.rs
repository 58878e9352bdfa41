//! The gRPC services and their JSON mapping, generated from `proto/`.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tonic::{Code, Status};

macro_rules! generated {
    ($module:ident, $package:literal) => {
        #[allow(clippy::all)]
        pub mod $module {
            include!(concat!(env!("OUT_DIR"), "/", $package, ".rs"));
            include!(concat!(env!("OUT_DIR"), "/", $package, ".serde.rs"));
        }
    };
}

generated!(sdk, "agones.dev.sdk");
generated!(sdk_beta, "agones.dev.sdk.beta");
generated!(allocation, "allocation");
generated!(processor, "stadion.processor");

pub use pbjson_types::{FieldMask, Int64Value, StringValue};

/// Reads a REST body as a message. An empty body and `null` fields mean "unset".
pub fn from_rest_body<M: DeserializeOwned + Default>(body: &[u8]) -> Result<M, Status> {
    if body.trim_ascii().is_empty() {
        return Ok(M::default());
    }
    let mut value: Value = serde_json::from_slice(body).map_err(|error| Status::invalid_argument(error.to_string()))?;
    crate::json::drop_nulls(&mut value);
    crate::json::decode(&value).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// The HTTP status and body with which REST clients expect a gRPC failure.
pub fn rest_failure(status: &Status) -> (http::StatusCode, Value) {
    use http::StatusCode as Http;
    let code = match status.code() {
        Code::InvalidArgument => Http::BAD_REQUEST,
        Code::NotFound => Http::NOT_FOUND,
        Code::Aborted => Http::CONFLICT,
        Code::ResourceExhausted => Http::TOO_MANY_REQUESTS,
        Code::Unimplemented => Http::NOT_IMPLEMENTED,
        Code::Unavailable => Http::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => Http::GATEWAY_TIMEOUT,
        _ => Http::INTERNAL_SERVER_ERROR,
    };
    (code, json!({"code": status.code() as i32, "message": status.message(), "details": []}))
}
