//! Reports to hand to somebody else. Each is put together once as blocks, which are written as HTML or as Markdown.

mod blocks;
mod check;
mod comparison;
mod html;
mod markdown;
mod pictures;
mod report;

use crate::{Checked, Shared};

/// How many rows a table has.
const ROWS_IN_HTML: usize = 25;
const ROWS_IN_MARKDOWN: usize = 5;

/// One page that needs no network.
pub fn html(shared: &Shared<'_>) -> String {
    html::page(shared.exploration, &report::blocks(shared, ROWS_IN_HTML))
}

pub fn markdown(shared: &Shared<'_>) -> String {
    markdown::text(&report::blocks(shared, ROWS_IN_MARKDOWN))
}

pub fn markdown_of_check(checked: &Checked<'_>, top: usize, has_source: bool) -> String {
    markdown::text(&check::blocks(checked, top, has_source))
}
