//! Sizes, counts and times as people read and type them.

use vramtrace_format::Bytes;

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
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// A card's memory. Cards are sold in "GB" and hold that many GiB, so every unit is binary.
#[cfg(target_os = "linux")]
pub fn parse_card_size(text: &str) -> Result<Bytes, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|character: char| character.is_alphabetic()).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|prefix| {
        unit.strip_prefix(prefix)
            .is_some_and(|rest| matches!(rest, "" | "b") || (rest == "ib" && !prefix.is_empty()))
    });
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(power)
        .map(|(number, power)| number * 1024f64.powi(power as i32));
    match bytes {
        Some(bytes) if (2f64.powi(20)..=2f64.powi(40)).contains(&bytes) => Ok(Bytes(bytes as u64)),
        Some(_) => Err("a card's size must be between 1 MiB and 1 TiB, as in 24GiB".to_owned()),
        None => Err("expected a size such as 24GiB or 512M".to_owned()),
    }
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

    #[test]
    #[cfg(target_os = "linux")]
    fn card_sizes_are_read_as_people_type_them() {
        for text in ["24G", "24 GiB", "24gb", "24576MiB", "25769803776"] {
            assert_eq!(parse_card_size(text), Ok(Bytes(24 << 30)), "{text}");
        }
        for text in ["", "24", "-1G", "G", "24 bananas", "9999T"] {
            assert!(parse_card_size(text).is_err(), "{text}");
        }
    }
}
