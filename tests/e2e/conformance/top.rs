//! `top` in a real terminal, under tmux.

use serde_json::json;

use super::frameworks::support::{PYTORCH, PYTORCH_SCRIPT, pytorch};
use crate::support::*;
use crate::watch::Rig;

/// A shell in a terminal of 80 by 24, with a tmux server of its own.
struct Terminal<'a>(&'a Rig);

impl<'a> Terminal<'a> {
    fn open(rig: &'a Rig) -> Self {
        rig.sh("LC_ALL=C.UTF-8 PS1='$ ' tmux -f /dev/null -S tmux.socket new-session -d -x 80 -y 24 'bash --norc'").succeeded();
        Self(rig)
    }

    fn tmux(&self, arguments: &str) -> String {
        self.0.lab.sh(&format!("LC_ALL=C.UTF-8 tmux -S tmux.socket {arguments}")).succeeded().stdout
    }

    fn keys(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}"));
    }

    #[track_caller]
    fn until(&self, is_right: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually(|| {
                screen = self.tmux("capture-pane -p");
                is_right(&screen)
            })
        }));
        assert!(waited.is_ok(), "{screen}");
        screen
    }

    /// Returns once the `top` that `top_then_modes` started has drawn at the new size.
    fn resize(&self, width: u32, height: u32) {
        let output = |script: &str| self.0.sh(script).succeeded().stdout;
        self.tmux(&format!("resize-window -x {width} -y {height}"));
        eventually(|| output("stty size < /proc/$(cat top.pid)/fd/0") == format!("{height} {width}\n"));
        // A tiny screen shows nothing to wait for, but each frame writes to the terminal. The first
        // may have been laid out before the change.
        let writes = || output("grep syscw /proc/$(cat top.pid)/io");
        for _frame in 0..3 {
            let before = writes();
            eventually(|| writes() != before);
        }
    }

    /// The main screen, a cursor, and lines that echo.
    #[track_caller]
    fn assert_restored(&self, label: &str) {
        eventually(|| self.tmux("display -p '#{alternate_on}#{cursor_flag}'") == "01\n");
        self.until(|screen| screen.contains(&format!("{label}: icanon echo")));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.lab.sh("tmux -S tmux.socket kill-server");
    }
}

fn is_above(screen: &str, upper: &str, lower: &str) -> bool {
    screen.find(upper).zip(screen.find(lower)).is_some_and(|(upper, lower)| upper < lower)
}

/// The modes are read before the shell's line editor can put them right.
fn top_then_modes(label: &str) -> String {
    let modes = "$(stty -a | grep -owE -- -?\"(icanon|echo)\")";
    format!("sh -c \"echo \\$\\$ > top.pid; exec vramtrace top -i 100ms\"; echo {label}: {modes}")
}

