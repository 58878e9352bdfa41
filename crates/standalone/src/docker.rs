//! The few calls of the Docker API that Stadion makes, to Docker or Podman on this machine.

use std::{
    env, io,
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_URL_SAFE};
use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use stadion_api::json::{items, text};
use tokio::time::timeout;

/// On each container: the uid of its Pod.
pub(crate) const POD_LABEL: &str = "stadion.dev/pod-uid";
/// Podman may have to be started by its socket first.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Docker {
    socket: PathBuf,
    client: kube::Client,
}

/// Where to look for a container engine: the socket that `DOCKER_HOST` names, or else the usual ones.
pub fn usual_sockets() -> Vec<PathBuf> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(host) = variable("DOCKER_HOST") {
        return vec![host.trim_start_matches("unix://").into()];
    }
    let own = variable("XDG_RUNTIME_DIR").map(PathBuf::from);
    let rootless = own.iter().flat_map(|own| [own.join("docker.sock"), own.join("podman/podman.sock")]);
    ["/var/run/docker.sock".into()].into_iter().chain(rootless).chain(["/run/podman/podman.sock".into()]).collect()
}

pub(crate) fn escaped(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

impl Docker {
    pub(crate) fn at(socket: &Path) -> Self {
        Self { socket: socket.into(), client: crate::server::socket_client(socket.into()) }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// The first that answers, with its name and version. The error says what to do.
    pub async fn find(sockets: &[PathBuf]) -> Result<(Self, String), String> {
        let mut misses = Vec::new();
        for socket in sockets {
            let docker = Self::at(socket);
            let greet = async {
                crate::host::connect(socket)?;
                timeout(GREETING_TIMEOUT, docker.get("/version")).await?
            };
            let miss = match greet.await {
                Ok(version) => {
                    let is_podman = items(&version["Components"]).iter().any(|part| part["Name"] == "Podman Engine");
                    let name = format!("{} {}", if is_podman { "Podman" } else { "Docker" }, text(&version["Version"]));
                    return Ok((docker, name));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => " (this user may not use it)".into(),
                Err(error) => format!(" ({error})"),
            };
            misses.push(format!("{}{miss}", socket.display()));
        }
        Err(format!(
            "no container engine answers at {}: start Docker, or `systemctl enable --now podman.socket`",
            misses.join(", ")
        ))
    }

    /// Returns as soon as the reply begins. A 404 is [`io::ErrorKind::NotFound`], and nothing else is.
    async fn open(&self, request: http::request::Builder, body: Vec<u8>) -> io::Result<Body> {
        let request = request.body(body.into()).map_err(io::Error::other)?;
        let silence =
            |_| io::Error::other(format!("the container engine at {} does not answer", self.socket.display()));
        let (head, body) = self.client.send(request).await.map_err(silence)?.into_parts();
        if head.status.as_u16() < 400 {
            return Ok(body);
        }
        let refusal = read(body).await?;
        let kind = if head.status == StatusCode::NOT_FOUND { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
        Err(io::Error::new(kind, refusal["message"].as_str().unwrap_or(head.status.as_str()).trim()))
    }

    /// For the calls that last as long as a container does.
    pub(crate) async fn stream(&self, path: &str, body: &Value) -> io::Result<Body> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        self.open(Request::post(path).header(header::CONTENT_TYPE, "application/json"), body).await
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> io::Result<Value> {
        timeout(CALL_TIMEOUT, async { read(self.stream(path, body).await?).await }).await?
    }

    async fn call(&self, method: Method, path: &str) -> io::Result<Value> {
        let request = Request::builder().method(method).uri(path);
        timeout(CALL_TIMEOUT, async { read(self.open(request, Vec::new()).await?).await }).await?
    }

    pub(crate) async fn get(&self, path: &str) -> io::Result<Value> {
        self.call(Method::GET, path).await
    }

    /// `name` must be a well-formed reference.
    pub(crate) async fn has_image(&self, name: &str) -> io::Result<bool> {
        match self.get(&format!("/images/{name}/json")).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// `name` must have a tag or a digest, or every tag is pulled.
    pub(crate) async fn pull(&self, name: &str, login: &Value) -> io::Result<()> {
        let mut request = Request::post(format!("/images/create?fromImage={}", escaped(name)));
        if !login.is_null() {
            request = request.header("X-Registry-Auth", BASE64_URL_SAFE.encode(login.to_string()));
        }
        follow_progress(self.open(request, Vec::new()).await?).await
    }

    pub(crate) async fn import_empty_image(&self, name: &str) -> io::Result<()> {
        const EMPTY_TAR: [u8; 1024] = [0; 1024];
        let request = Request::post(format!("/images/create?fromSrc=-&repo={}", escaped(name)));
        timeout(CALL_TIMEOUT, async { follow_progress(self.open(request, EMPTY_TAR.into()).await?).await }).await?
    }

    /// Replaces any container of that name, and returns the new one's id.
    pub(crate) async fn create(&self, name: &str, body: &Value) -> io::Result<String> {
        self.remove(name).await?;
        Ok(text(&self.post(&format!("/containers/create?name={}", escaped(name)), body).await?["Id"]).into())
    }

    async fn remove(&self, container: &str) -> io::Result<()> {
        // Podman's removal would first ask it to stop, and wait. This fails if it is not running.
        let _ = self.post(&format!("/containers/{container}/kill"), &Value::Null).await;
        match self.call(Method::DELETE, &format!("/containers/{container}?force=true&v=true")).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// Removes a Pod's containers, and last the sandbox whose network they share.
    pub(crate) async fn remove_pod(&self, uid: &str) -> io::Result<()> {
        let filter = json!({"label": [format!("{POD_LABEL}={uid}")]}).to_string();
        let found = self.get(&format!("/containers/json?all=true&filters={}", escaped(&filter))).await?;
        let mut containers: Vec<_> = items(&found).iter().collect();
        containers.sort_by_key(|container| text(&container["Names"][0]).ends_with(uid));
        for container in containers {
            self.remove(text(&container["Id"])).await?;
        }
        Ok(())
    }
}

/// Null unless the reply is JSON.
pub(crate) async fn read(body: Body) -> io::Result<Value> {
    Ok(serde_json::from_slice(&body.collect().await.map_err(io::Error::other)?.to_bytes()).unwrap_or_default())
}

/// A failure comes as one of the reports, after a status of 200.
async fn follow_progress(body: Body) -> io::Result<()> {
    let reports = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let mut reports = serde_json::Deserializer::from_slice(&reports).into_iter::<Value>().map_while(Result::ok);
    let failure =
        |report: Value| Some(report["errorDetail"]["message"].as_str().or(report["error"].as_str())?.to_owned());
    reports.find_map(failure).map_or(Ok(()), |message| Err(io::Error::other(message)))
}
