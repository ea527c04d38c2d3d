//! Opens 50 million events in the viewer, with no window: frames are built and tessellated as for
//! one of 1920×1080, and not rasterised. It fails if a figure misses its target.
//!
//! ```text
//! cargo bench --bench viewer
//! ```

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use egui::{Context, Event, Key, Modifiers, MouseWheelUnit, Pos2, RawInput, Rect, ViewportId, pos2, vec2};
use vramtrace_tests::vramtrace;
use vramtrace_viewer::{App, Options};

const EVENTS: u64 = 50_000_000;
const FRAME: Duration = Duration::from_millis(16);
/// Zooming in takes this many frames, from the whole run to single allocations.
const ZOOM_FRAMES: usize = 400;

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path();
    std::fs::write(dir.join("workload.c"), include_str!("workload.c"))?;
    run(
        dir,
        "\"$VRAMTRACE\" simulate -- sh -c 'cc -O2 -g workload.c -L\"${LD_LIBRARY_PATH%%:*}\" -lcuda -o workload'",
    )?;
    run(dir, &format!("\"$VRAMTRACE\" record --simulate -- ./workload {}", EVENTS / 2))?;
    let started = Instant::now();
    run(dir, "\"$VRAMTRACE\" report run.vram")?;
    let report_time = started.elapsed();

    let (context, started) = (Context::default(), Instant::now());
    let app = App::new(&context, Options { files: vec![dir.join("run.vram")], ..Options::default() });
    let mut window = Window { context, app, frames: 0 };
    window.wait_for(App::has_picture);
    let first_picture = started.elapsed();
    window.wait_for(App::is_settled);
    let loaded = started.elapsed();

    let mut times = window.pan_and_zoom();
    times.sort();
    let slow_frame = times[times.len() * 95 / 100];
    let sorting = window.sort_the_table();
    let bytes_per_event = peak_resident_bytes()? as f64 / EVENTS as f64;
    let repaints = (0..120)
        .map(|_| window.frame(Vec::new()))
        .skip(60)
        .filter(|(_, delay)| *delay < Duration::MAX)
        .count();

    let ratio = loaded.as_secs_f64() / report_time.as_secs_f64();
    println!("{EVENTS} events in {} MB", std::fs::metadata(dir.join("run.vram"))?.len() / 1_000_000);
    println!("first picture: {first_picture:.2?}");
    println!("everything loaded: {loaded:.2?}, {ratio:.2} times the {report_time:.2?} of `report`");
    println!(
        "a frame while panning and zooming: median {:.2?}, 95th percentile {slow_frame:.2?}",
        times[times.len() / 2]
    );
    println!("sorting all allocations by size, in the background: {sorting:.2?}");
    println!("most memory, with that table: {bytes_per_event:.1} bytes an event");
    println!("repaints asked for when idle: {repaints}");
    ensure!(first_picture <= Duration::from_secs(2) && ratio <= 5.0, "loading is too slow");
    ensure!(
        slow_frame <= FRAME && bytes_per_event <= 32.0 && repaints == 0,
        "frames or memory cost too much"
    );
    Ok(())
}

struct Window {
    context: Context,
    app: App,
    frames: u32,
}

impl Window {
    /// Returns how long it took, and how soon it wants the next.
    fn frame(&mut self, events: Vec<Event>) -> (Duration, Duration) {
        self.frames += 1;
        let screen_rect = Some(Rect::from_min_size(Pos2::ZERO, vec2(1920.0, 1080.0)));
        let input = RawInput {
            screen_rect,
            events,
            time: Some((FRAME * self.frames).as_secs_f64()),
            ..RawInput::default()
        };
        let started = Instant::now();
        let output = self.context.run(input, |context| self.app.show(context));
        std::hint::black_box(self.context.tessellate(output.shapes, 1.0));
        (started.elapsed(), output.viewport_output[&ViewportId::ROOT].repaint_delay)
    }

    fn wait_for(&mut self, condition: fn(&App) -> bool) {
        self.frame(Vec::new());
        while !condition(&self.app) {
            std::thread::sleep(FRAME);
            self.frame(Vec::new());
        }
    }

    /// All the way in and out again, panning all the time, so that no frame repeats another.
    fn pan_and_zoom(&mut self) -> Vec<Duration> {
        let frame = |index: usize| {
            let delta =
                vec2(if index % 100 < 50 { 6.0 } else { -6.0 }, if index < ZOOM_FRAMES { 6.0 } else { -6.0 });
            let wheel = Event::MouseWheel { unit: MouseWheelUnit::Point, delta, modifiers: Modifiers::NONE };
            self.frame(vec![Event::PointerMoved(pos2(1100.0, 250.0)), wheel]).0
        };
        (0..2 * ZOOM_FRAMES).map(frame).collect()
    }

    fn sort_the_table(&mut self) -> Duration {
        self.frame(vec![Event::Key {
            key: Key::Num5,
            physical_key: None,
            pressed: true,
            repeat: false,
            modifiers: Modifiers::NONE,
        }]);
        self.wait_for(App::is_settled);
        // A screen reader's view has the heading's place.
        self.context.enable_accesskit();
        let output = self.context.run(RawInput::default(), |context| self.app.show(context));
        let nodes = output.platform_output.accesskit_update.map(|update| update.nodes).unwrap_or_default();
        let heading = nodes
            .iter()
            .find(|(_, node)| node.label() == Some("Sort by Size"))
            .and_then(|(_, node)| node.bounds());
        let pos = heading
            .map(|bounds| pos2(bounds.x0 as f32 + 5.0, bounds.y0 as f32 + 5.0))
            .expect("the table is not shown");
        let started = Instant::now();
        for pressed in [true, false] {
            let button = Event::PointerButton {
                pos,
                button: egui::PointerButton::Primary,
                pressed,
                modifiers: Modifiers::NONE,
            };
            self.frame(vec![Event::PointerMoved(pos), button]);
        }
        self.wait_for(App::is_settled);
        started.elapsed()
    }
}

fn peak_resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(kibibytes.context("no VmHWM")?.parse::<u64>()? << 10)
}

fn run(dir: &Path, script: &str) -> Result<()> {
    let output =
        Command::new("sh").args(["-c", script]).current_dir(dir).env("VRAMTRACE", vramtrace()).output()?;
    ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
