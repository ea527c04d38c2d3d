//! Recognises a line that names columns, and settles which of them are the GPU's.

use vramtrace_text::words::excerpt;

use super::LogError;
use super::cells::{SEPARATORS, Separator};
use super::columns::{Column, Meaning, flag, letters};
use super::suggestion::likeliest_cells;

const MAX_COLUMNS: usize = 4096;
const GPU_WORDS: [&str; 5] = ["gpu", "vram", "fb", "cuda", "显存"];
const HOST_WORDS: [&str; 8] = ["cpu", "ram", "rss", "swap", "sys", "host", "disk", "内存"];
const MEMORY_WORDS: [&str; 5] = ["mem", "ram", "rss", "显存", "内存"];

pub struct Layout {
    pub separator: Separator,
    pub columns: Vec<Column>,
}

/// With whichever separator gives the most names that are known.
pub fn find(text: &str) -> Option<Layout> {
    let names = text.trim_start_matches('#');
    let layouts = SEPARATORS
        .into_iter()
        .filter(|separator| *separator != Separator::Spaces || text.starts_with('#'))
        .filter_map(|separator| {
            let mut cells = separator.split(names);
            while cells.pop_if(|last| last.is_empty()).is_some() {}
            are_names(&cells)
                .then(|| (separator, cells.iter().map(|name| Column::named(name)).collect::<Vec<_>>()))
        });
    let meanings =
        |columns: &[Column]| columns.iter().filter_map(|column| column.meaning).collect::<Vec<_>>();
    let (separator, columns) = layouts.max_by_key(|(_, columns)| meanings(columns).len())?;
    let known = meanings(&columns);
    // dmon's second line has the units, and a comment can have one of the words.
    let is_header = match text.starts_with('#') {
        true => {
            known.len() >= 2
                && known.iter().any(|meaning| meaning.is_figure())
                && (separator != Separator::Spaces
                    || known.contains(&Meaning::Index) && 3 * known.len() >= columns.len().min(9))
        }
        false => known.len() >= 2 || known.iter().any(|meaning| meaning.is_figure()),
    };
    is_header.then_some(Layout { separator, columns })
}

/// If `text` names the columns of `row` and some may be memory, how to say which is the GPU's.
pub fn question(text: &str, row: &str) -> Option<LogError> {
    let names = likeliest_cells(text.trim_start_matches('#'));
    let is_unclear = |name: &str, column: Column| {
        column.meaning.is_none_or(|meaning| meaning == Meaning::Reserved)
            && (column.unit_bytes.is_some() || MEMORY_WORDS.iter().any(|word| has_word(name, word)))
    };
    let example = names.iter().map(|name| match Column::named(name) {
        column if is_unclear(name, column) => "?".to_owned(),
        column => flag([column].into_iter()),
    });
    let example = example.collect::<Vec<_>>().join(",");
    (are_names(&names) && names.len() == likeliest_cells(row).len() && example.contains('?'))
        .then(|| LogError::UnknownColumns { header: excerpt(text), example })
}

impl Layout {
    pub fn has(&self, meaning: Meaning) -> bool {
        self.columns.iter().any(|column| column.meaning == Some(meaning))
    }

    /// A header gives its units to the columns that the user named without one. False if `text` is none.
    pub fn take_units(&mut self, text: &str) -> bool {
        let mut names = self.separator.split(text.trim_start_matches('#'));
        while names.len() > self.columns.len() && names.pop_if(|last| last.is_empty()).is_some() {}
        let is_a_header = names.len() == self.columns.len() && are_names(&names);
        for (column, name) in self.columns.iter_mut().zip(&names).filter(|_| is_a_header) {
            let named = Column::named(name);
            column.unit_bytes = column.unit_bytes.or(named.unit_bytes);
            column.unit_seconds = column.unit_seconds.or(named.unit_seconds);
        }
        is_a_header
    }

