//! The SDK over REST, and the liveness probes.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use futures::StreamExt;
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};
use stadion_api::{
    json, names,
    proto::{self, from_rest_body, sdk, sdk_beta as beta},
};
use stadion_planning::sdk::Wish;
use tonic::Status;

use crate::session::Session;

/// A ping is `{}`. Anything this long without a complete value in it is no ping.
const MAX_PING_BYTES: usize = 4096;

type Shared = State<Arc<Session>>;

pub fn router(session: &Arc<Session>) -> Router {
    let wish = |wish| post(async move |session, body| request(session, body, |_: sdk::Empty| wish));
    let reserve = |duration: sdk::Duration| Wish::Reserve { seconds: duration.seconds };
    Router::new()
        .route("/ready", wish(Wish::Ready))
        .route("/allocate", wish(Wish::Allocate))
        .route("/shutdown", wish(Wish::Shutdown))
        .route("/reserve", post(async move |session, body| request(session, body, reserve)))
        .route("/health", post(health))
        .route("/gameserver", get(async |State(session): Shared| Json(game_server_json(&session.game_server()))))
        .route("/watch/gameserver", get(watch))
        .route("/metadata/label", put(set_label))
        .route("/metadata/annotation", put(set_annotation))
        .route("/v1beta1/counters/{name}", get(get_counter).patch(update_counter))
        .route("/v1beta1/lists/{name}", get(get_list).patch(update_list).post(edit_list))
        .fallback(async || failure(&Status::not_found("Not Found")))
        .method_not_allowed_fallback(async || failure(&Status::unimplemented("Method Not Allowed")))
        .with_state(session.clone())
}

pub fn probes(session: &Arc<Session>) -> Router {
    let game_health = async |State(session): Shared| {
        if session.probe() { (StatusCode::OK, "ok") } else { (StatusCode::INTERNAL_SERVER_ERROR, "no health pings") }
    };
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route(names::GAME_HEALTH_PATH, get(game_health))
        .with_state(session.clone())
}

fn failure(status: &Status) -> Response {
    let (code, body) = proto::rest_failure(status);
    (code, Json(body)).into_response()
}

fn reply(result: Result<impl Serialize, Status>) -> Response {
    result.map_or_else(|status| failure(&status), |message| Json(message).into_response())
}

/// Clients expect `null` for an unset message, which the generated code leaves out.
fn game_server_json(server: &sdk::GameServer) -> Value {
    let mut value = json::encode(server);
    json::set_default(&mut value["status"]["players"], Value::Null);
    value
}

fn request<M>(State(session): Shared, body: Bytes, wish: impl FnOnce(M) -> Wish) -> Response
where
    M: serde::de::DeserializeOwned + Default,
{
    reply(from_rest_body(&body).map(|message| session.request(wish(message))).map(|()| sdk::Empty {}))
}

/// Each JSON value in the body is a ping, counted as it arrives.
async fn health(State(session): Shared, body: Body) -> Response {
    let (mut chunks, mut unread, mut has_pinged) = (body.into_data_stream(), Vec::new(), false);
    while let Some(Ok(chunk)) = chunks.next().await {
        unread.extend_from_slice(&chunk);
        let mut values = serde_json::Deserializer::from_slice(&unread).into_iter::<IgnoredAny>();
        while let Some(Ok(_)) = values.next() {
            session.ping();
            has_pinged = true;
        }
        unread.drain(..values.byte_offset());
        if unread.len() > MAX_PING_BYTES {
            break;
        }
    }
    let is_valid = has_pinged && unread.trim_ascii().is_empty();
    reply(
        is_valid
            .then_some(sdk::Empty {})
            .ok_or_else(|| Status::invalid_argument("a ping needs a JSON body, such as {}")),
    )
}

async fn watch(State(session): Shared) -> Response {
    let line = |server| Ok::<_, Infallible>(format!("{}\n", json!({"result": game_server_json(&server)})));
    ([(header::CONTENT_TYPE, "application/json")], Body::from_stream(session.watch().map(line))).into_response()
}

async fn set_label(State(session): Shared, body: Bytes) -> Response {
    reply(from_rest_body(&body).and_then(|pair| session.set_label(pair)))
}

async fn set_annotation(State(session): Shared, body: Bytes) -> Response {
    reply(from_rest_body(&body).and_then(|pair| session.set_annotation(pair)))
}

async fn get_counter(State(session): Shared, Path(name): Path<String>) -> Response {
    reply(session.counter(name))
}

async fn update_counter(State(session): Shared, Path(name): Path<String>, body: Bytes) -> Response {
    reply(
        from_rest_body(&body).and_then(|update| session.update_counter(beta::CounterUpdateRequest { name, ..update })),
    )
}

async fn get_list(State(session): Shared, Path(name): Path<String>) -> Response {
    reply(session.list(name))
}

/// The body's keys are the field mask.
async fn update_list(State(session): Shared, Path(name): Path<String>, body: Bytes) -> Response {
    reply(from_rest_body(&body).and_then(|list| {
        let mask: Vec<_> = from_rest_body::<Map<String, Value>>(&body)?.into_iter().map(|(key, _)| key).collect();
        session.update_list(beta::List { name, ..list }, &mask)
    }))
}

async fn edit_list(State(session): Shared, Path(target): Path<String>, body: Bytes) -> Response {
    reply(from_rest_body(&body).and_then(|beta::AddListValueRequest { value, .. }| match target.rsplit_once(':') {
        Some((name, "addValue")) => session.add_value(name.into(), value),
        Some((name, "removeValue")) => session.remove_value(name.into(), value),
        _ => Err(Status::not_found("Not Found")),
    }))
}
