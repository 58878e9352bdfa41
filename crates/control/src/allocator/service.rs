//! The allocator's own API: gRPC and REST, which may share a port.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    response::{IntoResponse, Response},
    routing::post,
};
use stadion_api::{
    allocation::AllocationState,
    kinds::Kind,
    names,
    proto::{
        self,
        allocation::{
            AllocationRequest, AllocationResponse,
            allocation_service_server::{AllocationService, AllocationServiceServer},
        },
    },
};
use tonic::{Request, Status, service::Routes};

use super::{AllocationError, Allocator, MAX_REQUEST_BYTES, convert};

pub async fn grpc(allocator: Allocator) -> Router {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<AllocationServiceServer<Allocator>>().await;
    let service = AllocationServiceServer::new(allocator).max_decoding_message_size(MAX_REQUEST_BYTES);
    Routes::new(service).add_service(health_service).into_axum_router().reset_fallback()
}

pub fn rest(allocator: Allocator) -> Router {
    Router::new()
        .route("/gameserverallocation", post(allocate_over_rest))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(allocator)
}

#[tonic::async_trait]
impl AllocationService for Allocator {
    async fn allocate(
        &self,
        request: Request<AllocationRequest>,
    ) -> Result<tonic::Response<AllocationResponse>, Status> {
        allocate(self, request.into_inner()).await.map(tonic::Response::new)
    }
}

async fn allocate_over_rest(State(allocator): State<Allocator>, body: Bytes) -> Response {
    match async { allocate(&allocator, proto::from_rest_body(&body)?).await }.await {
        Ok(response) => Json(response).into_response(),
        Err(status) => {
            let (code, body) = proto::rest_failure(&status);
            (code, Json(body)).into_response()
        }
    }
}

async fn allocate(allocator: &Allocator, mut request: AllocationRequest) -> Result<AllocationResponse, Status> {
    let namespace = std::mem::take(&mut request.namespace);
    let namespace = if namespace.is_empty() { names::DEFAULT_NAMESPACE } else { &namespace };
    let status =
        allocator.allocate(namespace, convert::spec(request, allocator.gates)).await.map_err(|error| match error {
            AllocationError::Invalid(problems) => {
                Status::invalid_argument(problems.into_status(Kind::GameServerAllocation, "").message)
            }
            AllocationError::Overloaded | AllocationError::Stopping => Status::unavailable(error.to_string()),
            AllocationError::TimedOut => Status::deadline_exceeded(error.to_string()),
            AllocationError::NotStored(_) => Status::unknown(error.to_string()),
        })?;
    match status.state {
        AllocationState::Allocated => Ok(convert::response(status)),
        AllocationState::UnAllocated => Err(Status::resource_exhausted("there is no available GameServer to allocate")),
        AllocationState::Contention => Err(Status::aborted("too many concurrent requests have overwhelmed the system")),
    }
}
