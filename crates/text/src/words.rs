//! Sizes, counts and times as people read and type them.

use vramtrace_format::{Bytes, HookProblem, Nanos};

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

/// `12.5%`, or `<0.1%`.
pub fn percent(part: Bytes, whole: Bytes) -> String {
    let percent = 100.0 * part.0 as f64 / whole.0.max(1) as f64;
    if percent < 0.1 { "<0.1%".to_owned() } else { format!("{percent:.1}%") }
}

/// `+1.00 MiB`, `-512 B`.
pub fn signed_bytes(change: i64) -> String {
    format!("{}{}", ["-", "", "+"][(change.signum() + 1) as usize], bytes(Bytes(change.unsigned_abs())))
}

/// `crates/cli/../../examples/main.rs` as `examples/main.rs`.
pub fn plain_path(path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/') {
        if part != ".." || parts.pop_if(|last| !["", ".", ".."].contains(last)).is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// A number and the unit after it.
pub fn split_unit(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit.trim())
}

/// `64M`, `64Mi` and `64 MiB` are binary, and `64MB` is decimal.
pub fn parse_bytes(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = split_unit(&text);
    let scale = ["", "k", "m", "g", "t"].into_iter().zip(0..).find_map(|(prefix, power)| {
        match unit.strip_prefix(prefix)? {
            "" => Some(1024f64.powi(power)),
            "i" | "ib" if power > 0 => Some(1024f64.powi(power)),
            "b" => Some(1000f64.powi(power)),
            _ => None,
        }
    })?;
    Some(Bytes((non_negative(number)? * scale) as u64))
}

/// `200ms`, `1.5s`, `3min`, `2h` or `7d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Option<Nanos> {
    let text = text.to_lowercase();
    let (number, unit) = split_unit(&text);
    let unit_seconds = match unit {
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    Some(Nanos((non_negative(number)? * unit_seconds * 1e9).round() as u64))
}

/// JSON allows some characters in strings that a terminal would act on.
pub fn inert_json(json: String) -> String {
    let is_live = |character: char| character != '\n' && acts_on_terminal(character);
    if !json.contains(is_live) {
        return json;
    }
    let escaped = |character| {
        if is_live(character) { format!("\\u{:04x}", u32::from(character)) } else { character.to_string() }
    };
    json.chars().map(escaped).collect()
}

fn non_negative(number: &str) -> Option<f64> {
    number.parse().ok().filter(|number| *number >= 0.0)
}

/// One line, with everything spelled out that could move a terminal's cursor or reorder the text.
pub fn inert(text: impl std::fmt::Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        match character {
            '\t' => line.push(' '),
            _ if acts_on_terminal(character) => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line
}

pub fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Enough of a user's text to recognise it by.
pub fn excerpt(text: &str) -> String {
    let kept: String = text.trim().chars().take(120).collect();
    if kept.len() < text.trim().len() { kept + "…" } else { kept }
}

/// To follow "because". The recorder and the report both say it.
pub fn hook_problem(problem: HookProblem) -> &'static str {
    match problem {
        HookProblem::UnknownVersion => "vramtrace does not know this version or build of it",
        HookProblem::Mismatch => "what vramtrace saw did not add up to the framework's own totals",
        HookProblem::Joined => "it was in use before the recording began",
        HookProblem::NotInstalled => "the hook could not be put in place",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["64M", " 64 MiB ", "64mib", "64Mi", "65536k", "0.0625G", "67108864"] {
            assert_eq!(parse_bytes(text), Some(Bytes(64 << 20)), "{text}");
        }
        assert_eq!(parse_bytes("1.5gb"), Some(Bytes(1_500_000_000)));
        for text in ["", "M", "-1M", "1,5G", "64 ib", "nan", "inf", "64 bananas"] {
            assert_eq!(parse_bytes(text), None, "{text}");
        }
    }

    #[test]
    fn escape_sequences_and_direction_marks_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\n\u{9b}\u{202e}名前"), r"a\u{1b}[2J\n\u{9b}\u{202e}名前");
    }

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
