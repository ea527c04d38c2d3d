//! The text of source lines, where it can be trusted to be what was compiled.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARS: usize = 200;

#[derive(Default)]
pub struct SourceFiles(HashMap<PathBuf, Option<SourceFile>>);

struct SourceFile {
    modified: SystemTime,
    text: String,
}

impl SourceFiles {
    /// `None` if the file was edited after `built`: its lines may have moved.
    pub fn line(&mut self, path: &Path, line: u32, built: Option<SystemTime>) -> Option<String> {
        let file = self.0.entry(path.to_owned()).or_insert_with(|| read(path)).as_ref()?;
        if file.modified > built? {
            return None;
        }
        let text = file.text.lines().nth(line.checked_sub(1)? as usize)?;
        Some(text.trim_start_matches('\u{feff}').trim().chars().take(MAX_LINE_CHARS).collect())
    }
}

fn read(path: &Path) -> Option<SourceFile> {
    std::fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))?;
    let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
    // Taken after reading, so that an edit in between counts as an edit.
    Some(SourceFile { modified: std::fs::metadata(path).ok()?.modified().ok()?, text })
}
