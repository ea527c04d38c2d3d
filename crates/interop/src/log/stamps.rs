//! Timestamps as nvidia-smi, scripts and spreadsheets write them, made into a clock that runs forwards.

use time::{Date, Month, OffsetDateTime};
use vramtrace_format::Nanos;

use super::cells;

const SECOND: i128 = 1_000_000_000;
const HOUR: i128 = 3600 * SECOND;
const DAY: i128 = 24 * HOUR;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// A spreadsheet counts days from 1900, and this is 1970.
const SERIAL_DAY_OF_EPOCH: f64 = 25_569.0;
/// What `date +%s` prints from 2017 to 2049.
const SECONDS_SINCE_1970: std::ops::Range<f64> = 1.5e9..2.5e9;
/// GPUs are read one after another, and a log's rows may not be in that order.
const MAX_JITTER: i128 = 2 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// Seconds or smaller units since 1970, days since 1900, or seconds since the start.
    Number(f64),
    Written {
        /// Nanoseconds, with the month first and with the day first. Both are the same if the date is clear.
        readings: [Option<i128>; 2],
        /// After which it begins again, if it has no date.
        period: Option<i128>,
        is_utc: bool,
    },
}

impl Stamp {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\'').to_lowercase();
        let Some(colon) = text.find(':') else {
            return cells::quantity(&text, |_| false)
                .filter(|(_, unit)| unit.is_empty())
                .map(|(number, _)| Self::Number(number));
        };
        let start = text[..colon].trim_end_matches(|character: char| character.is_ascii_digit()).len();
        let (date, rest) = text.split_at(start);
        let (time, after) = rest.split_at(
            rest.find(|character: char| !character.is_ascii_digit() && !":.,".contains(character))
                .unwrap_or(rest.len()),
        );
        let parts: Vec<f64> = time
            .split(':')
            .map(|part| part.replace(',', ".").parse().ok().filter(|part| *part < 61.0))
            .collect::<Option<_>>()?;
        let has_date = date.contains(|character: char| character.is_ascii_digit());
        let (mut hours, minutes, seconds, period) = match *parts {
            // A spreadsheet shows a time with milliseconds so, and saves what it shows.
            [minutes, seconds] if time.contains(['.', ',']) => (0.0, minutes, seconds, HOUR),
            [hours, minutes] => (hours, minutes, 0.0, DAY),
            [hours, minutes, seconds] => (hours, minutes, seconds, DAY),
            _ => return None,
        };
        if minutes >= 60.0 || has_date && hours >= 24.0 {
            return None;
        } else if let Some(half) = ["am", "pm"].iter().position(|half| after.trim_start().starts_with(half)) {
            hours = hours % 12.0 + 12.0 * half as f64;
        }
        let zone = utc_offset_minutes(after.split_whitespace().next().unwrap_or_default());
        let of_day = (((hours * 60.0 + minutes - f64::from(zone.unwrap_or(0))) * 60.0 + seconds) * 1e9)
            .round() as i128;
        // `date` writes the year last.
        let year = after.split_whitespace().find(|word| word.len() == 4 && word.parse::<u16>().is_ok());
        let days =
            if has_date { days_of(&format!("{date} {}", year.unwrap_or_default()))? } else { [Some(0); 2] };
        let readings = days.map(|day| Some(day? * DAY + of_day));
        readings.iter().any(Option::is_some).then_some(Self::Written {
            readings,
            period: (!has_date).then_some(period),
            is_utc: zone.is_some(),
        })
    }

    /// Of a line that is only a time, perhaps with a label or a frame: `== Time: 10:00:05 ==`.
    pub fn of_line(text: &str) -> Option<Self> {
        let text = text.trim_matches(|character: char| !character.is_alphanumeric());
        let is_a_label = |label: &str| !label.contains(|character: char| character.is_ascii_digit());
        let text =
            text.split_once(':').filter(|(label, _)| is_a_label(label)).map_or(text, |(_, rest)| rest.trim());
        let Some((date, time)) = text.split_once(':') else {
            return text
                .parse()
                .ok()
                .filter(|seconds| SECONDS_SINCE_1970.contains(seconds))
                .map(Self::Number);
        };
        // Anything more makes it a row.
        let has_cells =
            text.contains([';', '|', '\t']) || date.contains(',') && !date.contains(char::is_alphabetic);
        let stamp = Self::parse(text).filter(|_| !has_cells)?;
        let is_of_a_date = |word: &str| {
            word.chars().all(char::is_alphabetic)
                || utc_offset_minutes(word).is_some()
                || stamp.has_a_date() && word.len() == 4 && word.parse::<u16>().is_ok()
        };
        let after =
            time.trim_start_matches(|character: char| character.is_ascii_digit() || ":.".contains(character));
        after.split_whitespace().all(is_of_a_date).then_some(stamp)
    }

    pub fn has_a_date(&self) -> bool {
        matches!(self, Self::Written { period: None, .. })
    }
}

