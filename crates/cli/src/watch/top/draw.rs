//! The screen: the GPUs with their graphs, and below them the processes or one process's lines.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Cell, Paragraph, RenderDirection, Row, Sparkline, SparklineBar, Table, Wrap};
use vramtrace_analysis::live::{Live, LiveLine};
use vramtrace_render::sentences;
use vramtrace_text::words::{bytes, count, counted, inert, seconds};
use vramtrace_watch::fields::Field;
use vramtrace_watch::{Gpu, Look};

use super::lines::Lines;
use super::state::{History, Order, State};

const MAX_GRAPH_HEIGHT: u16 = 4;
/// From this width there is room for the GPUs' names.
const WIDE: u16 = 110;
/// Any narrower, and figures would lose their first digits.
const MIN_WIDTH: u16 = 50;
const MIN_LIST_HEIGHT: u16 = 3;
const GIB: f64 = (1u64 << 30) as f64;

pub fn all(frame: &mut Frame<'_>, state: &mut State) {
    if frame.area().width < MIN_WIDTH {
        return frame.render_widget(
            Paragraph::new("The window is too narrow. q quits.").wrap(Wrap { trim: true }),
            frame.area(),
        );
    }
    let hint = growth_hint(state);
    let [top, body, above_footer, bottom] =
        Layout::vertical([Length(1), Fill(1), Length(hint.is_some().into()), Length(1)]).areas(frame.area());
    frame.render_widget(hint, above_footer);
    frame.render_widget(footer(state), bottom);
    let Some(look) = state.reading.as_ref().map(|reading| &reading.look) else {
        return frame.render_widget("Reading the GPUs…", top);
    };
    let age =
        look.time.elapsed().ok().filter(|age| *age > 3 * state.interval + std::time::Duration::from_secs(2));
    let stale = age.map_or(String::new(), |age| format!("NO READING FOR {}. ", seconds(age.as_secs_f64())));
    frame.render_widget(Line::from(inert(stale + &look.heading())).bold(), top);

    let count = look.gpus.len().max(1) as u16;
    let room = body.height.saturating_sub(MIN_LIST_HEIGHT + 1);
    let height = ((body.height / 2).min(room.saturating_sub(1)) / count).clamp(1, MAX_GRAPH_HEIGHT);
    let for_gpus = (1 + count * height).min(room);
    let [upper, _, lower] = Layout::vertical([Length(for_gpus), Length(1), Fill(1)]).areas(body);
    gpu_rows(frame, upper, look, state, height);
    match &state.lines {
        Some(lines) => live_lines(frame, lower, lines),
        None => processes(frame, lower, state),
    }
}

/// The command comes first, as a narrow window cuts the rest.
fn growth_hint(state: &State) -> Option<Line<'static>> {
    let recorded = &state.reading.as_ref()?.recorded;
    let growing = state.growth.growing().into_iter().find(|growing| !recorded.contains(&growing.pid))?;
    Some(Line::from(format!("Growing. See why: {}   {}", growing.command(), growing.text())).red())
}

fn footer(state: &State) -> Line<'static> {
    let filter = inert(&state.filter);
    Line::from(match (state.is_typing, &state.lines) {
        (true, _) => format!("Filter: {filter}█  Enter keeps it, Esc clears it"),
        (_, Some(_)) => "Esc back to the processes  q quit".to_owned(),
        _ if !filter.is_empty() => format!("Filter: {filter}  Esc clears it  Enter lines  s sort  q quit"),
        _ => "↑↓ select  Enter source lines (if ●)  s sort  r reverse  / filter  q quit".to_owned(),
    })
    .reversed()
}

/// Index, name, memory, its graph, utilisation, its graph, temperature and power.
fn columns(row: Rect) -> [Rect; 8] {
    let name = if row.width >= WIDE { 22 } else { 0 };
    Layout::horizontal([
        Length(3),
        Length(name),
        Length(15),
        Fill(3),
        Length(7),
        Fill(2),
        Length(7),
        Length(7),
    ])
    .spacing(1)
    .areas(row)
}

fn gpu_rows(frame: &mut Frame<'_>, area: Rect, look: &Look, state: &State, height: u16) {
    let mut rows = area.rows();
    let Some(heading) = rows.next() else { return };
    let span = |graph: Rect| {
        format!(
            "last {}",
            seconds(f64::from(graph.width) * state.interval.as_secs_f64()).replace(".00 ", " ")
        )
    };
    let cells = columns(heading);
    let titles = ["GPU", "Name", "Memory, GiB", &span(cells[3]), "Busy", &span(cells[5]), "Temp", "Power"];
    for (index, (title, cell)) in titles.into_iter().zip(cells).enumerate() {
        let title = if vramtrace_text::columns::width(title) <= cell.width.into() { title } else { "" };
        frame.render_widget(
            if index == 1 { Line::from(title) } else { Line::from(title).right_aligned() }.underlined(),
            cell,
        );
    }
    let room = usize::from((area.height - 1) / height);
    let shown = if look.gpus.len() > room { room.saturating_sub(1) } else { room };
    for (gpu, row) in look.gpus.iter().take(shown).zip(rows.step_by(height.into())) {
        gpu_row(frame, Rect { height, ..row }, look, gpu, &state.histories[&gpu.status.index]);
    }
    if let Some(last) = area.rows().next_back().filter(|_| look.gpus.len() > shown) {
        frame.render_widget(
            Line::from(format!(
                "{}: enlarge the window, or use --devices",
                counted((look.gpus.len() - shown) as u64, "more GPU")
            )),
            last,
        );
    }
}

