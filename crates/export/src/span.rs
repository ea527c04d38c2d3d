//! The part of a recording that is to be exported.

use vramtrace_analysis::walk::Span;
use vramtrace_analysis::{Moment, Recording, Report};
use vramtrace_format::{DeviceIndex, Nanos};
use vramtrace_text::ClockWords;

#[derive(Debug, thiserror::Error)]
pub enum NotInRecording {
    #[error("it has nothing of GPU {}", .0.0)]
    Device(DeviceIndex),
    #[error("the recording has no peak")]
    Peak,
    #[error("--from is after --until")]
    Backwards,
    #[error("the events before {until} have rolled off")]
    RolledOff { until: String },
}

/// A time or mark must be one that the replay looked out for.
pub fn span_between(
    recording: &Recording,
    report: &Report,
    device: Option<DeviceIndex>,
    [from, until]: [&Option<Moment>; 2],
) -> Result<Span, NotInRecording> {
    let is_known = |index: &DeviceIndex| {
        report.gpus().any(|gpu| gpu.gpu() == device)
            || report.logs.iter().any(|gpu| gpu.device.index == *index)
    };
    if let Some(index) = device.filter(|index| !is_known(index)) {
        return Err(NotInRecording::Device(index));
    }
    let time = |moment: &Option<Moment>, otherwise| {
        moment
            .as_ref()
            .map_or(Some(otherwise), |moment| recording.time_of(moment, device))
            .ok_or(NotInRecording::Peak)
    };
    let span = Span { from: time(from, Span::WHOLE.from)?, to: time(until, Span::WHOLE.to)? };
    if span.from > span.to {
        return Err(NotInRecording::Backwards);
    }
    rolled_off(recording, report, span.to).map_or(Ok(span), Err)
}

pub fn rolled_off(recording: &Recording, report: &Report, time: Nanos) -> Option<NotInRecording> {
    let first = recording.detail_from.filter(|first| time < *first)?;
    Some(NotInRecording::RolledOff { until: report.clock.moment(first.as_seconds()) })
}
