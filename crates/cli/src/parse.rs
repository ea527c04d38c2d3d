//! Sizes and moments as people type them.

use vramtrace_analysis::{Moment, Occurrence, When};
use vramtrace_format::{Bytes, Nanos};
use vramtrace_text::words;

/// A smaller number without a unit was meant as GiB or MiB.
const MIN_BARE_BYTES: f64 = 1024.0;

/// Whatever is neither a keyword nor a time is a mark's name, and so is anything before a `#`.
pub fn moment(text: &str) -> Result<Moment, String> {
    let mark = |name: &str, occurrence| Ok(Moment::At(When::Mark(name.to_owned(), occurrence)));
    match text.rsplit_once('#').map(|(name, which)| (name, which, which.parse())) {
        Some((_, _, Ok(0))) => return Err("marks are counted from 1".to_owned()),
        Some((name, _, Ok(number))) => return mark(name, Occurrence::Nth(number)),
        Some((name, "last", _)) => return mark(name, Occurrence::Last),
        _ => {}
    }
    match &*text.trim().to_lowercase() {
        "" => Err("expected start, peak, end, a mark, or a time such as 1.5s, 200ms or 3min".to_owned()),
        "peak" => Ok(Moment::Peak),
        "end" => Ok(Moment::End),
        "start" => Ok(Moment::At(When::START)),
        word => match words::parse_duration(word) {
            Some(at) => Ok(Moment::At(When::Time { at, has_unit: !words::split_unit(word).1.is_empty() })),
            None => mark(text, Occurrence::Nth(1)),
        },
    }
}

pub fn size(text: &str) -> Result<Bytes, String> {
    let bare = text.trim().parse().is_ok_and(|number: f64| number > 0.0 && number < MIN_BARE_BYTES);
    match words::parse_bytes(text) {
        Some(_) if bare => {
            Err(format!("it has no unit: write {0}GiB or {0}MiB, or {0}B if you mean bytes", text.trim()))
        }
        Some(bytes) if bytes.0 < u64::MAX => Ok(bytes),
        _ => Err("expected a size such as 24G, 1.5GB or 512MiB".to_owned()),
    }
}

#[cfg(target_os = "linux")]
pub fn duration(text: &str) -> Result<std::time::Duration, String> {
    const TEN_YEARS: Nanos = Nanos(10 * 365 * 86_400 * 1_000_000_000);
    let parsed = words::parse_duration(text).filter(|time| *time <= TEN_YEARS);
    parsed
        .map(|time| std::time::Duration::from_nanos(time.0))
        .ok_or_else(|| "expected a time such as 200ms, 30s, 10min, 2h or 7d".to_owned())
}

pub fn interval(text: &str) -> Result<Nanos, &'static str> {
    words::parse_duration(text).filter(|time| time.0 > 0).ok_or("expected a time such as 500ms or 5s")
}

pub fn time_zone(text: &str) -> Result<i32, &'static str> {
    vramtrace_store::read::utc_offset_minutes(text).ok_or("expected UTC, or an offset such as +02:00")
}

/// `4096`, `8,192` or `32k`, which is 32,768, from 1 to `most`.
pub fn number(text: &str, most: u64) -> Result<u64, String> {
    let plain = text.trim().to_lowercase().replace('_', "");
    let groups_are_thousands = plain.split(',').skip(1).all(|group| group.len() == 3);
    let plain = if groups_are_thousands { plain.replace(',', "") } else { plain };
    let scaled = [("k", 1 << 10), ("m", 1 << 20), ("", 1)].into_iter().find_map(|(suffix, scale)| {
        plain.strip_suffix(suffix)?.trim().parse::<u64>().ok()?.checked_mul(scale)
    });
    scaled
        .filter(|number| (1..=most).contains(number))
        .ok_or_else(|| format!("expected a whole number from 1 to {}", words::count(most)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_read_as_people_type_them() {
        for (text, has_unit) in [("1.5", false), ("1.5s", true), ("1500 ms", true), ("0.025min", true)] {
            assert_eq!(
                moment(text),
                Ok(Moment::At(When::Time { at: Nanos(1_500_000_000), has_unit })),
                "{text}"
            );
        }
        assert_eq!(moment("Peak"), Ok(Moment::Peak));
        assert!(["", "loaded#0"].into_iter().all(|text| moment(text).is_err()));
    }

    #[test]
    fn any_mark_can_be_named() {
        use Occurrence::*;
        for (text, name, occurrence) in [
            ("Warm up", "Warm up", Nth(1)),
            ("loaded#2", "loaded", Nth(2)),
            ("loaded#last", "loaded", Last),
            ("peak#1", "peak", Nth(1)),
            ("job#7#1", "job#7", Nth(1)),
        ] {
            assert_eq!(moment(text), Ok(Moment::At(When::Mark(name.to_owned(), occurrence))));
        }
    }

    #[test]
    fn sizes_and_numbers_are_read_as_people_type_them() {
        assert_eq!(
            ["24G", "24 GiB", "1.5gb", "512MiB", "0"].map(size),
            [24 << 30, 24 << 30, 1_500_000_000, 512 << 20, 0].map(|bytes| Ok(Bytes(bytes)))
        );
        assert!(["24", "1,5G", "99999999999T"].into_iter().all(|text| size(text).is_err()));
        assert!(["8192", "8,192", "8k", "8_192"].into_iter().all(|text| number(text, 9000) == Ok(8192)));
        assert!(["0", "8,1", "9k", "-1", "1.5"].into_iter().all(|text| number(text, 9000).is_err()));
    }
}