#[test]
#[ignore = "needs tmux: the conformance suite runs it"]
fn top_fits_sorts_filters_shows_live_lines_and_survives_a_resize() {
    let rig = Rig::new();
    let _tenants = [
        rig.start(0, "./tenant 9000"),
        rig.start(7, "./tenant 8000"),
        rig.start(3, "vramtrace record -- ./tenant 100 leaks"),
    ];
    rig.set(5, json!({"is_lost": true}));
    let terminal = Terminal::open(&rig);
    terminal.keys(&format!("'{}' Enter", top_then_modes("quit")));
    let screen = terminal.until(|screen| screen.contains("● ./tenant 100 leaks"));
    assert!(
        (0..8).all(|gpu| screen.contains(&format!("\n  {gpu} "))) && screen.contains("9.04 / 16.0"),
        "{screen}"
    );
    assert!(
        screen.starts_with("SIMULATED") && screen.contains("fallen off the bus") && screen.contains("q quit"),
        "{screen}"
    );
    assert!(is_above(&screen, "tenant 9000", "tenant 8000"), "{screen}");
    terminal.keys("r");
    terminal.until(|screen| screen.contains("Memory▲") && is_above(screen, "tenant 8000", "tenant 9000"));

    terminal.keys("/ 9 0 0 0 Space t e n Enter Enter");
    terminal.until(|screen| screen.contains("This process is not being recorded"));
    terminal.keys("Enter / BSpace BSpace BSpace BSpace BSpace BSpace BSpace BSpace l e a k s Enter");
    terminal.until(|screen| screen.contains("100 leaks") && !screen.contains("tenant 9000"));
    terminal.keys("Enter");
    let [leak, weights] =
        ["leak", "weights"].map(|mark| format!("tenant.c:{} main", line_of("tenant.c", mark)));
    let is_growing = |screen: &str| screen.lines().any(|line| line.contains(&leak) && line.contains("MiB/s"));
    let screen = terminal.until(is_growing);
    assert!(screen.lines().any(|line| line.contains(&weights) && line.contains("100.00 MiB")), "{screen}");

    for [width, height] in [[10, 3], [1, 1], [45, 9], [160, 60]] {
        terminal.resize(width, height);
    }
    terminal.until(|screen| screen.contains("Simulated GPU") && is_growing(screen));
    terminal.keys("q");
    terminal.assert_restored("quit");
}

#[test]
#[ignore = "needs tmux and PyTorch: the conformance suite runs it"]
fn top_shows_the_lines_of_a_frameworks_tensors() {
    let rig = Rig::new();
    let _trainer =
        rig.start(0, &format!("vramtrace record --simulate -- {}", pytorch(PYTORCH, "keep_leaking")));
    let terminal = Terminal::open(&rig);
    terminal.keys("'vramtrace top -i 100ms' Enter");
    terminal.until(|screen| screen.contains('●'));
    terminal.keys("Enter");
    let leak = format!("pytorch.py:{} keep_leaking", line_of(PYTORCH_SCRIPT, "slow leak"));
    let screen =
        terminal.until(|screen| screen.lines().any(|line| line.contains(&leak) && line.contains("iB/s")));
    assert!(screen.contains("tensors"), "{screen}");
}

#[test]
#[ignore = "needs tmux: the conformance suite runs it"]
fn top_restores_the_terminal_however_it_is_ended() {
    let rig = Rig::new();
    let terminal = Terminal::open(&rig);
    let is_up = |screen: &str| screen.contains("No process is listed");
    for ending in ["C-c", "TERM", "HUP", "C-z"] {
        terminal.keys(&format!("'{}' Enter", top_then_modes(ending)));
        terminal.until(is_up);
        match ending.starts_with("C-") {
            true => terminal.keys(ending),
            false => _ = rig.sh(&format!("kill -{ending} $(cat top.pid)")).succeeded(),
        }
        terminal.assert_restored(ending);
    }
    terminal.keys("fg Enter");
    terminal.until(is_up);
    drop(terminal);
    eventually(|| !rig.sh("grep -q '^State:.[^Z]' /proc/$(cat top.pid)/status").status.success());
    assert!(rig.sh("vramtrace top").stderr.contains("top needs a terminal"));
}

#[test]
#[ignore = "needs tmux: the conformance suite runs it"]
fn top_heeds_no_color() {
    let rig = Rig::new();
    let _tenant = rig.start(0, "./tenant 9000");
    let has_colour = ["NO_COLOR=", "NO_COLOR=1"].map(|setting| {
        let terminal = Terminal::open(&rig);
        terminal.keys(&format!("'{setting} vramtrace top -i 100ms' Enter"));
        terminal.until(|screen| screen.contains("./tenant 9000"));
        let styled = terminal.tmux("capture-pane -p -e");
        assert!(styled.contains("7m"), "the selection is not marked: {styled}");
        (1..=8).any(|colour| styled.contains(&format!("\u{1b}[3{colour}")))
    });
    assert_eq!(has_colour, [true, false]);
}
