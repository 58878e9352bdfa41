//! Watches Pods, gives each a worker, and passes its changes on to that worker.

use std::{
    collections::{HashMap, HashSet},
    mem,
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use jiff::Timestamp;
use stadion_api::{
    meta::{Object, ObjectKey, Time},
    names::ALL_NAMESPACES,
    pod::Pod,
};
use stadion_runtime::api_client::{ApiClient, WatchEvent, WatchFilter};
use tokio::{sync::watch, task::JoinSet};
use tracing::Instrument;

use super::{
    adoption::AdoptionGuard,
    clean_up::{self, Disposal},
    context::NodeContext,
    orphans::OrphanFinder,
    pod_worker::PodWorker,
};

/// Holds the newest version of a Pod for its worker.
///
/// A Pod that is gone is passed on as one that is being deleted. A closed channel must never mean
/// that, because every channel closes when the engine stops, a moment before the workers do.
type PodSender = watch::Sender<Arc<Pod>>;

/// What a listing has brought so far.
#[derive(Default)]
struct Listing {
    pods: Vec<Pod>,
    /// The Pods that exist but could not be decoded.
    unreadable: HashSet<ObjectKey>,
}

pub struct Dispatcher {
    context: Arc<NodeContext>,
    workers: HashMap<ObjectKey, PodSender>,
    tasks: JoinSet<()>,
    orphans: OrphanFinder,
    /// Held until the first listing has been dispatched.
    adoption: Option<AdoptionGuard>,
}

impl Dispatcher {
    /// `inherited_folders` are the uids of the Pod folders that the engine found at its start.
    pub fn new(
        context: Arc<NodeContext>,
        inherited_folders: Vec<String>,
        adoption: AdoptionGuard,
    ) -> Self {
        Self {
            context,
            workers: HashMap::new(),
            tasks: JoinSet::new(),
            orphans: OrphanFinder::new(inherited_folders),
            adoption: Some(adoption),
        }
    }

    pub async fn run(mut self) {
        let pods = ApiClient::<Pod>::new(&self.context.client);
        let mut events = pin!(pods.watch(ALL_NAMESPACES, WatchFilter::default()));
        let mut listing = Listing::default();
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                Some(result) = self.tasks.join_next() => {
                    // Nothing would report on that worker's Pod or stop it. Passing the panic on
                    // ends the engine, and the next one adopts the Pod.
                    result.expect("a Pod's task does not panic");
                    continue;
                }
            };
            let Some(event) = event else {
                return;
            };

            match event {
                WatchEvent::ListStarted => listing = Listing::default(),
                WatchEvent::Listed(pod) => listing.pods.push(pod),
                WatchEvent::Unreadable(key) => {
                    listing.unreadable.insert(key);
                }
                WatchEvent::ListEnded { .. } => self.dispatch_listing(mem::take(&mut listing)),
                WatchEvent::Changed(pod) => {
                    let orphans = self.orphans.on_change(&pod);
                    self.remove_orphaned_folders(orphans);
                    self.dispatch(pod, None);
                }
                WatchEvent::Deleted { key, .. } => {
                    let orphans = self.orphans.on_deletion(&key);
                    self.remove_orphaned_folders(orphans);
                    if let Some(worker) = self.workers.remove(&key) {
                        mark_deleted(&worker);
                    }
                }
            }
        }
    }

    /// The first listing is steps 2 and 3 of [adoption](super::adoption).
    fn dispatch_listing(&mut self, mut listing: Listing) {
        self.delete_unlisted_pods(&listing);
        let orphans = self.orphans.on_listing(&listing.pods, listing.unreadable);
        self.remove_orphaned_folders(orphans);

        // Launched Pods go first, to take their ports and descriptors back before new ones ask.
        let data_folder = &self.context.data_folder;
        let is_new = |pod: &Pod| !data_folder.pod_folder(pod.uid()).launch_file().exists();
        listing.pods.sort_by_cached_key(is_new);

        let adoption = self.adoption.take();
        for pod in listing.pods {
            self.dispatch(pod, adoption.clone());
        }
    }

    /// Tells the workers whose Pods were deleted while the watch was down.
    fn delete_unlisted_pods(&mut self, listing: &Listing) {
        let listed: HashSet<_> = listing.pods.iter().map(Object::key).collect();
        let unlisted = self
            .workers
            .extract_if(|key, _| !listed.contains(key) && !listing.unreadable.contains(key));
        for (_, worker) in unlisted {
            mark_deleted(&worker);
        }
    }

    fn remove_orphaned_folders(&mut self, uids: HashSet<String>) {
        for uid in uids {
            let folder = self.context.data_folder.pod_folder(&uid);
            // Nothing says any longer whether the server had a match, so its files are kept.
            let archive = self.context.archive.clone();
            self.tasks.spawn(clean_up::stop_and_dispose(
                archive,
                folder,
                Disposal::Archive,
            ));
        }
    }

    /// Sends a Pod to its worker, or starts a worker for it.
    fn dispatch(&mut self, pod: Pod, adoption: Option<AdoptionGuard>) {
        let key = pod.key();
        let pod = Arc::new(pod);
        if let Some(worker) = self.workers.get(&key)
            && worker.borrow().uid() == pod.uid()
        {
            worker.send_replace(pod);
            return;
        }

        let (sender, updates) = watch::channel(pod);
        let worker = PodWorker::new(self.context.clone(), updates, adoption);
        let span = tracing::debug_span!("pod_worker", pod = %key);
        self.tasks.spawn(worker.run().instrument(span));

        // An earlier Pod of the same name must be gone.
        if let Some(earlier) = self.workers.insert(key, sender) {
            mark_deleted(&earlier);
        }
    }
}

fn mark_deleted(worker: &PodSender) {
    worker.send_modify(|pod| {
        let metadata = &mut Arc::make_mut(pod).metadata;
        metadata
            .deletion_timestamp
            .get_or_insert(Time(Timestamp::now()));
    });
}