    /// A script may log the host's memory too, under a name such as `memory_used`. Returns a note if a
    /// column was left out for that.
    pub fn keep_the_gpus_memory(&mut self, header: &str) -> Result<Option<&'static str>, LogError> {
        let names = self.separator.split(header.trim_start_matches('#'));
        let has_any = |name: &str, words: &[&str]| words.iter().any(|word| has_word(name, word));
        // With a point, it is nvidia-smi's own name.
        let is_the_gpus = |name: &str| has_any(name, &GPU_WORDS) || name.starts_with("memory.");
        for meaning in [Some(Meaning::Total), Some(Meaning::Free)] {
            if self
                .columns
                .iter()
                .zip(&names)
                .any(|(column, name)| column.meaning == meaning && is_the_gpus(name))
            {
                let twins =
                    self.columns.iter_mut().zip(&names).filter(|(column, _)| column.meaning == meaning);
                twins.filter(|(_, name)| !is_the_gpus(name)).for_each(|(column, _)| column.meaning = None);
            }
        }
        let named = || self.columns.iter().zip(&names);
        let used =
            || named().filter(|(column, _)| column.meaning == Some(Meaning::Used)).map(|(_, name)| name);
        let is_a_monitors =
            self.has(Meaning::Source) && names.iter().any(|name| name.ends_with("used_bytes"));
        let Some(vague) = used().find(|name| !is_the_gpus(name)).filter(|_| !is_a_monitors) else {
            return Ok(None);
        };
        if used().any(|name| is_the_gpus(name)) {
            for (column, name) in self.columns.iter_mut().zip(&names) {
                column.meaning.take_if(|meaning| meaning.is_size() && !is_the_gpus(name));
            }
            return Ok(Some(
                "Two columns are memory in use. The one that is named for the GPU is read, and the other is taken to be the host's. --columns overrides that.",
            ));
        }
        let unread = || named().filter(|(column, _)| column.meaning.is_none()).map(|(_, name)| name);
        let is_a_size = |name: &str| {
            let name = letters(name);
            MEMORY_WORDS.iter().any(|word| name.contains(word))
                && !["percent", "pct", "util", "clock", "temp", "total", "free", "param", "frame"]
                    .iter()
                    .any(|word| name.contains(word))
        };
        let is_the_hosts = |name: &str| has_any(name, &HOST_WORDS) && !is_the_gpus(name);
        let has_the_hosts_too = unread().any(|name| is_the_hosts(name) && is_a_size(name));
        let rival = unread()
            .find(|name| is_the_gpus(name) && is_a_size(name) || is_the_hosts(name) && !has_the_hosts_too);
        // Where a script says which figures are the GPU's, one that it does not may be the host's.
        let stands_out = named().any(|(column, name)| {
            column.meaning.is_some_and(Meaning::is_figure) && name.to_lowercase().starts_with("gpu")
        }) && !self.has(Meaning::Index)
            && !self.has(Meaning::Pid)
            && !has_the_hosts_too;
        let note = "The column of memory in use is not named for the GPU as others are, and is taken to be the GPU's and not the host's.";
        rival.map_or(Ok(stands_out.then_some(note)), |other| {
            let example = flag(self.columns.iter().copied());
            Err(LogError::WhoseMemory { name: excerpt(vague), other: excerpt(other), example })
        })
    }

    pub fn checked(mut self) -> Result<Self, LogError> {
        // In the driver's accounting, `time [ms]` is how long a process ran.
        let is_accounting =
            self.has(Meaning::ProcessPeak) && self.has(Meaning::Pid) && !self.has(Meaning::Used);
        for Column { meaning, unit_seconds, .. } in &mut self.columns {
            meaning.take_if(|meaning| match meaning {
                Meaning::Time => is_accounting && unit_seconds.is_some(),
                Meaning::ProcessPeak => !is_accounting,
                _ => false,
            });
        }
        let figures: Vec<_> = self
            .columns
            .iter()
            .filter_map(|column| column.meaning)
            .filter(|meaning| meaning.is_figure())
            .collect();
        match figures.iter().find(|meaning| figures.iter().filter(|other| other == meaning).count() > 1) {
            Some(meaning) => Err(LogError::Twice(meaning.name())),
            None if figures.is_empty() => Err(LogError::NoFigures),
            None => Ok(self),
        }
    }
}

fn are_names(cells: &[String]) -> bool {
    cells.len() <= MAX_COLUMNS
        && !cells.iter().any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
}

/// Whether a word of `name` begins or ends so: `ram` is in `used_ram` and `RAMUsed`, and not in `params`.
fn has_word(name: &str, word: &str) -> bool {
    let name = name.to_lowercase();
    name.split(|character: char| !character.is_alphabetic())
        .any(|part| part.starts_with(word) || part.ends_with(word))
}
