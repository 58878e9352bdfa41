//! A Pod's log subresource. It reads the files that the Pod's supervisor writes, and follows them
//! by polling. The logs in the archive are the same files, and take the same options.

use std::{io, os::unix::fs::MetadataExt, sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use stadion_api::{
    kinds::Kind,
    meta::{Object, ObjectKey},
    pod::{ContainerStatus, Pod},
};
use stadion_archive::ServerFiles;
use stadion_host::folder::LogFiles;
use tokio::{
    fs::{self, File},
    io::AsyncReadExt,
};

use super::{
    request::{ResourceRequest, parse_query},
    response::streaming_body,
    state::ServerState,
};
use crate::{api_error::ApiError, registry::Registry, store::ObjectRef};

/// How often a followed log is checked for new lines.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// Kubernetes' `PodLogOptions`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LogOptions {
    pub container: String,
    follow: bool,
    pub previous: bool,
    timestamps: bool,
    tail_lines: Option<usize>,
    limit_bytes: Option<usize>,
    since_seconds: Option<u32>,
    since_time: Option<Timestamp>,
}

pub(super) async fn serve(
    state: &ServerState,
    request: &ResourceRequest<'_>,
) -> Result<Response, ApiError> {
    let options: LogOptions = parse_query(request.head)?;
    let pod = read_pod(&state.registry, request.target().key)?;
    let container = choose_container(&pod, &options.container)?;
    let filter = LineFilter::new(&options);

    let folder = state.folder.as_ref().ok_or_else(ApiError::path_not_found)?;
    let files = folder
        .pod_folder(pod.uid())
        .log_files(&container, options.previous);
    let Ok(file) = File::open(&files.current).await else {
        let explanation = explain_missing_log(&pod, &container, &options);
        return Err(ApiError::bad_request(explanation));
    };
    let older_lines = fs::read(&files.rotated).await.unwrap_or_default();

    let reader = LogReader {
        registry: state.registry.clone(),
        pod,
        container,
        follows: options.follow && !options.previous,
        filter,
        files,
        file,
        unsent: older_lines,
        is_done: false,
    };
    let body = streaming_body(reader.into_stream());
    Ok(([(header::CONTENT_TYPE, "text/plain")], body).into_response())
}

/// Returns the log of a server that may be gone. This blocks while it reads the disk.
pub(super) fn read_archived(
    files: &ServerFiles,
    options: &LogOptions,
) -> Result<Vec<u8>, ApiError> {
    let server = &files.server;
    let container = match options.container.as_str() {
        "" => &server.game_container,
        named => named,
    };
    // As in `choose_container`, the name becomes part of a path.
    if !server.containers.iter().any(|name| name == container) {
        return Err(ApiError::bad_request(format!(
            "choose a container of pod {}: one of {:?}",
            server.name, server.containers
        )));
    }

    let log = files.folder.log_files(container, options.previous);
    let mut text = std::fs::read(&log.rotated).unwrap_or_default();
    let newest = std::fs::read(&log.current).map_err(|error| {
        let name = &server.name;
        ApiError::bad_request(format!(
            "container {container:?} of {name} has no such log: {error}"
        ))
    })?;
    text.extend(newest);

    let mut filter = LineFilter::new(options);
    filter.since = filter.since.max(files.since);
    filter.until = files.until;
    Ok(filter.apply(&text))
}

pub(super) fn read_pod(registry: &Registry, key: ObjectKey) -> Result<Pod, ApiError> {
    let target = ObjectRef {
        kind: Kind::Pod,
        key,
    };
    serde_json::from_slice(&registry.get(&target)?.json()).map_err(ApiError::bad_request)
}

/// Returns the container that the client named, or the Pod's only one if it named none.
///
/// The name becomes part of a path. Accepting only the Pod's own containers also keeps a request
/// from reaching outside the Pod's folder.
pub(super) fn choose_container(pod: &Pod, requested: &str) -> Result<String, ApiError> {
    let chosen = match pod.spec.containers.as_slice() {
        [only] if requested.is_empty() => only.name.as_str(),
        _ => requested,
    };
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let names: Vec<_> = containers
        .map(|container| container.name.as_str())
        .collect();
    if !names.contains(&chosen) {
        return Err(ApiError::bad_request(format!(
            "choose a container of pod {}: one of {names:?}",
            pod.name()
        )));
    }
    Ok(chosen.into())
}

pub(super) fn container_status<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerStatus> {
    pod.status
        .init_container_statuses
        .iter()
        .chain(&pod.status.container_statuses)
        .find(|status| status.name == container)
}

fn explain_missing_log(pod: &Pod, container: &str, options: &LogOptions) -> String {
    let subject = format!("container {container:?} in pod {:?}", pod.name());
    if options.previous {
        return format!("previous terminated {subject} not found");
    }
    if let Some(status) = container_status(pod, container)
        && let Some(waiting) = &status.state.waiting
    {
        return format!(
            "{subject} is waiting to start: {} {}",
            waiting.reason, waiting.message
        );
    }

    let mut conditions = pod.status.conditions.iter();
    match conditions.find(|condition| !condition.message.is_empty()) {
        Some(condition) => format!("{subject} is waiting to start: {}", condition.message),
        None => format!("{subject} has no log: it has not started, or it is simulated"),
    }
}

