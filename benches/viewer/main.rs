//! Opens a billion events in the viewer, with no window: frames are built and tessellated as for
//! one of 1920×1080, and not rasterised. It fails if a figure misses its target. It takes 6 GB
//! under `TMPDIR`.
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

const EVENTS: u64 = 1_000_000_000;
const MAX_RESIDENT_BYTES: u64 = 512 << 20;
const FRAME: Duration = Duration::from_millis(16);
/// Zooming in takes this many frames, from the whole run to single allocations.
const ZOOM_FRAMES: usize = 480;
/// Where on the screen it zooms in, from the left of the timeline to its right.
const PLACES: [f32; 5] = [600.0, 900.0, 1200.0, 1500.0, 1850.0];

fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (dir, file) = (scratch.path(), scratch.path().join("run.vram"));
    std::fs::write(dir.join("workload.c"), include_str!("workload.c"))?;
    std::fs::write(dir.join("driver.c"), include_str!("driver.c"))?;
    run(dir, "cc -O2 -shared -fPIC -Wl,-soname,libcuda.so.1 driver.c -o libcuda.so.1")?;
    run(dir, "cc -O2 -g workload.c libcuda.so.1 -Wl,-rpath,\"$PWD\" -o workload")?;
    run(dir, &format!("\"$VRAMTRACE\" record -- ./workload {}", EVENTS / 2))?;
    let report = run(dir, "\"$VRAMTRACE\" report --json run.vram | sed /run.vram/d >sought")?;
    // A pipe cannot seek.
    let replay = run(dir, "cat run.vram | \"$VRAMTRACE\" report --json - | sed '/\"-\"/d' >replayed")?;
    run(dir, "cmp sought replayed")?;
    println!("{EVENTS} events in {} MB", file.metadata()?.len() / 1_000_000);
    println!("report: {report:.2?}, and the same by a full replay: {replay:.2?}");

    let (context, started) = (Context::default(), Instant::now());
    let app = App::new(&context, Options { files: vec![file], ..Options::default() });
    let mut window = Window { context, app, frames: 0 };
    window.wait_for(App::is_settled);
    println!("the opening view: {:.2?}", started.elapsed());

    let zoom = PLACES.map(|x| window.jump_in(x)).into_iter().max().unwrap_or_default();
    let mut times = window.pan_and_zoom();
    times.sort();
    let slow_frame = times[times.len() * 95 / 100];
    window.wait_for(App::is_settled);
    let repaints = (0..120)
        .map(|_| window.frame(Vec::new()))
        .skip(60)
        .filter(|(_, delay)| *delay < Duration::MAX)
        .count();

    println!(
        "the slowest zoom to single allocations: {zoom:.2?}, or 1/{:.0} of the replay",
        replay.div_duration_f64(zoom)
    );
    println!(
        "a frame while panning and zooming: median {:.2?}, 95th percentile {slow_frame:.2?}",
        times[times.len() / 2]
    );
    println!("most memory: {} MiB", peak_resident_bytes()? >> 20);
    println!("repaints asked for when idle: {repaints}");
    ensure!(zoom <= replay / 100, "zooming is too slow");
    ensure!(
        slow_frame <= FRAME && peak_resident_bytes()? <= MAX_RESIDENT_BYTES && repaints == 0,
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
            let (taken, _) = self.frame(vec![Event::PointerMoved(pos2(1100.0, 250.0)), wheel]);
            // At a screen's pace, so that the decoding keeps up as it would there.
            std::thread::sleep(FRAME.saturating_sub(taken));
            taken
        };
        (0..2 * ZOOM_FRAMES).map(frame).collect()
    }

    /// From the whole run to single allocations at once. Returns how long it took for them to be shown.
    fn jump_in(&mut self, x: f32) -> Duration {
        let started = Instant::now();
        self.frame(vec![Event::PointerMoved(pos2(x, 250.0))]);
        self.frame(vec![Event::Zoom(EVENTS as f32 / 100.0)]);
        self.wait_for(App::is_settled);
        let taken = started.elapsed();
        // A screen reader's view says what is drawn.
        self.context.enable_accesskit();
        let output = self.context.run(RawInput::default(), |context| self.app.show(context));
        self.context.disable_accesskit();
        let nodes = output.platform_output.accesskit_update.map(|update| update.nodes).unwrap_or_default();
        let is_bars = |text: &str| text.contains("came or went");
        assert!(
            nodes.iter().any(|(_, node)| node.value().or(node.label()).is_some_and(is_bars)),
            "no single allocations are shown"
        );
        self.frame(vec![Event::Key {
            key: Key::Num0,
            physical_key: None,
            pressed: true,
            repeat: false,
            modifiers: Modifiers::NONE,
        }]);
        self.wait_for(App::is_settled);
        taken
    }
}

fn peak_resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    Ok(kibibytes.context("no VmHWM")?.parse::<u64>()? << 10)
}

/// Returns how long it took.
fn run(dir: &Path, script: &str) -> Result<Duration> {
    let started = Instant::now();
    let output =
        Command::new("sh").args(["-c", script]).current_dir(dir).env("VRAMTRACE", vramtrace()).output()?;
    ensure!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(started.elapsed())
}
