//! The viewer in a real window under Xvfb, with mouse and keys from xdotool. Where to click comes
//! from the same moves in `egui_kittest`, and what was selected from the editor that it starts.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use egui::Key;

use crate::support::*;
use crate::viewer::window::Window;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

struct Desktop {
    _server: Running,
    display: String,
    lab: Lab,
}

impl Desktop {
    fn start() -> Self {
        let lab = Lab::new();
        let mut command =
            lab.command("exec Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 1280x720x24 -fbdir .");
        let mut server = Running(command.stdout(Stdio::piped()).spawn().unwrap());
        let number = BufReader::new(server.0.stdout.take().unwrap())
            .lines()
            .next()
            .expect("Xvfb did not start")
            .unwrap();
        fs::write(lab.path("editor"), "echo \"$1\" > line.part && mv line.part line").unwrap();
        Self { _server: server, display: format!(":{number}"), lab }
    }

    /// Returns once the demo's leak has been drawn.
    fn open(&self, arguments: &str) -> Running {
        let variables = "WINIT_X11_SCALE_FACTOR=1 XDG_DATA_HOME=$PWD VRAMTRACE_EDITOR='sh editor {line}'";
        let mut command =
            self.lab.command(&format!("DISPLAY={} {variables} exec vramtrace {arguments}", self.display));
        let viewer = Running(command.stdout(Stdio::null()).spawn().unwrap());
        eventually(|| self.leak_pixels() > 5000);
        self.xdotool("search --name vramtrace windowfocus --sync");
        viewer
    }

    /// The screen is in a file, as blue, green, red and a spare byte.
    fn leak_pixels(&self) -> usize {
        let screen = fs::read(self.lab.path("Xvfb_screen0")).unwrap();
        screen.rchunks_exact(4).filter(|pixel| pixel[..3] == [0x00, 0x5e, 0xd5]).count()
    }

    fn xdotool(&self, commands: &str) {
        self.lab.sh(&format!("DISPLAY={} xdotool {commands}", self.display)).succeeded();
    }

    fn click(&self, twin: &Window, part: &str) {
        // Near the top, since a card that is open in the twin may not be so here yet.
        let rect = twin.rect_of(part);
        let position = egui::pos2(rect.center().x, rect.center().y.min(rect.top() + 12.0));
        self.xdotool(&format!("mousemove {:.0} {:.0} sleep 0.3 click 1 sleep 0.4", position.x, position.y));
    }

    /// Clicks `part` until the editor is started on `line`: a slow machine may draw late.
    fn expect_line_after(&self, twin: &mut Window, part: &str, line: &serde_json::Value) {
        twin.click(part);
        eventually(|| {
            self.click(twin, part);
            self.click(twin, "Open in editor");
            fs::read_to_string(self.lab.path("line"))
                .is_ok_and(|found| found.trim().parse().ok() == line.as_u64())
        });
        fs::remove_file(self.lab.path("line")).unwrap();
    }

    fn quit(&self, mut viewer: Running) {
        self.xdotool("key ctrl+q");
        eventually(|| viewer.0.try_wait().unwrap().is_some());
        assert!(viewer.0.wait().unwrap().success());
        eventually(|| self.leak_pixels() == 0);
    }
}

#[test]
#[ignore = "needs Xvfb and xdotool: the conformance suite runs it"]
fn the_demo_opens_a_window_that_takes_mouse_and_keys_and_remembers_its_layout() {
    let desktop = Desktop::start();
    let viewer = desktop.open("demo --simulate -o demo.vram");
    let device = &desktop.lab.report("demo.vram")["devices"][0];
    let (leak, holder) = (&device["leaks"][0]["line"], &device["peak_sites"][0]["line"]);
    let mut twin = Window::open(desktop.lab.path("demo.vram"));
    desktop.expect_line_after(&mut twin, "Finding 2", holder);
    desktop.xdotool("key 3");
    twin.press(Key::Num3);
    desktop.expect_line_after(&mut twin, "Candidate 1", leak);

    // Zooming in changes how much of the leak is in view.
    let (whole_run, start) = (desktop.leak_pixels(), twin.in_timeline(0.2, 0.85));
    let zoom =
        format!("mousemove {:.0} {:.0} sleep 0.3 click --repeat 10 --delay 50 4 sleep 0.4", start.x, start.y);
    // Repeated, as the clicks are: a window that draws late can miss them.
    eventually(|| {
        desktop.xdotool(&zoom);
        desktop.leak_pixels().abs_diff(whole_run) > whole_run / 5
    });
    eventually(|| {
        desktop.xdotool("mousemove 100 700 key 0 sleep 0.4");
        desktop.leak_pixels().abs_diff(whole_run) < whole_run / 20
    });

    let cpu_ticks = || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", viewer.0.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>()
    };
    eventually(|| {
        let before = cpu_ticks();
        std::thread::sleep(Duration::from_secs(2));
        cpu_ticks() == before
    });
    desktop.quit(viewer);

    let viewer = desktop.open("view demo.vram");
    desktop.expect_line_after(&mut twin, "Finding 2", holder);
    desktop.expect_line_after(&mut twin, "Candidate 1", leak);
    desktop.quit(viewer);
}

#[test]
#[ignore = "needs a Chinese font: the conformance suite runs it"]
fn text_in_another_script_gets_one_of_the_machines_fonts() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- steps && cp run.vram 显存.vram && cp run.vram \u{10fffd}.vram").succeeded();
    let can_draw =
        |window: &Window| window.0.ctx.fonts_mut(|fonts| fonts.has_glyphs(&egui::FontId::default(), "显存"));
    let window = Window::open(lab.path("显存.vram"));
    assert!(can_draw(&window) && !window.shows("No font"));
    let window = Window::open(lab.path("\u{10fffd}.vram"));
    assert!(!can_draw(&window) && window.shows("No font on this machine has U+10FFFD"));
}
