//! Sizes and moments as people type them.

use vramtrace_analysis::{Occurrence, When};
use vramtrace_format::{Nanos, words};

/// A moment in a recording.
#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    Peak,
    End,
    /// One that a replay has to look out for.
    At(When),
}

impl Moment {
    pub fn when(&self) -> Option<When> {
        if let Self::At(when) = self { Some(when.clone()) } else { None }
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Peak => write!(formatter, "peak"),
            Self::End => write!(formatter, "end"),
            Self::At(When::Time(time)) => write!(formatter, "{}", words::seconds(time.as_seconds())),
            Self::At(When::Mark(name, Occurrence::Nth(1))) => write!(formatter, "{name}"),
            Self::At(When::Mark(name, Occurrence::Nth(number))) => write!(formatter, "{name}#{number}"),
            Self::At(When::Mark(name, Occurrence::Last)) => write!(formatter, "{name}#last"),
        }
    }
}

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
        "start" => Ok(Moment::At(When::Time(Nanos(0)))),
        word => words::parse_duration(word)
            .map_or(mark(text, Occurrence::Nth(1)), |time| Ok(Moment::At(When::Time(time)))),
    }
}

/// A card's memory. Cards are sold in "GB" and hold that many GiB, so every unit is binary.
#[cfg(target_os = "linux")]
pub fn card_size(text: &str) -> Result<vramtrace_format::Bytes, String> {
    let text = text.trim().to_ascii_lowercase();
    let binary = text.strip_suffix('b').filter(|rest| !rest.ends_with('i')).unwrap_or(&text);
    match words::parse_bytes(binary) {
        Some(bytes) if (1 << 20..=1 << 40).contains(&bytes.0) => Ok(bytes),
        Some(_) => Err("a card's size must be between 1 MiB and 1 TiB, as in 24GiB".to_owned()),
        None => Err("expected a size such as 24GiB or 512M".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_read_as_people_type_them() {
        for text in ["1.5", "1.5s", "1500 ms", "0.025min"] {
            assert_eq!(moment(text), Ok(Moment::At(When::Time(Nanos(1_500_000_000)))), "{text}");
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
    #[cfg(target_os = "linux")]
    fn card_sizes_are_read_as_people_type_them() {
        for text in ["24G", "24 GiB", "24gb", "24576MiB", "25769803776"] {
            assert_eq!(card_size(text), Ok(vramtrace_format::Bytes(24 << 30)), "{text}");
        }
        for text in ["", "24", "-1G", "G", "24 bananas", "9999T"] {
            assert!(card_size(text).is_err(), "{text}");
        }
    }
}
