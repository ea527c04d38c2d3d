//! Sizes and moments as people type them.

use vramtrace_format::Nanos;

/// A moment in a recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Peak,
    End,
    /// Since the recording began.
    Time(Nanos),
}

impl Moment {
    pub fn time(self) -> Option<Nanos> {
        if let Self::Time(time) = self { Some(time) } else { None }
    }
}

pub fn moment(text: &str) -> Result<Moment, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = split_unit(&text);
    let unit_seconds = match unit {
        "peak" if number.is_empty() => return Ok(Moment::Peak),
        "end" if number.is_empty() => return Ok(Moment::End),
        "start" if number.is_empty() => return Ok(Moment::Time(Nanos(0))),
        "us" | "µs" => Some(1e-6),
        "ms" => Some(1e-3),
        "" | "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let seconds = number
        .parse::<f64>()
        .ok()
        .zip(unit_seconds)
        .map(|(number, unit)| number * unit)
        .filter(|seconds| *seconds >= 0.0);
    let seconds = seconds.ok_or("expected start, peak, end, or a time such as 1.5s, 200ms or 3min")?;
    Ok(Moment::Time(Nanos((seconds * 1e9).round() as u64)))
}

fn split_unit(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit)
}

/// A card's memory. Cards are sold in "GB" and hold that many GiB, so every unit is binary.
#[cfg(target_os = "linux")]
pub fn card_size(text: &str) -> Result<vramtrace_format::Bytes, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = split_unit(&text);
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
        Some(bytes) if (2f64.powi(20)..=2f64.powi(40)).contains(&bytes) => {
            Ok(vramtrace_format::Bytes(bytes as u64))
        }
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
            assert_eq!(moment(text), Ok(Moment::Time(Nanos(1_500_000_000))), "{text}");
        }
        assert_eq!(moment("Peak"), Ok(Moment::Peak));
        assert!(["", "-1s", "soon", "2peak"].into_iter().all(|text| moment(text).is_err()));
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
