//! What the fuzz targets do with their input.

use vramtrace_analysis::explore::{Explorer, Focus, Lens};
use vramtrace_analysis::walk::Span;
use vramtrace_analysis::{OwnershipRules, job};
use vramtrace_export::{Export, Format, Profile};
use vramtrace_store::read::{LogOptions, items};

/// Takes a file through the reader, the analysis and one export.
pub fn analyse(file: &[u8], options: &LogOptions) {
    let (rules, open) = (OwnershipRules::default(), || items(std::io::Cursor::new(file.to_vec()), options));
    let mut explorer = Explorer::new(rules.clone());
    if open().and_then(|mut items| items.try_for_each(|item| item.map(|item| explorer.feed(item)))).is_err() {
        return;
    }
    let Ok(exploration) = explorer.exploration() else { return };
    let (recording, report) = (&exploration.recording, &exploration.report);
    job::lanes(report, recording.duration, 8);
    report.heaps().for_each(|memory| _ = exploration.holders(memory.place(), Focus::Peak, Lens::Everything));
    let formats =
        [Format::PyTorch, Format::Pprof(Profile::Peak), Format::Perfetto, Format::Csv, Format::Json];
    let export = Export { recording, report, rules: &rules, span: Span::WHOLE, device: None, open: &open };
    let _ = export.write(formats[file.len() % formats.len()], &mut std::io::sink());
}

/// Checksums and compression would stop nearly every mutation, so each payload is given them here.
/// `payloads` has a kind, a length in two bytes and the contents, over and over.
pub fn framed(mut payloads: &[u8]) -> Vec<u8> {
    let mut file = vramtrace_format::file_header().to_vec();
    while let Some((&[kind, low, high], rest)) = payloads.split_first_chunk() {
        let raw;
        (raw, payloads) = rest.split_at(rest.len().min(u16::from_le_bytes([low, high]).into()));
        let stored = zstd::bulk::compress(raw, -5).expect("zstd takes anything");
        let words = [stored.len() as u32, raw.len() as u32, crc32fast::hash(&stored)].map(u32::to_le_bytes);
        let header = [&b"\xc7VCK"[..], &[kind, 2, 0, 0], words.as_flattened()].concat();
        file.extend([&header, &crc32fast::hash(&header).to_le_bytes()[..], &stored].concat());
    }
    file
}