/// `Z`, `UTC`, `+02:00` or `-0700`.
pub fn utc_offset_minutes(zone: &str) -> Option<i32> {
    if ["z", "utc", "gmt"].iter().any(|name| zone.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let (hours, minutes) =
        if digits.len() > 2 { digits.split_at_checked(digits.len() - 2)? } else { (&*digits, "0") };
    let (hours, minutes) = (
        hours.parse::<u8>().ok().filter(|hours| *hours <= 14)?,
        minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?,
    );
    Some((i32::from(hours) * 60 + i32::from(minutes)) * if zone.starts_with('-') { -1 } else { 1 })
}

fn days_of(date: &str) -> Option<[Option<i128>; 2]> {
    let words: Vec<_> =
        date.split(|character: char| !character.is_ascii_digit()).filter(|word| !word.is_empty()).collect();
    let numbers: Vec<i128> =
        words.iter().map(|word| word.parse::<u32>().ok().map(Into::into)).collect::<Option<_>>()?;
    let full = |year: i128| if year < 100 { year + 2000 } else { year };
    let named_month = MONTHS.iter().position(|month| date.contains(month)).map(|month| month as i128 + 1);
    Some(match (&*numbers, named_month) {
        (&[year, day], Some(month)) if year > 31 => [days_since_epoch(year, month, day); 2],
        (&[day, year], Some(month)) => [days_since_epoch(full(year), month, day); 2],
        (&[packed], None) if words[0].len() == 8 => {
            [days_since_epoch(packed / 10_000, packed / 100 % 100, packed % 100); 2]
        }
        (&[year, month, day], _) if words[0].len() == 4 => [days_since_epoch(year, month, day); 2],
        (&[first, second, year], None) => {
            [days_since_epoch(full(year), first, second), days_since_epoch(full(year), second, first)]
        }
        _ => return None,
    })
}

fn days_since_epoch(year: i128, month: i128, day: i128) -> Option<i128> {
    let year = i32::try_from(year).ok().filter(|year| (1970..2200).contains(year))?;
    let month = Month::try_from(u8::try_from(month).ok()?).ok()?;
    let date = Date::from_calendar_date(year, month, day.try_into().ok()?).ok()?;
    Some((date - OffsetDateTime::UNIX_EPOCH.date()).whole_days().into())
}

/// Time since a log's first row.
#[derive(Clone)]
pub struct Stopwatch {
    previous: Stamp,
    /// For stamps that are numbers.
    unit_nanos: f64,
    elapsed: i128,
    pub steps_back: u64,
}

impl Stopwatch {
    pub fn new(first: Stamp) -> Self {
        let unit_nanos = match first {
            Stamp::Number(1e17..) => 1.0,
            Stamp::Number(1e14..) => 1e3,
            Stamp::Number(1e11..) => 1e6,
            Stamp::Number(40_000.0..60_000.0) => DAY as f64,
            _ => 1e9,
        };
        Self { previous: first, unit_nanos, elapsed: 0, steps_back: 0 }
    }

    /// Of the first row. `None` unless both its date and its time zone are clear.
    pub fn started_unix_ns(&self, utc_offset_minutes: Option<i32>) -> Option<u64> {
        let from_local = |local: i128| Some(local - i128::from(utc_offset_minutes?) * 60 * SECOND);
        let nanos = match self.previous {
            Stamp::Number(days) if self.counts_days() => {
                from_local(((days - SERIAL_DAY_OF_EPOCH) * self.unit_nanos) as i128)?
            }
            Stamp::Number(number @ 1e9..) => (number * self.unit_nanos) as i128,
            Stamp::Written { readings: [first, second], period: None, is_utc }
                if first.zip(second).is_none_or(|(first, second)| first == second) =>
            {
                if is_utc {
                    first.or(second)?
                } else {
                    from_local(first.or(second)?)?
                }
            }
            _ => return None,
        };
        nanos.try_into().ok()
    }

    pub fn counts_days(&self) -> bool {
        self.unit_nanos == DAY as f64
    }

    /// `None` for a stamp of another kind than those before. A clock that is put back goes on from where it was.
    pub fn read(&mut self, stamp: Stamp) -> Option<Nanos> {
        let step = match (self.previous, stamp) {
            // To the microsecond, beyond which a float has only noise.
            (Stamp::Number(before), Stamp::Number(now)) => {
                i128::from(((now - before) * self.unit_nanos / 1e3).round() as i64) * 1000
            }
            (
                Stamp::Written { readings: before, period, .. },
                Stamp::Written { readings: now, period: same, .. },
            ) if period == same => {
                let steps = before.into_iter().zip(now).filter_map(|(before, now)| Some(now? - before?));
                let step = steps.min_by_key(|step| step.abs())?;
                period.filter(|period| step < -period / 2).map_or(step, |period| step + period)
            }
            _ => return None,
        };
        self.steps_back += u64::from(step < -MAX_JITTER);
        if !(-MAX_JITTER..0).contains(&step) {
            (self.previous, self.elapsed) = (stamp, self.elapsed + step.max(0));
        }
        Some(Nanos(self.elapsed.try_into().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_writing_a_time_gives_the_step_between_two() {
        for (first, second, seconds) in [
            ("2025/06/13 23:59:59.500", "2025/06/14 00:00:01.000", 1.5),
            ("20250228 23:59:00", "20250301 00:00:00", 60.0),
            ("6/12/2025 11:59 PM", "6/13/2025 12:01 AM", 120.0),
            ("01/02/2025 23:59", "02/02/2025 0:00", 60.0),
            ("30.06.2025 23:59:00,5", "01.07.2025 00:00:00,5", 60.0),
            ("59:59.9", "00:00.9", 1.0),
            ("23:59:59", "00:00:04", 5.0),
            ("Fri Jun 13 00:27:52 UTC 2025", "Fri Jun 13 00:27:55 UTC 2025", 3.0),
            ("1764189075", "1764189135.25", 60.25),
            ("1764189075000", "1764189075250", 0.25),
            ("45821.5", "45821.75", 21_600.0),
        ] {
            let time = Stopwatch::new(Stamp::parse(first).unwrap()).read(Stamp::parse(second).unwrap());
            assert_eq!(time.map(Nanos::as_seconds), Some(seconds), "{first}");
        }
    }

    #[test]
    fn only_the_calendars_days_are_dates() {
        let are_dates = [
            "2024/02/29 10:00",
            "2025/02/29 10:00",
            "2025-02-31 10:00",
            "31.04.2025 10:00",
            "2025/01/01 25:00",
        ];
        assert_eq!(are_dates.map(|text| Stamp::parse(text).is_some()), [true, false, false, false, false]);
    }

    #[test]
    fn a_row_is_no_date_line() {
        for row in ["10:00:00,5", "10:00:00 1024", "2026/03/04 10:00:00, a", "1, 5, 2000, 10:00:00", "24576"]
        {
            assert_eq!(Stamp::of_line(row), None, "{row}");
        }
    }

    #[test]
    fn the_start_is_known_only_with_a_zone() {
        let start = |text, zone| {
            Stopwatch::new(Stamp::parse(text).unwrap())
                .started_unix_ns(zone)
                .map(|nanos| nanos / 1_000_000_000)
        };
        let expected = Some(1_764_189_075);
        assert_eq!(
            [start("2025-11-26T20:31:15Z", None), start("2025-11-26T22:31:15+02:00", None)],
            [expected; 2]
        );
        assert_eq!([start("2025/11/26 13:31:15.000", Some(-420)), start("1764189075", None)], [expected; 2]);
        assert_eq!([start("2025/11/26 13:31:15.000", None), start("01/02/2025 10:00", Some(0))], [None; 2]);
    }
}
