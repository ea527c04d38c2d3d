//! Figures and trends in a log of whole GPUs.

use vramtrace_analysis::log::{Growth, Track};
use vramtrace_format::{Bytes, Clock};
use vramtrace_text::ClockWords;
use vramtrace_text::words::bytes;

/// With the track's unit.
pub fn figure(track: Track, value: f64) -> String {
    match track {
        Track::Memory | Track::Processes => bytes(Bytes(value as u64)),
        Track::Utilisation => format!("{value:.0}%"),
        Track::Temperature => format!("{value:.0} °C"),
        Track::Power => format!("{value:.0} W"),
    }
}

/// To follow its subject: `climbs steadily, at 2.00 MiB/s. At that rate the card is full in 3 h 5 min.`
pub fn climb(growth: &Growth, clock: Clock) -> String {
    let rate = clock.rate(growth.bytes_per_second);
    match (growth.fell_seconds, growth.seconds_until_full) {
        (Some(fell), _) => {
            format!("climbed steadily, at {rate}, and then dropped at {}.", clock.moment(fell))
        }
        (_, Some(left)) => {
            format!("climbs steadily, at {rate}. At that rate the card is full in {}.", clock.length(left))
        }
        _ => format!("climbs steadily, at {rate}."),
    }
}
