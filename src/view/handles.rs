//! The files that are open through the view.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::OFlags;
use smallvec::SmallVec;

use super::{NodeId, Thread};
use crate::audit::Op;

/// One open of a file.
#[derive(Debug)]
pub struct Handle {
    pub id: u64,
    pub node: NodeId,
    pub file: File,
    pub flags: OFlags,
    /// What is served instead of the file's content.
    pub blanked: Option<Vec<u8>>,
}

impl Handle {
    pub fn writes(&self) -> bool {
        self.flags.intersects(OFlags::WRONLY | OFlags::RDWR)
    }
}

#[derive(Debug, Default)]
pub struct Handles {
    last: u64,
    by_node: HashMap<NodeId, SmallVec<[Arc<Handle>; 1]>>,
    retries: HashMap<Thread, Retry>,
}

/// An operation that was stale, and that the kernel will try once more.
#[derive(Debug)]
pub struct Retry {
    /// The node that was stale.
    pub node: NodeId,
    /// The file that the retry has looked up since.
    pub found: Option<(NodeId, OwnedFd)>,
    op: Op,
    since: Instant,
}

impl Handles {
    pub fn insert(
        &mut self, node: NodeId, file: File, flags: OFlags, blanked: Option<Vec<u8>>,
    ) -> Arc<Handle> {
        self.last += 1;
        let handle = Arc::new(Handle { id: self.last, node, file, flags, blanked });
        self.by_node.entry(node).or_default().push(handle.clone());
        handle
    }

    pub fn of(&self, node: NodeId) -> &[Arc<Handle>] {
        self.by_node.get(&node).map_or(&[], |handles| handles)
    }

    pub fn any_of(&self, node: NodeId) -> Option<Arc<Handle>> {
        self.of(node).first().cloned()
    }

    /// One handle of each open node.
    pub fn one_each(&self) -> Vec<Arc<Handle>> {
        self.by_node.values().filter_map(|handles| handles.first().cloned()).collect()
    }

    pub fn get(&self, node: NodeId, id: u64) -> Option<Arc<Handle>> {
        let handles = self.of(node);
        handles
            .binary_search_by_key(&id, |handle| handle.id)
            .ok()
            .map(|index| handles[index].clone())
    }

    pub fn remove(&mut self, node: NodeId, id: u64) -> Option<Arc<Handle>> {
        let handles = self.by_node.get_mut(&node)?;
        let handle = handles.remove(handles.binary_search_by_key(&id, |handle| handle.id).ok()?);
        if handles.is_empty() {
            self.by_node.remove(&node);
        }
        Some(handle)
    }

    pub fn expect_retry(&mut self, thread: Thread, op: Op, node: NodeId) {
        self.retries.insert(thread, Retry { node, found: None, op, since: Instant::now() });
    }

    pub fn is_retrying(&self, thread: Thread) -> bool {
        self.retries.contains_key(&thread)
    }

    pub fn hold_for_retry(&mut self, thread: Thread, node: NodeId, file: OwnedFd) {
        self.retries.entry(thread).and_modify(|retry| retry.found = Some((node, file)));
    }

    /// `Some` if this operation is a retry.
    pub fn take_retry(&mut self, thread: Thread, op: Op) -> Option<Retry> {
        self.retries.get(&thread).filter(|retry| retry.op == op)?;
        self.retries.remove(&thread)
    }

    /// Forgets the retries that never came, and says whether any is still awaited.
    pub fn abandon_retries(&mut self) -> bool {
        self.retries.retain(|_, retry| retry.since.elapsed() < Duration::from_millis(500));
        !self.retries.is_empty()
    }
}
