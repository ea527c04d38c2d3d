//! Known findings, one on each line of a file, as `KIND:PATTERN`.

use std::cell::Cell;

use crate::Site;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Leak,
    Growth,
    Unexplained,
}

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

struct Rule {
    line: usize,
    text: String,
    kind: Kind,
    pattern: String,
    is_used: Cell<bool>,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line} is {text:?}: expected leak:PATTERN, growth:PATTERN or unexplained:*")]
pub struct BadSuppression {
    line: usize,
    text: String,
}

impl std::str::FromStr for Suppressions {
    type Err = BadSuppression;

    fn from_str(file: &str) -> Result<Self, BadSuppression> {
        let rule = |(line, text): (usize, &str)| {
            let bad = || BadSuppression { line, text: text.chars().take(100).collect() };
            let (kind, pattern) = text.split_once(':').ok_or_else(bad)?;
            let kind = match (&*kind.trim().to_lowercase(), pattern.trim()) {
                (_, "") => return Err(bad()),
                ("leak", _) => Kind::Leak,
                ("growth", _) => Kind::Growth,
                ("unexplained", "*") => Kind::Unexplained,
                _ => return Err(bad()),
            };
            Ok(Rule {
                line,
                text: text.to_owned(),
                kind,
                pattern: pattern.trim().to_owned(),
                is_used: Cell::new(false),
            })
        };
        let lines = file.lines().flat_map(|line| line.split('\r')).map(without_comment);
        (1..).zip(lines).filter(|(_, text)| !text.is_empty()).map(rule).collect::<Result<_, _>>().map(Self)
    }
}

impl Suppressions {
    pub(super) fn cover(&self, kind: Kind, site: Option<&Site>) -> bool {
        let applies = |rule: &&Rule| {
            rule.kind == kind && site.map_or(rule.pattern == "*", |site| names(&rule.pattern, site))
        };
        self.0.iter().filter(applies).inspect(|rule| rule.is_used.set(true)).count() > 0
    }

    /// The number and the text of each line that has matched nothing.
    pub fn unused(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.iter().filter(|rule| !rule.is_used.get()).map(|rule| (rule.line, &*rule.text))
    }
}

/// A `#` within a word may be a closure's name.
fn without_comment(line: &str) -> &str {
    let starts = line
        .match_indices('#')
        .find(|(at, _)| line[..*at].chars().next_back().is_none_or(char::is_whitespace));
    line[..starts.map_or(line.len(), |(at, _)| at)].trim()
}

/// A pattern may leave out leading folders and modules, but must match to the end.
fn names(pattern: &str, site: &Site) -> bool {
    let names = [Some(site.label()), site.file.clone(), site.function.clone(), site.source_text.clone()];
    names.iter().flatten().any(|name| {
        let tails = ["/", "::"].into_iter().flat_map(|separator| name.match_indices(separator));
        tails
            .map(|(at, separator)| &name[at + separator.len()..])
            .chain([name.trim()])
            .any(|tail| matches(pattern, tail))
    })
}

/// `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_a_file_a_line_a_function_or_its_text() {
        let site = Site {
            file: Some("src/engine/cache.rs".to_owned()),
            line: Some(27),
            function: Some("engine::Cache::grow".to_owned()),
            source_text: Some("log.push(x.clone());".to_owned()),
            ..Site::default()
        };
        let covers = |line: &str| line.parse::<Suppressions>().unwrap().cover(Kind::Leak, Some(&site));
        for pattern in
            ["cache.rs", "engine/cache.rs:27", "Cache::grow  # known", "src/*", "*log.push*", "e*::*grow"]
        {
            assert!(covers(&format!("# ours\r\n\r\nleak: {pattern}\r\n")), "{pattern}");
        }
        for line in
            ["leak:cache.rs:2", "leak:ache.rs", "leak:Cache", "growth:cache.rs", "leak:cache*cache.rs"]
        {
            assert!(!covers(line), "{line}");
        }
        assert!(["cache.rs", "leak:", "leek:x"].iter().all(|line| line.parse::<Suppressions>().is_err()));
    }
}
