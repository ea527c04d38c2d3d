//! Blocks as one page, with its style, its script and its figures inside.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use vramtrace_analysis::explore::{Digest, Exploration};
use vramtrace_analysis::{Site, SiteKey, StackLine};
use vramtrace_format::{Bytes, Nanos, Place};
use vramtrace_text::words::{bytes, count, counted, inert, percent, signed_bytes};

use super::blocks::{Block, Cell};
use super::pictures;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
/// For the whole page, so that it stays small however many heaps there are.
const COLUMNS: usize = 8192;
const CALLS: usize = 4000;
const MAX_COLUMNS_OF_HEAP: usize = 4096;
const MAX_FRAMES: usize = 24;

struct Page<'a> {
    exploration: &'a Arc<Exploration>,
    heaps: usize,
    /// Each line that is named, with its number on the page and a stack that leads to it.
    lines: BTreeMap<SiteKey, (usize, &'a Site, &'a [StackLine])>,
}

pub fn page(exploration: &Arc<Exploration>, blocks: &[Block<'_>]) -> String {
    let heaps = blocks.iter().filter(|block| matches!(block, Block::Pictures(_))).count();
    let mut page = Page { exploration, heaps, lines: BTreeMap::new() };
    for block in blocks {
        match block {
            Block::Finding { site: Some(site), .. } => page.name(site, &[]),
            Block::Table { rows, .. } => rows.iter().flatten().for_each(|cell| {
                if let Cell::Site(site, stack) = cell {
                    page.name(site, stack);
                }
            }),
            _ => {}
        }
    }
    let title = blocks
        .iter()
        .find_map(|block| if let Block::Title(title) = block { Some(inert(title)) } else { None });
    let sections = blocks.iter().enumerate().filter_map(|(index, block)| {
        if let Block::Section(name) = block { Some((index, name)) } else { None }
    });
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title.unwrap_or_default()) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                nav {
                    @for (index, name) in sections { a href={"#section-" (index)} { (inert(name)) } }
                    button #theme { "Light or dark" }
                }
                main {
                    @for (index, block) in blocks.iter().enumerate() { (page.block(index, block)) }
                    (page.list_of_lines())
                }
                div #tip hidden {}
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    markup.into_string()
}

impl<'a> Page<'a> {
    fn name(&mut self, site: &'a Site, stack: &'a [StackLine]) {
        let number = self.lines.len();
        let (.., known) = self.lines.entry(site.key()).or_insert((number, site, stack));
        *known = if known.is_empty() { stack } else { known };
    }

    fn link(&self, site: &Site) -> Option<String> {
        self.lines.get(&site.key()).map(|(number, ..)| format!("#line-{number}"))
    }

    fn block(&self, index: usize, block: &Block<'_>) -> Markup {
        html! {
            @match block {
                Block::Title(text) => h1 { (inert(text)) },
                Block::Section(text) => h2 id={"section-" (index)} { (inert(text)) },
                Block::Heading(text) => h3 { (inert(text)) },
                Block::Warning(text) => p.warning { (inert(text)) },
                Block::Text(text) => p { (inert(text)) },
                Block::Finding { kind, is_urgent, wording, site } => article.finding.urgent[*is_urgent] {
                    h3 { (kind) }
                    p.text { (inert(&wording.text)) }
                    @if let Some(site) = site { (self.site(site)) }
                    @for detail in &wording.details { p.weak { (inert(detail)) } }
                    @if let Some(step) = &wording.next_step { p { "Next: " (inert(step)) } }
                },
                Block::Figures(figures) => dl.figures {
                    @for (field, title, cell) in figures { div { dt { (title) } dd data-field=(field) { (self.cell(cell)) } } }
                },
                Block::Table { headings, rows } => div.scrolls { table {
                    tr { @for (heading, cell) in headings.iter().zip(rows.first().into_iter().flatten()) { th.figure[cell.is_figure()] { (heading) } } }
                    @for row in rows { tr { @for cell in row { td.figure[cell.is_figure()] { (self.cell(cell)) } } } }
                } },
                Block::Pictures(place) => (self.pictures(*place).unwrap_or_default()),
            }
        }
    }

