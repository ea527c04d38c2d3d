//! The figures from which the page's script draws a timeline and a flame graph.

use serde_json::{Value, json};
use vramtrace_analysis::explore::{CallNode, Digest, Exploration, Flame};
use vramtrace_analysis::{HeapReport, Owner, Site};
use vramtrace_text::words::inert;

/// `link` gives the anchor of a site that the page has.
pub fn figures(
    exploration: &Exploration,
    memory: &HeapReport,
    digest: &Digest,
    link: &dyn Fn(&Site) -> Option<String>,
) -> Value {
    let bands = digest.bands.iter().map(|band| {
        json!({"label": inert(&band.label), "colour": band.slot, "link": band.site.and_then(|site| link(exploration.sites.get(site)))})
    });
    let is_framework = matches!(memory.heap.owner, Owner::Framework(_));
    let readings = digest.ledgers.iter().filter_map(|ledger| {
        Some((ledger.seconds, if is_framework { ledger.in_pools_and_live() } else { ledger.process_bytes? }))
    });
    let flame = |flame: &Flame| {
        let (mut calls, mut pending) = (Vec::new(), vec![(&flame.tree.0[0], 0usize)]);
        let mut ties = 0..flame.ties;
        while let Some((node, depth)) = pending.pop() {
            let size = node.holding.bytes;
            if depth == 0 || size > flame.least || size == flame.least && ties.next().is_some() {
                calls.push(call(exploration, node, depth, link));
                pending.extend(node.children.iter().rev().map(|child| (&flame.tree.0[*child], depth + 1)));
            }
        }
        calls
    };
    json!({
        "seconds": exploration.recording.duration.as_seconds(),
        "isTime": memory.clock.is_time(),
        "bands": Vec::from_iter(bands),
        "columns": Vec::from_iter(digest.columns.iter().map(|column| column.map(|slice| slice.bytes[..digest.bands.len()].to_vec()))),
        "coarseColumns": digest.columns.iter().rposition(|column| column.is_some_and(|slice| slice.time.is_none())).map_or(0, |last| last + 1),
        "areBounds": Vec::from_iter(digest.are_bounds.iter().copied().map(u8::from)),
        "curve": {"label": if is_framework { "reserved by the framework" } else { "NVML, this process" }, "points": Vec::from_iter(readings)},
        "flames": digest.flames.each_ref().map(flame),
    })
}

/// The calls are listed depth first.
fn call(
    exploration: &Exploration,
    node: &CallNode,
    depth: usize,
    link: &dyn Fn(&Site) -> Option<String>,
) -> Value {
    let colour = node.is_one_site.then(|| exploration.sites.slot(node.site).map_or(-1, |slot| slot as i64));
    let name = if depth == 0 { "all".to_owned() } else { inert(node.frame.placed_description()) };
    json!([
        depth,
        node.holding.bytes,
        node.holding.count,
        name,
        colour,
        node.frame.is_own,
        link(&node.frame).filter(|_| depth > 0)
    ])
}
