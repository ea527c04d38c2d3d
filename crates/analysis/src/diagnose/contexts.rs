//! Contexts beyond one for each GPU that the program allocates on.

use vramtrace_format::{Bytes, ObjectKind};

use crate::finding::Fact;
use crate::{Entry, Ledger, Recording, Report};

pub fn spare(recording: &Recording, report: &Report) -> Option<Fact> {
    let contexts = report.objects.iter().find(|objects| objects.kind == ObjectKind::Context)?;
    let (mut count, mut bytes, mut devices) = (0, Bytes(0), Vec::new());
    for (index, place) in recording.gpus() {
        let Some(most) = place.readings.series.with_last().max_by_key(|reading| reading.sample.contexts)
        else {
            continue;
        };
        let all = u64::from(most.sample.contexts);
        let spare = all.saturating_sub((place.allocated.count > 0).into());
        if spare > 0 {
            count += spare;
            bytes += Bytes((Ledger::new(most).at_least(Entry::Contexts).0 / all).saturating_mul(spare));
            devices.push(index);
        }
    }
    let creators = contexts.peak_sites.iter().map(|creator| (creator.site.clone(), creator.count)).collect();
    let allocates = report.devices.iter().any(|device| device.allocations > 0);
    (count > 0 && allocates).then_some(Fact::SpareContexts { count, bytes, devices, creators })
}