    fn cell(&self, cell: &Cell<'_>) -> Markup {
        html! {
            @match cell {
                Cell::Text(text) => (inert(text)),
                Cell::Size(Some(size)) => data value=(size.0) title=(counted(size.0, "byte")) { (bytes(*size)) },
                Cell::Change(Some(change)) => data value=(change) { (signed_bytes(*change)) },
                Cell::Size(None) | Cell::Change(None) => "unknown",
                Cell::Count(number) => data value=(number) { (count(*number)) },
                Cell::Share(part, whole) => (percent(*part, *whole)),
                Cell::Site(site, _) => (self.site(site)),
                Cell::Curve(points) => (curve(points)),
            }
        }
    }

    fn site(&self, site: &Site) -> Markup {
        html! {
            div.site {
                a href=[self.link(site)] { (inert(site.label())) }
                @if let Some(text) = &site.source_text { code { (inert(text)) } }
            }
        }
    }

    fn pictures(&self, place: Place) -> Option<Markup> {
        let digest = Digest::new(
            self.exploration,
            place,
            (COLUMNS / self.heaps).clamp(64, MAX_COLUMNS_OF_HEAP),
            CALLS / self.heaps,
        )?;
        let figures =
            pictures::figures(self.exploration, self.exploration.memory(place)?, &digest, &|site| {
                self.link(site)
            });
        Some(html! {
            section.pictures {
                // Nothing but this character can end a script.
                script type="application/json" { (PreEscaped(figures.to_string().replace('<', "\\u003c"))) }
                div.bar {
                    h3 { "Timeline" }
                    span.weak { "Drag to zoom, and double-click for the whole run." }
                    label { input.changes type="checkbox"; " Changes only" }
                }
                canvas.timeline role="img" aria-label="Live bytes over the run, by line" {}
                div.legend {}
                div.bar {
                    h3 { "Flame graph of the peak" }
                    span.weak.matches { "Click a call to widen it." }
                    input.search type="search" placeholder="Search the calls" aria-label="Search the calls";
                    label { input.above type="checkbox"; " Above the steady level" }
                }
                div.flame {}
            }
        })
    }

    fn list_of_lines(&self) -> Markup {
        let mut lines: Vec<_> = self.lines.values().collect();
        lines.sort_by_key(|(number, ..)| *number);
        html! {
            @if !lines.is_empty() { h2 { "Lines" } }
            @for (number, site, stack) in lines {
                article.line id={"line-" (number)} {
                    h3 { (inert(site.description())) }
                    @if let Some(text) = &site.source_text { pre { (inert(text)) } }
                    @if !stack.is_empty() { details { summary { "Largest stack" } (frames(stack)) } }
                }
            }
        }
    }
}

/// Outermost first, as far as they fit.
fn frames(stack: &[StackLine]) -> Markup {
    let sites: Vec<_> = stack
        .iter()
        .filter_map(|line| if let StackLine::Frame(site) = line { Some(site) } else { None })
        .collect();
    html! {
        ol {
            @for site in sites.iter().rev().take(MAX_FRAMES) { li.weak[!site.is_own] { (inert(site.placed_description())) } }
            @if sites.len() > MAX_FRAMES { li.weak { "… " (counted((sites.len() - MAX_FRAMES) as u64, "more call")) } }
        }
    }
}

fn curve(points: &[(Nanos, Bytes)]) -> Markup {
    let end = points.last().map_or(1, |(time, _)| time.0.max(1)) as f64;
    let top = points.iter().map(|(_, size)| *size).max().unwrap_or_default();
    let point = |(time, size): &(Nanos, Bytes)| {
        format!(
            "{:.1},{:.1} ",
            2.0 + 176.0 * time.0 as f64 / end,
            42.0 - 40.0 * size.0 as f64 / top.0.max(1) as f64
        )
    };
    html! {
        div.curve {
            svg viewBox="0 0 180 44" aria-hidden="true" { polyline points=(points.iter().map(point).collect::<String>()) {} }
            span.weak { "up to " (bytes(top)) }
        }
    }
}