fn gpu_row(frame: &mut Frame<'_>, area: Rect, look: &Look, gpu: &Gpu, history: &History) {
    let (status, graphs) = (&gpu.status, columns(area));
    let baseline = Rect { y: area.bottom() - 1, height: 1, ..area };
    let [index, name, memory, _, busy, _, heat, power] = columns(baseline);
    frame.render_widget(Line::from(status.index.to_string()).right_aligned().bold(), index);
    frame.render_widget(
        Line::from(inert(status.name.as_deref().unwrap_or("unknown").trim_start_matches("NVIDIA "))),
        name,
    );
    if let Some(trouble) = &status.trouble {
        return frame.render_widget(
            Line::from(inert(format_args!("Cannot be read: {trouble}."))).red(),
            memory.union(power),
        );
    }
    let in_instances =
        gpu.used().map_or("unknown".to_owned(), |used| format!("{:.2} in MIG", used.0 as f64 / GIB));
    let used = status.memory.map_or(in_instances, |own| {
        format!("{:.2} / {:.1}", own.used_bytes as f64 / GIB, own.total_bytes as f64 / GIB)
    });
    frame.render_widget(Line::from(used).right_aligned(), memory);
    let is_slowed = status.throttle.is_some_and(|throttle| throttle.is_harmful());
    for (field, cell) in
        Field::named(["utilisation", "temperature", "power"]).into_iter().zip([busy, heat, power])
    {
        let style = if is_slowed && cell == heat { Style::new().red().bold() } else { Style::new() };
        frame.render_widget(Line::styled(field.spelled(look, gpu), style).right_aligned(), cell);
    }
    for (figure, (graph, colour)) in
        [(graphs[3], Color::Cyan), (graphs[5], Color::Green)].into_iter().enumerate()
    {
        // Rounded up, so that a little is not drawn as none.
        let eighths = u64::from(graph.height) * 8;
        let bars = history
            .iter()
            .map(|point| SparklineBar::from(point[figure].map(|percent| (percent * eighths).div_ceil(100))));
        frame.render_widget(
            Sparkline::default().data(bars).max(eighths).direction(RenderDirection::RightToLeft).fg(colour),
            graph,
        );
    }
}

fn figure(text: impl ToString) -> Cell<'static> {
    Line::from(text.to_string()).right_aligned().into()
}

fn processes(frame: &mut Frame<'_>, area: Rect, state: &mut State) {
    let title = |text: &str, order: Order| {
        let is_descending = (order == Order::Memory) != state.is_reversed;
        format!(
            "{text}{}",
            if order != state.order {
                ""
            } else if is_descending {
                "▼"
            } else {
                "▲"
            }
        )
    };
    let heading = Row::new([
        figure(title("PID", Order::Pid)),
        figure(title("GPU", Order::Gpu)),
        title("User", Order::User).into(),
        figure(title("Memory", Order::Memory)),
        "".into(),
        title("Command", Order::Command).into(),
    ]);
    let row = |(gpu, process): (u32, &vramtrace_watch::GpuProcess)| {
        let (user, command) = process.user_and_command();
        let pid = process.identity.as_ref().map(|identity| identity.pid);
        let is_recorded = state.reading.iter().zip(pid).any(|(reading, pid)| reading.recorded.contains(&pid));
        let mark = Cell::from(if is_recorded { "●" } else { "" }).red();
        Row::new([
            figure(process.pid),
            figure(gpu),
            inert(user).into(),
            figure(process.used.map_or("unknown".to_owned(), bytes)),
            mark,
            inert(command).into(),
        ])
    };
    let rows: Vec<_> = state.rows().into_iter().map(row).collect();
    if let Some(first) = area.rows().nth(1).filter(|_| rows.is_empty()) {
        frame.render_widget(
            if state.filter.is_empty() { "No process is listed." } else { "No process matches." },
            first,
        );
    }
    let table = Table::new(rows, [Length(8), Length(4), Length(10), Length(11), Length(1), Fill(1)])
        .header(heading.underlined());
    state.table.select(Some(state.selected_row()));
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut state.table);
}

fn live_lines(frame: &mut Frame<'_>, area: Rect, lines: &Lines) {
    let [title, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    frame.render_widget(
        Line::from(inert(format_args!("Source lines that hold memory in {}", lines.title))).bold(),
        title,
    );
    let mut sentence =
        |text: &str| frame.render_widget(Paragraph::new(inert(text)).wrap(Wrap { trim: true }), body);
    let report = match lines.latest() {
        None => return sentence("Reading the recording…"),
        Some(Err(error)) => return sentence(&error),
        Some(Ok(report)) => report,
    };
    let live = Live::of(&report);
    let summary = sentences::live::totals(&report, &live);
    if live.lines.is_empty() {
        return sentence(&summary);
    }
    let heading = Row::new([
        "Where".into(),
        figure("Allocated"),
        figure("Blocks"),
        figure("Growth"),
        Cell::from("Line"),
    ])
    .underlined();
    let table =
        Table::new(live.lines.iter().map(line_row), [Length(6), Length(11), Length(7), Length(14), Fill(1)])
            .header(heading);
    let [totals, list] = Layout::vertical([Length(1), Fill(1)]).areas(body);
    frame.render_widget(Line::from(summary), totals);
    frame.render_widget(table, list);
}

fn line_row(held: &LiveLine<'_>) -> Row<'static> {
    let share = held.share;
    let line = inert(format_args!(
        "{}  {}",
        share.site.brief_description(),
        share.site.source_text.as_deref().unwrap_or_default()
    ));
    let row = Row::new([
        inert(sentences::live::place(held.heap)).into(),
        figure(bytes(share.holding.bytes)),
        figure(count(share.holding.count)),
        figure(sentences::live::growth(held)),
        line.into(),
    ]);
    if held.bytes_per_second.is_some() { row.red() } else { row }
}
