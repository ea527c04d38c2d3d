//! Prints the live figures as a table.

use std::cmp::Reverse;
use std::fmt;

use vramtrace_format::Bytes;
use vramtrace_text::words;

use super::types::{Stats, TagStats};

const TAGS_IN_TABLE: usize = 20;

impl fmt::Display for Stats {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        lines
            .extend(self.is_simulated.then(|| "SIMULATED: these figures do not come from a GPU.".to_owned()));
        lines
            .extend(self.has_earlier_memory.then(|| {
                "MID-RUN: these figures leave out the blocks from before the recording.".to_owned()
            }));
        lines.extend(self.devices.is_empty().then(|| "No GPU has been used.".to_owned()));
        for device in &self.devices {
            let title =
                format!("GPU {}: {}", device.index, device.name.as_deref().unwrap_or("unknown model"));
            table(
                &mut lines,
                title,
                [device.allocated_bytes, device.peak_bytes, device.blocks],
                &device.tags,
            );
            let [reserved, free, total] =
                [device.reserved_bytes, device.free_bytes, device.total_bytes].map(size);
            let [allocations, frees, failed] =
                [device.allocations, device.frees, device.failed_allocations].map(words::count);
            lines.push(format!("  Reserved: {reserved}. Free on the card: {free} of {total}."));
            lines
                .push(format!("  Allocations: {allocations}. Frees: {frees}. Failed allocations: {failed}."));
        }
        for inner in &self.sub_allocators {
            let (name, slabs) = (&inner.name, size(inner.slab_bytes));
            let title = match inner.device {
                Some(index) => format!("Tensors of {name} on GPU {index} (slabs: {slabs})"),
                None => format!("Sub-allocator {name} (slabs: {slabs})"),
            };
            table(&mut lines, title, [inner.allocated_bytes, inner.peak_bytes, inner.blocks], &inner.tags);
        }
        lines.extend(
            (self.pinned_host_bytes > 0)
                .then(|| format!("Pinned host memory: {}", size(Some(self.pinned_host_bytes)))),
        );
        formatter.write_str(&lines.into_iter().map(words::inert).collect::<Vec<_>>().join("\n"))
    }
}

fn table(lines: &mut Vec<String>, title: String, totals: [u64; 3], tags: &[TagStats]) {
    let row = |[allocated, peak, blocks]: [u64; 3], what: &str| {
        format!("{:>13}{:>13}{:>9}  {what}", size(Some(allocated)), size(Some(peak)), words::count(blocks))
    };
    lines.extend([title, format!("{:>13}{:>13}{:>9}", "Allocated", "Peak", "Blocks"), row(totals, "in all")]);
    let mut tags: Vec<_> = tags.iter().collect();
    tags.sort_by_key(|tag| Reverse((tag.allocated_bytes, tag.peak_bytes)));
    for tag in tags.iter().take(TAGS_IN_TABLE) {
        lines.push(row(
            [tag.allocated_bytes, tag.peak_bytes, tag.blocks],
            &format!("{}={}", tag.key, tag.value),
        ));
    }
    if tags.len() > TAGS_IN_TABLE {
        lines.push(format!("{:37}{}", "", words::counted((tags.len() - TAGS_IN_TABLE) as u64, "more tag")));
    }
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or("unknown".to_owned(), |bytes| words::bytes(Bytes(bytes)))
}
