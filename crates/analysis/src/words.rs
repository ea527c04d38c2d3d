//! Sizes, counts and times as people read them.

use vramtrace_format::Bytes;

const MIB: f64 = (1 << 20) as f64;
const BINARY_UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/// `15.18 GiB`.
pub fn bytes(Bytes(bytes): Bytes) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    match power {
        0 => format!("{bytes} B"),
        _ => format!("{:.2} {}", bytes as f64 / 1024f64.powi(power as i32), BINARY_UNITS[power as usize]),
    }
}

/// `16,299,862,016`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 block`, `2 blocks`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn seconds(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 if seconds < 1e-3 => format!("{:.0} µs", seconds * 1e6),
        0 => format!("{:.1} ms", seconds * 1e3),
        1..120 => format!("{seconds:.2} s"),
        120..7200 => format!("{} min {} s", whole / 60, whole % 60),
        7200..172_800 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        _ => format!("{} days", count(whole / 86_400)),
    }
}

/// `4.41 MiB/s`, or by the minute or the hour if that is too slow to show.
pub fn rate(bytes_per_second: f64) -> String {
    let (seconds, unit) = [(1.0, "s"), (60.0, "min")]
        .into_iter()
        .find(|(seconds, _)| bytes_per_second * seconds >= MIB)
        .unwrap_or((3600.0, "h"));
    format!("{}/{unit}", bytes(Bytes((bytes_per_second * seconds) as u64)))
}

/// `+1.00 MiB`, `-512 B`.
pub fn signed_bytes(change: i64) -> String {
    format!("{}{}", ["-", "", "+"][(change.signum() + 1) as usize], bytes(Bytes(change.unsigned_abs())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_printed_with_their_units() {
        assert_eq!(
            [0, 1023, 16_299_862_016, u64::MAX].map(Bytes).map(bytes),
            ["0 B", "1023 B", "15.18 GiB", "16.00 EiB"]
        );
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [0.0123, 4.211, 125.0, 30000.0].map(seconds),
            ["12.3 ms", "4.21 s", "2 min 5 s", "8 h 20 min"]
        );
    }
}
