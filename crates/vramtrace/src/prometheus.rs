//! The live figures in Prometheus's text format.

use std::collections::BTreeMap;

use vramtrace_format::Tag;
use vramtrace_recorder::labels::tags::{MAX_VALUES, is_pinned};
use vramtrace_text::exposition::{self, Exposition, label};

use crate::stats::{DeviceStats, Stats, SubAllocatorStats, TagStats, stats};

/// The `Content-Type` to serve [`prometheus`] with.
pub const PROMETHEUS_CONTENT_TYPE: &str = exposition::CONTENT_TYPE;

/// The live figures as Prometheus text, to serve from the program's own route or add to its own
/// metrics. This takes as long as [`stats`].
///
/// ```
/// # vramtrace_doctest::on_simulator();
/// # let _recording = vramtrace::builder().start()?;
/// # let stream = vramtrace::cudarc::driver::CudaContext::new(0)?.default_stream();
/// let weights = vramtrace::tag("part", "weights").run(|| stream.alloc_zeros::<u8>(1000))?;
///
/// let text = vramtrace::prometheus();
/// assert!(text.contains("vramtrace_up 1"));
/// assert!(text.contains(r#"key="part",value="weights"} 1000"#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Each figure has the label `source`, which is `driver` or `simulator`. A figure that is unknown is
/// left out, and if no figures are available the text has only `vramtrace_up 0`. Each tag key gets a
/// series for each of its first 64 values and for each value with a budget, and one series for the sum
/// of the rest.
pub fn prometheus() -> String {
    let mut text = Metrics::default();
    let stats = stats();
    text.family(
        "up",
        "gauge",
        "Whether the live figures are known.",
        [(String::new(), Some(stats.is_ok().into()))],
    );
    if let Ok(stats) = stats {
        if stats.has_earlier_memory {
            let help = "Present if the figures leave out the blocks from before the recording.";
            text.family("has_earlier_memory", "gauge", help, [(String::new(), Some(1))]);
        }
        text.figures(&stats);
    }
    text.0.into_text()
}

type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_DEVICES: [Figure<DeviceStats>; 9] = [
    ("allocated_bytes", "Requested bytes of the live blocks.", |device| Some(device.allocated_bytes)),
    ("blocks", "Live blocks.", |device| Some(device.blocks)),
    ("peak_bytes", "The most allocated since the start or the last reset.", |device| Some(device.peak_bytes)),
    ("reserved_bytes", "What the blocks and the pools take from the card.", |device| device.reserved_bytes),
    ("card_free_bytes", "What no process has taken from the card.", |device| device.free_bytes),
    ("card_total_bytes", "The memory of the card.", |device| device.total_bytes),
    ("allocations_total", "Successful allocations.", |device| Some(device.allocations)),
    ("frees_total", "Successful frees.", |device| Some(device.frees)),
    ("failed_allocations_total", "Allocations that the driver refused.", |device| {
        Some(device.failed_allocations)
    }),
];

const OF_SUB_ALLOCATORS: [Figure<SubAllocatorStats>; 4] = [
    ("sub_allocator_allocated_bytes", "Bytes handed out of the slabs.", |inner| Some(inner.allocated_bytes)),
    ("sub_allocator_blocks", "Live blocks in the slabs.", |inner| Some(inner.blocks)),
    ("sub_allocator_peak_bytes", "The most handed out since the start or the last reset.", |inner| {
        Some(inner.peak_bytes)
    }),
    ("sub_allocator_slab_bytes", "The size of the slabs.", |inner| inner.slab_bytes),
];

#[derive(Default)]
struct Metrics(Exposition);

impl Metrics {
    fn figures(&mut self, stats: &Stats) {
        let source = label("source", if stats.is_simulated { "simulator" } else { "driver" });
        let of_device = |device: &DeviceStats| {
            let uuid = label("uuid", device.uuid.as_deref().unwrap_or_default());
            format!("{source},{},{uuid}", label("device", &device.index.to_string()))
        };
        let of_inner = |inner: &SubAllocatorStats| {
            let device = inner
                .device
                .map_or(String::new(), |index| format!(",{}", label("device", &index.to_string())));
            format!("{source},{}{device}", label("sub_allocator", &inner.name))
        };

        self.families(&OF_DEVICES, &stats.devices, of_device);
        let tags = stats.devices.iter().flat_map(|device| by_tag(of_device(device), &device.tags));
        self.family("tag_allocated_bytes", "gauge", "Requested bytes of the live blocks with a tag.", tags);
        self.families(&OF_SUB_ALLOCATORS, &stats.sub_allocators, of_inner);
        let tags = stats.sub_allocators.iter().flat_map(|inner| by_tag(of_inner(inner), &inner.tags));
        self.family(
            "sub_allocator_tag_allocated_bytes",
            "gauge",
            "Bytes handed out of the slabs with a tag.",
            tags,
        );
        self.family(
            "pinned_host_bytes",
            "gauge",
            "Page-locked host memory.",
            [(source, Some(stats.pinned_host_bytes))],
        );
    }

    fn families<T>(&mut self, figures: &[Figure<T>], owners: &[T], labels: impl Fn(&T) -> String) {
        for (name, help, figure) in figures {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            self.family(name, kind, help, owners.iter().map(|owner| (labels(owner), figure(owner))));
        }
    }

    fn family(
        &mut self,
        name: &str,
        kind: &str,
        help: &str,
        series: impl IntoIterator<Item = (String, Option<u64>)>,
    ) {
        self.0.family(&format!("vramtrace_{name}"), kind, help, series);
    }
}

/// The first values get the series, and not the largest. The largest keep changing, which would make
/// ever more series.
fn by_tag(owner: String, tags: &[TagStats]) -> impl Iterator<Item = (String, Option<u64>)> {
    let (mut series, mut values_by_key) = (BTreeMap::<_, u64>::new(), BTreeMap::<&str, usize>::new());
    for tag in tags {
        let values = values_by_key.entry(&tag.key).or_default();
        let is_always_kept = tag.value == Tag::OTHER || is_pinned(&tag.key, &tag.value);
        *values += usize::from(!is_always_kept);
        let value = if is_always_kept || *values <= MAX_VALUES { &tag.value } else { Tag::OTHER };
        *series.entry((&*tag.key, value)).or_default() += tag.allocated_bytes;
    }
    series.into_iter().map(move |((key, value), bytes)| {
        (format!("{owner},{},{}", label("key", key), label("value", value)), Some(bytes))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(key: &str, value: impl ToString) -> TagStats {
        TagStats {
            key: key.to_owned(),
            value: value.to_string(),
            allocated_bytes: 1,
            blocks: 1,
            peak_bytes: 1,
        }
    }

    #[test]
    fn labels_are_escaped() {
        let series: Vec<_> = by_tag("a=\"b\"".to_owned(), &[tag("k\"", "x\"} 9\n\\")]).collect();
        assert_eq!(series, [(r#"a="b",key="k\"",value="x\"} 9\n\\""#.to_owned(), Some(1))]);
    }

    #[test]
    fn a_key_has_a_bounded_number_of_series_that_still_add_up() {
        let tags: Vec<_> = (0..1000).map(|number| tag("name", number)).collect();
        let values: Vec<_> = by_tag(String::new(), &tags).filter_map(|(_, value)| value).collect();
        assert_eq!((values.len(), values.iter().sum()), (MAX_VALUES + 1, 1000u64));
    }
}
