//! What the API server calls: the admission webhooks, and the aggregated API that serves GameServerAllocation.

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use stadion_api::{
    admission::{self, Rules},
    gates::Gates,
    json::{encode, text},
    kinds::Kind,
    schema::Schema,
};
use stadion_planning::autopilot;
use tokio::sync::watch;

use crate::{
    allocator::{Allocator, resource},
    certificates::AllowedNames,
    tls::Caller,
};

/// A review holds an object and the one that it replaces.
const MAX_REVIEW_BYTES: usize = 8 << 20;

pub fn router(
    rules: impl Into<Rules>,
    allocator: Allocator,
    api_server_names: watch::Receiver<AllowedNames>,
) -> Router {
    let rules = rules.into();
    const KIND: Kind = Kind::GameServerAllocation;
    let resources = json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": KIND.api_version(),
        "resources": [{
            "name": KIND.plural(),
            "singularName": KIND.singular(),
            "kind": KIND.name(),
            "shortNames": KIND.short_names(),
            "namespaced": true,
            "verbs": ["create"],
        }],
    });
    let open_api_2 =
        json!({"swagger": "2.0", "info": {"title": "Stadion", "version": stadion_api::VERSION}, "paths": {}});
    let aggregated = resource::router(allocator)
        .route(&format!("/apis/{}", KIND.api_version()), get(Json(resources)))
        // This makes the API server ask for the plain list above.
        .route("/apis", get(StatusCode::NOT_ACCEPTABLE))
        .route("/openapi/v2", get(Json(open_api_2)))
        .route("/openapi/v3", get(Json(json!({"paths": {}}))))
        .route_layer(middleware::from_fn_with_state(api_server_names, only_api_server));
    Router::new()
        .route(
            "/mutate",
            post(async move |Json(review)| answer(review, |kind, request| mutate(kind, request, rules.gates))),
        )
        .route(
            "/validate",
            post(async move |Json(review)| answer(review, |kind, request| validate(kind, request, rules))),
        )
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .merge(aggregated)
}

/// The API server has checked the user's right to allocate. Anyone else would skip that check.
async fn only_api_server(State(names): State<watch::Receiver<AllowedNames>>, request: Request, next: Next) -> Response {
    let refusal = match (request.extensions().get::<Caller>(), &*names.borrow()) {
        (Some(_), AllowedNames::Any) => None,
        (Some(caller), AllowedNames::Only(names)) if names.iter().any(|name| *name == *caller.common_name) => None,
        (Some(_), AllowedNames::Unreadable) => Some("the cluster's requestheader-allowed-names cannot be read\n"),
        _ => Some("call through the Kubernetes API server\n"),
    };
    match refusal {
        None => next.run(request).await,
        Some(reason) => (StatusCode::UNAUTHORIZED, reason).into_response(),
    }
}

fn answer(review: Value, decide: impl FnOnce(Kind, &Value) -> Value) -> Json<Value> {
    let request = &review["request"];
    let kind = Kind::of(text(&request["object"]["apiVersion"]), text(&request["object"]["kind"]));
    let mut response = kind.map_or(json!({"allowed": true}), |kind| decide(kind, request));
    response["uid"] = request["uid"].clone();
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}

fn mutate(kind: Kind, request: &Value, gates: Gates) -> Value {
    let mut object = request["object"].clone();
    if kind != Kind::Pod {
        Schema::of(kind).conform(&mut object);
    }
    // Pruning is left to the API server, which may be set to keep Pod fields that we do not know.
    let before = object.clone();
    if kind == Kind::Pod {
        autopilot::pass_ports_through(&mut object);
    } else {
        admission::mutate(kind, &mut object, request["operation"] == "CREATE", gates);
    }
    let patch = encode(&json_patch::diff(&before, &object)).to_string();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}

fn validate(kind: Kind, request: &Value, rules: Rules) -> Value {
    let (object, old) = (&request["object"], Some(&request["oldObject"]).filter(|old| !old.is_null()));
    let check = || {
        // What was once accepted must stay able to lose its finalizers.
        if old.is_none_or(|old| old["spec"] != object["spec"]) {
            Schema::of(kind).check_quantities(object)?;
            admission::validate(kind, object, old, rules)?;
        }
        admission::check_options(kind, object, old)
    };
    match check() {
        Ok(()) => json!({"allowed": true}),
        Err(problems) => {
            json!({"allowed": false, "status": problems.into_status(kind, text(&object["metadata"]["name"]))})
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_caller_is_refused_unless_the_allowed_names_can_be_read_and_admit_it() {
        for (setting, caller, expected) in [
            (r#"["front-proxy"]"#, Some("front-proxy"), 200),
            (r#"["front-proxy"]"#, Some("other"), 401),
            ("", Some("other"), 200),
            ("[]", Some("other"), 200),
            ("null", Some("other"), 200),
            ("[]", None, 401),
            ("front-proxy", Some("front-proxy"), 401),
            (r#"["front-proxy""#, Some("other"), 401),
            ("[1]", Some("other"), 401),
        ] {
            let (_, names) = watch::channel(AllowedNames::parse(setting));
            let guard = middleware::from_fn_with_state(names, only_api_server);
            let router = Router::new().route("/", get("ok")).route_layer(guard);
            let mut request = Request::new(Body::empty());
            if let Some(name) = caller {
                request.extensions_mut().insert(Caller { common_name: name.into() });
            }
            let status = router.oneshot(request).await.unwrap().status();
            assert_eq!(status.as_u16(), expected, "{caller:?} under {setting:?}");
        }
    }
}
