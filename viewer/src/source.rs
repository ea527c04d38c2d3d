//! The lines around a site, where the file on this machine is still the one that was compiled.

use std::path::PathBuf;

use vramtrace_analysis::Site;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_LINE_CHARS: usize = 200;
const LINES_AROUND: u32 = 3;

#[derive(Debug, Default, PartialEq)]
pub struct Excerpt {
    /// With their numbers, and without the indentation that they share.
    pub lines: Vec<(u32, String)>,
    /// The file, if it is here at all.
    pub path: Option<PathBuf>,
    pub caveat: Option<&'static str>,
}

pub fn excerpt(site: &Site) -> Excerpt {
    let Some(line) = site.line else { return Excerpt::default() };
    // A recording from another machine has other paths, and may be viewed from the project's folder.
    let mut paths = [&site.full_path, &site.file]
        .into_iter()
        .flatten()
        .filter_map(|path| std::fs::canonicalize(path).ok());
    let path = paths.find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && (1..=MAX_FILE_BYTES).contains(&file.len()))
    });
    let bytes = path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let around: Vec<_> =
        numbered.filter(|(number, _): &(u32, _)| number.abs_diff(line) <= LINES_AROUND).collect();
    let found = around
        .iter()
        .find(|(number, _)| *number == line)
        .map(|(_, text)| text.trim().chars().take(MAX_LINE_CHARS).collect::<String>());
    let caveat = match (&path, &site.source_text) {
        (None, _) => Some("The source file is not on this machine."),
        (_, None) => {
            Some("This is the file as it is now. Whether it has changed since the build is unknown.")
        }
        (_, stored) if *stored != found => Some("The file has changed since this build."),
        _ => None,
    };
    let lines = match &site.source_text {
        Some(text) if caveat.is_some() => vec![(line, text.clone())],
        _ => without_indentation(&around),
    };
    Excerpt { lines, path, caveat }
}

fn without_indentation(lines: &[(u32, &str)]) -> Vec<(u32, String)> {
    let spaced: Vec<_> = lines.iter().map(|(number, text)| (*number, text.replace('\t', "    "))).collect();
    let indent = |text: &str| text.find(|character| character != ' ');
    let shared = spaced.iter().filter_map(|(_, text)| indent(text)).min().unwrap_or(0);
    spaced
        .into_iter()
        .map(|(number, text)| (number, text.chars().skip(shared).take(MAX_LINE_CHARS).collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_changed_is_not_shown() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let full_path = file.path().to_str().map(str::to_owned);
        let site =
            Site { full_path, line: Some(2), source_text: Some("leak();".to_owned()), ..Site::default() };
        std::fs::write(&file, "\tif x {\r\n\t\tleak();\r\n").unwrap();
        assert_eq!(excerpt(&site).lines, [(1, "if x {".to_owned()), (2, "    leak();".to_owned())]);
        std::fs::write(&file, "new();\nif x {\nleak();\n").unwrap();
        assert_eq!(
            (excerpt(&site).lines, excerpt(&site).caveat.is_some()),
            (vec![(2, "leak();".to_owned())], true)
        );
    }
}
