//! Blocks as GitHub's Markdown, without the pictures.

use vramtrace_text::words::{count, inert, percent, signed_bytes};

use super::blocks::{Block, Cell};
use crate::sentences::phrases::bytes_or_unknown;

pub fn text(blocks: &[Block<'_>]) -> String {
    Vec::from_iter(blocks.iter().filter_map(block)).join("\n\n") + "\n"
}

fn block(block: &Block<'_>) -> Option<String> {
    Some(match block {
        Block::Title(text) => format!("## {}", prose(text)),
        Block::Section(text) => format!("### {}", prose(text)),
        Block::Heading(text) => format!("#### {}", prose(text)),
        Block::Warning(text) => format!("> {}", prose(text)),
        Block::Text(text) => prose(text),
        Block::Finding { kind, wording, site, .. } => {
            let source = site.and_then(|site| site.source_text.as_deref()).map(code);
            let next = wording.next_step.iter().map(|step| format!("Next: {}", prose(step)));
            let below: String = source
                .into_iter()
                .chain(wording.details.iter().map(|text| prose(text)))
                .chain(next)
                .map(|line| format!("\n  - {line}"))
                .collect();
            format!("- **{kind}.** {}{below}", prose(&wording.text))
        }
        Block::Figures(figures) => {
            let headings: Vec<_> = figures.iter().map(|(_, title, _)| *title).collect();
            table(&headings, &[figures.iter().map(|(.., cell)| cell).collect()])
        }
        Block::Table { headings, rows } => {
            table(headings, &Vec::from_iter(rows.iter().map(|row| row.iter().collect())))
        }
        Block::Pictures(_) => return None,
    })
}

fn table(headings: &[&str], rows: &[Vec<&Cell<'_>>]) -> String {
    let first = rows.first().map_or(&[][..], Vec::as_slice);
    let columns: Vec<_> =
        (0..first.len()).filter(|column| !matches!(first[*column], Cell::Curve(_))).collect();
    let line = |text: &dyn Fn(usize) -> String| {
        format!("| {} |", Vec::from_iter(columns.iter().map(|column| text(*column))).join(" | "))
    };
    let head = [
        line(&|column| headings[column].to_owned()),
        line(&|column| if first[column].is_figure() { "--:" } else { "---" }.to_owned()),
    ];
    Vec::from_iter(head.into_iter().chain(rows.iter().map(|row| line(&|column| cell(row[column])))))
        .join("\n")
}

fn cell(cell: &Cell<'_>) -> String {
    match cell {
        Cell::Text(text) => prose(text),
        Cell::Size(size) => bytes_or_unknown(*size),
        Cell::Change(change) => change.map_or("unknown".to_owned(), signed_bytes),
        Cell::Count(number) => count(*number),
        Cell::Share(part, whole) => prose(&percent(*part, *whole)),
        // A bar ends a cell even inside code.
        Cell::Site(site, _) => {
            let source =
                site.source_text.as_deref().map_or(String::new(), |text| format!("<br>{}", code(text)));
            format!("{}{source}", code(&site.label())).replace('|', "\\|")
        }
        Cell::Curve(_) => String::new(),
    }
}

/// A forge makes a link, a mention or an emoji of some words even if they are escaped, so those become code.
fn prose(text: &str) -> String {
    let word = |word: &str| {
        let has_emoji = word.starts_with(':') && word[1..].contains(':');
        let is_link =
            ["@", "://", "www.", "#", "GH-", "gh-"].iter().any(|mark| word.contains(mark)) || has_emoji;
        let escape = |character: char| {
            ("\\`*_[]<>&|~$#!".contains(character).then_some('\\')).into_iter().chain([character])
        };
        if is_link { code(word) } else { word.chars().flat_map(escape).collect() }
    };
    let around_bars = |text: &str| Vec::from_iter(text.split('|').map(word)).join("\\|");
    let text = Vec::from_iter(inert(text).split_whitespace().map(around_bars)).join(" ");
    // At the start of a line, these begin a list or underline a heading.
    match text.trim_start_matches(|character: char| character.is_ascii_digit()) {
        rest if rest.starts_with(['-', '+', '=']) || rest.starts_with(". ") || rest.starts_with(") ") => {
            format!("{}\\{rest}", &text[..text.len() - rest.len()])
        }
        _ => text,
    }
}

fn code(text: &str) -> String {
    let text = inert(text);
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}
