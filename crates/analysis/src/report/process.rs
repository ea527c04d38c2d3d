//! What a process holds beside its heaps.

use vramtrace_format::{Bytes, ObjectKind};

use crate::{FailedCalls, ObjectPile, Site, Verdicts};

/// A process's driver objects of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectReport {
    pub kind: ObjectKind,
    pub created: u64,
    pub peak: u64,
    pub live: u64,
    pub peak_sites: Vec<Creator>,
    pub live_sites: Vec<Creator>,
    pub verdicts: Verdicts,
    pub failures: Vec<FailedCalls>,
}

impl ObjectReport {
    /// The worst of the lines that are proven to leak them.
    pub(crate) fn pile(&self) -> Option<ObjectPile> {
        let leak = self.verdicts.growing().next()?;
        // An object is a block of size one.
        Some(ObjectPile { kind: self.kind, count: leak.bytes.0, creator: leak.site.clone() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Creator {
    pub site: Site,
    pub count: u64,
}

/// At the last sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostReport {
    pub resident_bytes: Bytes,
    pub cgroup_used_bytes: Option<Bytes>,
    pub cgroup_limit_bytes: Option<Bytes>,
}
