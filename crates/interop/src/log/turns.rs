//! Tells GPUs apart in a log that does not name them: nvidia-smi prints a row for each, and then waits.

use vramtrace_format::Nanos;

use super::LogError;
use super::rows::Row;
use super::stamps::Stopwatch;

const MAX_GPUS: usize = 16;
/// The pause between two rounds is this many times any within one.
const PAUSE_FACTOR: u64 = 4;
/// Rows that are closer together than this may be one round.
const MIN_INTERVAL: Nanos = Nanos(25_000_000);

#[derive(Clone)]
pub struct Turns {
    pub gpus: usize,
    /// A gap from which on a new round begins, if the times show one.
    pause: Option<Nanos>,
    stopwatch: Option<Stopwatch>,
    previous_time: Nanos,
    round: Vec<Row>,
}

impl Turns {
    /// `rows` are the first of one machine.
    pub fn new(rows: &[&Row], given: Option<u32>, notes: &mut Vec<String>) -> Result<Self, LogError> {
        let first = rows.first().ok_or(LogError::Empty)?;
        let mut stopwatch = first.stamp.map(Stopwatch::new);
        let times: Vec<_> = rows.iter().filter_map(|row| stopwatch.as_mut()?.read(row.stamp?)).collect();
        let mut gaps: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).0).collect();
        let gpus = match given {
            _ if first.names_its_gpu() => 1,
            Some(2..) if first.is_of_a_process => return Err(LogError::TurnsOfProcesses),
            Some(gpus) => gpus as usize,
            None if first.is_of_a_process => {
                notes.push("No column names the GPU, so all processes are taken to be on one. Add gpu_uuid to the nvidia-smi query to tell the GPUs apart.".to_owned());
                1
            }
            None => infer(rows, &gaps, notes)?,
        };
        gaps.sort_unstable();
        let (within, between) =
            (gaps.get(gaps.len() / 4), gaps.get(gaps.len().saturating_sub(1 + gaps.len() / (2 * gpus))));
        let pause = within
            .zip(between)
            .filter(|(within, between)| *between / PAUSE_FACTOR > **within)
            .map(|(_, between)| Nanos(between / 2));
        Ok(Self {
            gpus,
            pause,
            stopwatch: first.stamp.map(Stopwatch::new),
            previous_time: Nanos(0),
            round: Vec::new(),
        })
    }

    /// Returns the rows that now have their GPUs, and the lines of a round that lacks some, whose GPUs are unknown.
    pub fn take(&mut self, mut row: Row) -> (Vec<Row>, Vec<u64>) {
        if row.names_its_gpu() {
            return (vec![row], Vec::new());
        }
        let time = self
            .stopwatch
            .as_mut()
            .zip(row.stamp)
            .and_then(|(watch, stamp)| watch.read(stamp))
            .unwrap_or(self.previous_time);
        let gap = time - std::mem::replace(&mut self.previous_time, time);
        let strays = if row.is_first || self.pause.is_some_and(|pause| gap >= pause) {
            self.finish()
        } else {
            Vec::new()
        };
        row.index = Some(self.round.len() as u32);
        self.round.push(row);
        (if self.round.len() == self.gpus { std::mem::take(&mut self.round) } else { Vec::new() }, strays)
    }

    /// The lines of a round that is not whole.
    pub fn finish(&mut self) -> Vec<u64> {
        self.round.drain(..).map(|row| row.line).collect()
    }
}

fn infer(rows: &[&Row], gaps: &[u64], notes: &mut Vec<String>) -> Result<usize, LogError> {
    let comes_in_bursts = |gpus: &usize| {
        let of = |is_pause: bool| {
            gaps.iter().zip(1..).filter(move |(_, row)| (row % gpus == 0) == is_pause).map(|(gap, _)| *gap)
        };
        let longest_within = of(false).max().unwrap_or(u64::MAX);
        of(true).min().map_or(rows.len() == *gpus && longest_within < MIN_INTERVAL.0, |pause| {
            pause / PAUSE_FACTOR > longest_within
        })
    };
    // Cards differ, or nvidia-smi was run once for each reading and printed its header each time.
    let card = |row: &Row| {
        (row.name.clone(), row.total, row.is_first && rows.iter().skip(1).any(|other| other.is_first))
    };
    let period = (1..=MAX_GPUS).find(|period| {
        rows.iter().zip(rows.iter().skip(*period)).all(|(row, later)| card(row) == card(later))
    });
    let gpus = match (2..=MAX_GPUS).find(comes_in_bursts) {
        Some(gpus) if rows.iter().any(|row| row.has_subseconds) => gpus,
        _ if rows.iter().all(|row| row.is_first) => return Ok(1),
        _ if period > Some(1) => period.unwrap_or(1),
        Some(gpus) => return Err(LogError::HowManyGpus(gpus)),
        None => 1,
    };
    let mut sorted = gaps.to_vec();
    sorted.sort_unstable();
    let (short, long) = (sorted.get(sorted.len() / 20), sorted.iter().rev().nth(sorted.len() / 20));
    let is_even =
        short.zip(long).is_some_and(|(short, long)| *short >= MIN_INTERVAL.0 && long - short < short / 2);
    notes.extend(match gpus {
        1 if is_even => None,
        1 => Some("No column names the GPU, so all rows are taken to be of one. If several take turns, give their number with --gpus.".to_owned()),
        _ => Some(format!("No column names the GPU. The rows come {gpus} at a time, and are taken to be of {gpus} GPUs. --gpus overrides that.")),
    });
    Ok(gpus)
}