/// Reads one container's log for one response.
struct LogReader {
    registry: Arc<Registry>,
    /// The Pod as it was when the request arrived.
    pod: Pod,
    container: String,
    /// Whether to wait for new lines for as long as the container runs.
    follows: bool,
    filter: LineFilter,
    files: LogFiles,
    /// What `files.current` was when it was last opened.
    file: File,
    /// What has been read and not yet sent. It may end in the middle of a line.
    unsent: Vec<u8>,
    is_done: bool,
}

impl LogReader {
    fn into_stream(self) -> impl Stream<Item = Bytes> {
        stream::unfold(self, async |mut reader| match reader.next_chunk().await {
            Ok(Some(chunk)) => Some((chunk.into(), reader)),
            // The headers have been sent, so an error can only end the log.
            Ok(None) | Err(_) => None,
        })
    }

    /// Waits until there is something to send. Returns `None` at the end of the log.
    async fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        while !self.is_done {
            // The container's end is checked before the read, so its last lines are not missed.
            self.is_done = !self.follows || !self.is_container_running();
            self.read_new_bytes().await?;

            let lines = self.take_lines();
            let chunk = self.filter.apply(&lines);
            if self.filter.has_reached_limit() {
                self.is_done = true;
            }
            if !chunk.is_empty() {
                return Ok(Some(chunk));
            }

            let delay = if self.is_done {
                Duration::ZERO
            } else {
                POLL_PERIOD
            };
            tokio::time::sleep(delay).await;
        }
        Ok(None)
    }

    /// Reads to the end of the log, and moves on to the new file if the log has been rotated.
    async fn read_new_bytes(&mut self) -> io::Result<()> {
        // Rotation is checked before the read, so the last lines of the old file are not missed.
        let open_inode = self.file.metadata().await?.ino();
        let was_rotated = fs::metadata(&self.files.current)
            .await
            .is_ok_and(|current| current.ino() != open_inode);

        self.file.read_to_end(&mut self.unsent).await?;
        if was_rotated {
            self.file = File::open(&self.files.current).await?;
            self.file.read_to_end(&mut self.unsent).await?;
        }
        Ok(())
    }

    /// Takes the complete lines from `unsent`, or all of it if no more will be read.
    fn take_lines(&mut self) -> Vec<u8> {
        let end = if self.is_done {
            self.unsent.len()
        } else {
            let last_newline = self.unsent.iter().rposition(|byte| *byte == b'\n');
            last_newline.map_or(0, |index| index + 1)
        };
        self.unsent.drain(..end).collect()
    }

    /// A container that has yet to start, or is waiting to restart, also counts as running.
    fn is_container_running(&self) -> bool {
        let Ok(pod) = read_pod(&self.registry, self.pod.key()) else {
            return false;
        };
        let has_terminated = container_status(&pod, &self.container)
            .is_some_and(|status| status.state.terminated.is_some());
        pod.uid() == self.pod.uid() && !pod.status.phase.is_terminal() && !has_terminated
    }
}

/// Applies the options that select and shorten lines, across all the chunks of one response.
struct LineFilter {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    keeps_timestamps: bool,
    /// Only the first read is cut to its tail, so this is `None` afterwards.
    tail_lines: Option<usize>,
    /// What is left of `limitBytes`.
    bytes_left: Option<usize>,
}

impl LineFilter {
    fn new(options: &LogOptions) -> Self {
        let relative_start = options
            .since_seconds
            .map(|seconds| Timestamp::now() - SignedDuration::from_secs(seconds.into()));
        Self {
            since: options.since_time.or(relative_start),
            until: None,
            keeps_timestamps: options.timestamps,
            tail_lines: options.tail_lines,
            bytes_left: options.limit_bytes,
        }
    }

    fn apply(&mut self, text: &[u8]) -> Vec<u8> {
        let lines: Vec<_> = text
            .split_inclusive(|byte| *byte == b'\n')
            .filter_map(|line| self.filter_line(line))
            .collect();
        let first = match self.tail_lines.take() {
            Some(count) => lines.len().saturating_sub(count),
            None => 0,
        };

        let mut chunk = lines[first..].concat();
        if let Some(bytes_left) = &mut self.bytes_left {
            chunk.truncate(*bytes_left);
            *bytes_left -= chunk.len();
        }
        chunk
    }

    /// The part of a line to send, if any. A line without a timestamp is sent as it is.
    fn filter_line<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let Some((time, message)) = split_timestamp(line) else {
            return Some(line);
        };
        let is_too_old = self.since.is_some_and(|since| time < since);
        let is_too_new = self.until.is_some_and(|until| time >= until);
        if is_too_old || is_too_new {
            return None;
        }
        Some(if self.keeps_timestamps { line } else { message })
    }

    fn has_reached_limit(&self) -> bool {
        self.bytes_left == Some(0)
    }
}

/// Splits a line into the time that the supervisor put before it, and the container's own output.
fn split_timestamp(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let space = line.iter().position(|byte| *byte == b' ')?;
    let time = str::from_utf8(&line[..space]).ok()?.parse().ok()?;
    Some((time, &line[space + 1..]))
}
