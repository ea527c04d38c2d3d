//! Looks at a log's first lines for the names that a loop over several machines puts above or before them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use vramtrace_text::words::excerpt;

use super::lines::Line;
use super::{LogError, header};

/// Refuses a log whose lines are plainly of several machines, and returns a note if they may be.
pub fn check(head: &[Line]) -> Result<Option<String>, LogError> {
    let lines = || head.iter().filter(|line| line.has_ending && !line.text.trim().is_empty());
    let prefixes: Option<Vec<_>> = lines().map(|line| prefix(&line.text)).collect();
    if let Some(prefixes) = prefixes
        && let [first, second, ..] = distinct(&prefixes)[..]
        && 2 * distinct(&prefixes).len() <= prefixes.len()
    {
        return Err(LogError::PrefixedLines(excerpt(first), excerpt(second)));
    }
    let labelled: Vec<_> = lines().filter_map(|line| Some((line.number, label(&line.text)?))).collect();
    let labels: Vec<_> = labelled.iter().map(|(_, label)| *label).collect();
    let names = distinct(&labels);
    let are_apart = labelled.windows(2).all(|pair| pair[1].0 - pair[0].0 > 1);
    let ([first, second, ..], true) = (&*names, are_apart) else { return Ok(None) };
    let stem = |name: &str| name.replace(|character: char| character.is_ascii_digit(), "");
    if labels.len() >= 2 * names.len() && labels.iter().zip(names.iter().cycle()).all(|(one, due)| one == due)
    {
        return Err(LogError::LabelledRounds(excerpt(first), excerpt(second)));
    }
    Ok((stem(first) == stem(second)).then(|| {
        format!(
            "The readings under {:?} and {:?} are taken to be of one machine. If those are machines, give each a log of its own.",
            excerpt(first),
            excerpt(second)
        )
    }))
}

/// In the order in which they first appear.
fn distinct<'a>(names: &[&'a str]) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.iter().copied().filter(|name| seen.insert(*name)).collect()
}

/// `node1` of `node1: text`, or the task's number that `srun -l` puts there.
fn prefix(text: &str) -> Option<&str> {
    let (name, rest) = text.trim_start().split_once(':')?;
    ((rest.is_empty() || rest.starts_with(' ')) && (is_a_host(name) || name.parse::<u16>().is_ok()))
        .then_some(name)
}

/// `node1` of a line such as `=== node1 ===` or `Host: node1`.
fn label(text: &str) -> Option<&str> {
    let inside = text.trim_matches(|character: char| "=-#*[]: ".contains(character));
    let is_a_title = |word: &str| ["host", "hostname", "node", "server"].contains(&&*word.to_lowercase());
    let name = inside.split_once([':', '=', ' ']).filter(|(word, _)| is_a_title(word));
    let name = name.map_or(inside, |(_, name)| name.trim());
    (!text.starts_with(' ') && is_a_host(name) && header::find(name).is_none()).then_some(name)
}

fn is_a_host(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok()
        || name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.ends_with(|last: char| last.is_ascii_alphanumeric())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}
