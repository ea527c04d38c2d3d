//! The viewer, used as a person would use it. None of this needs a display.

mod filters;
pub mod window;

use std::fs;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use egui::{DroppedFile, Event, Key, Modifiers, MouseWheelUnit, OutputCommand, PointerButton, vec2};
use egui_kittest::kittest::Queryable;
use vramtrace_format::Bytes;
use vramtrace_text::words;
use vramtrace_viewer::Options;

use crate::support::*;
use window::Window;

const SOURCE: &str = "two_gpus.c";

/// With `run.vram`, in which the weights are 100 MiB.
fn an_hour() -> Lab {
    let lab = Lab::new();
    lab.build(SOURCE, "two_gpus", "-rdynamic");
    lab.record("./two_gpus 100").succeeded();
    lab
}

fn site(mark: &str) -> String {
    format!("{SOURCE}:{}", line_of(SOURCE, mark))
}

#[test]
fn the_demos_leaking_line_is_one_click_away() {
    let lab = Lab::new();
    lab.sh("vramtrace demo --simulate -o demo.vram").succeeded();
    let device = &lab.report("demo.vram")["devices"][0];
    let size = |value: &serde_json::Value| words::bytes(Bytes(value.as_u64().unwrap()));
    let mut window = Window::open(lab.path("demo.vram"));
    window.read("SIMULATED");
    window.read(&format!("Peak {}", size(&device["peak_bytes"])));

    window.click("Finding 2: GPU 0 peaked");
    assert!(!window.shows(&format!("Line {}:", device["leaks"][0]["line"])));
    window.click("Finding 1: Leak");
    let line = &device["leaks"][0]["line"];
    assert!(
        window
            .read(&format!("Line {line}: "))
            .ends_with("debug_log.insert(request, model.stream.clone_dtod(&logits)?);")
    );
    window.read(&format!("Holds {} in 60 blocks at ", size(&device["leaks"][0]["bytes"])));

    window.0.get_by_label("Copy file:line").click();
    let copied = OutputCommand::CopyText(format!("crates/demo/src/server.rs:{line}"));
    window.0.step();
    assert_eq!(window.0.output().platform_output.commands, [copied]);

    window.click("Leaks");
    window.read(&format!("Gained {} at ", size(&device["leaks"][0]["bytes"])));
    window.read("Holder: HashMap<usize, CudaSlice<f32>>, freed at server.rs:");
    window.read("NVML: confirmed");
}

#[test]
fn a_dragged_range_shows_who_held_its_peak() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    window.read("The peak at 0:45:01.002700: 1000.00 MiB in 2 blocks");
    window.drag(window.in_timeline(0.4, 0.5), window.in_timeline(0.1, 0.5), PointerButton::Primary);
    window.read("The range's peak at 0:15:01.000900: 150.00 MiB in 2 blocks");
    window.read(&format!("{} in main: 50.00 MiB in 1 block", site("scores")));

    window.click("Call tree");
    let rows =
        |window: &Window| window.texts().into_iter().filter(|text| text.contains(" | ")).collect::<Vec<_>>();
    let expected = [
        format!("{} main | 100.00 MiB | 66.7% | 1", site("weights")),
        format!("{} main | 50.00 MiB | 33.3% | 1", site("scores")),
    ];
    assert_eq!(rows(&window), expected);
    window.click("Sort by Bytes");
    assert_eq!(rows(&window), [&*expected[1], &*expected[0]]);
    window.click(&expected[1]);
    window.read("Holds 50.00 MiB in 1 block at 0:15:01.000900");

    window.click("Allocations");
    window.click("Made in the range");
    let made: u64 = window.read(" in all").split(' ').next().unwrap().replace(',', "").parse().unwrap();
    assert!(made.abs_diff(1080) <= 1, "{made}");
}

#[test]
fn a_microsecond_in_an_hour_can_be_clicked_and_zoomed_down_to_its_block() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    let spike = window.in_timeline(901.0 / 3600.0, 0.02);
    window.drag(spike, spike, PointerButton::Primary);
    window.read("Live at 0:15:01.000900: 150.00 MiB");
    window.read("Holds 100.00 MiB in 1 block");

    assert!(!window.shows("came or went"));
    (0..5).for_each(|_| window.press(Key::Z));
    window.read("1 block came or went in this view");
    let bar = window.in_timeline(0.53, 0.35);
    window.drag(bar, bar, PointerButton::Primary);
    window.read("This block: 52,428,800 bytes, by cuMemAllocAsync");
    window.read(&format!("{} main", site("free")));
    window.click("Freed at 0:15:01.000901");
    window.read("Live at 0:15:01.000901: 100.00 MiB");
    window.press(Key::Period);
    window.read("Live at 0:15:02.000901: 101.00 MiB");
}

#[test]
fn the_wheel_zooms_at_the_pointer_and_the_view_pans() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    let span = |window: &Window| {
        let seconds = |text: &str| {
            text.trim_end_matches(" ms")
                .split(':')
                .fold(0.0, |sum, part| sum * 60.0 + part.parse::<f64>().unwrap())
        };
        let text = window.read("Timeline from ");
        let (from, to) = text["Timeline from ".len()..].split_once(" to ").unwrap();
        (seconds(from), seconds(to))
    };
    let pointer = window.in_timeline(0.75, 0.5);
    let wheel = Event::MouseWheel {
        unit: MouseWheelUnit::Point,
        delta: vec2(0.0, 220.0),
        modifiers: Modifiers::NONE,
    };
    window.send([Event::PointerMoved(pointer), wheel]);
    let is_near = |(from, to): (f64, f64), expected: (f64, f64)| {
        assert!((from - expected.0).abs().max((to - expected.1).abs()) < 2.0, "{from} {to}")
    };
    is_near(span(&window), (2025.0, 2925.0));
    window.drag(window.in_timeline(0.25, 0.5), pointer, PointerButton::Secondary);
    is_near(span(&window), (1575.0, 2475.0));
    window.press(Key::D);
    is_near(span(&window), (1755.0, 2655.0));
    window.press(Key::Num0);
    is_near(span(&window), (0.0, 3600.0));
}

#[test]
fn allocations_are_searched_and_sorted() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    window.press(Key::Num5);
    window.read("3,601 allocations");
    window.click("Sort by Size");
    window.read(&format!("{} main | 900.00 MiB | 0:45:01.002700 | 1000 ns", site("scores")));
    window.click("Search");
    // The keys of the timeline and the tabs are among these.
    window.send([Event::Text("SCORES > 2 MiB".to_owned())]);
    window.press(Key::Num1);
    window.read("2 allocations, 950.00 MiB in all");
    window.press(Key::Escape);
    window.read(&format!("Line {}: ", line_of(SOURCE, "refused")));
}

#[test]
fn each_gpu_has_its_own_figures_and_a_finding_leads_back() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    window.click("GPU 1");
    window.read("Peak 300.00 MiB");
    window.read(&format!("{} in main: 300.00 MiB", site("second")));
    assert!(!window.shows("× failed"));

    window.click("Finding 1: GPU 0 ran out of memory");
    window.read("Peak 1000.00 MiB");
    window.read("× failed at 1:00:00.003600");
    assert!(window.read(&format!("Line {}: ", line_of(SOURCE, "refused"))).contains("500 * GIB"));
    window.click("Ledger");
    let ledger = &lab.report("run.vram")["devices"][0]["out_of_memory"][0]["ledger"];
    window
        .read(&format!("The card, by NVML: {}", words::bytes(Bytes(ledger["nvml_bytes"].as_u64().unwrap()))));
}

#[test]
fn the_timeline_stacks_by_tag_thread_stream_and_ledger_line() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- steps").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    window.read("loaded at ");
    for (choice, band) in [
        ("tag phase", "phase=decode"),
        ("thread", "steps ("),
        ("stream", "default stream"),
        ("ledger line", "context and libraries"),
    ] {
        window.click("Stack by");
        window.click(choice);
        assert!(window.texts().iter().any(|text| text.starts_with(band)), "{band} in {:#?}", window.texts());
    }
}

#[test]
fn two_recordings_are_compared_by_site() {
    let lab = an_hour();
    lab.record("./two_gpus 164").succeeded();
    let window = Window::with(Options {
        files: vec![lab.path("run.vram")],
        baseline: Some(lab.path("run.vram.1")),
        ..Options::default()
    });
    window.read("1000.00 MiB → 1.04 GiB (+64.00 MiB)");
    assert_eq!(
        window.read(" | "),
        format!("{} main | +64.00 MiB | 100.00 MiB | 164.00 MiB", site("weights"))
    );
}

#[test]
fn a_file_is_followed_as_it_grows_and_rolls_over() {
    let lab = Lab::new();
    lab.build("long_runs.c", "long_runs", "-rdynamic -lm");
    let mut command = lab.command("exec vramtrace record --simulate --max-size 1M -- ./long_runs on_cue");
    command.process_group(0);
    let mut recording = start_until_ready(command);
    eventually(|| lab.sh("vramtrace report run.vram").stdout.contains("long_runs.c:"));
    let mut window = Window::open(lab.path("run.vram"));
    window.read("INCOMPLETE");
    window.read("1 allocation, 0 frees");

    drop(recording.stdin.take());
    assert!(recording.wait().unwrap().success());
    eventually(|| {
        window.settle();
        window.shows("200,001 allocations, 200,000 frees") && !window.shows("INCOMPLETE")
    });
    let rolled_off = window.in_timeline(0.3, 0.5);
    window.drag(rolled_off, rolled_off, PointerButton::Primary);
    window.read("its holders are unknown");
    window.send([Event::PointerMoved(rolled_off + vec2(9.0, 0.0))]);
    window.0.run_steps(8);
    window.read("Up to 1.0");
}

#[test]
fn a_large_file_shows_its_figures_at_once_and_loading_can_be_cancelled() {
    let lab = Lab::new();
    lab.build("long_runs.c", "long_runs", "-rdynamic -lm");
    lab.record("./long_runs at_length").succeeded();
    let mut window = Window::loading(Options { files: vec![lab.path("run.vram")], ..Options::default() });
    eventually(|| {
        window.0.step();
        window.shows("3,000,001 allocations")
    });
    window.click("Cancel");
    assert!(
        window.shows("Loading stopped") && window.shows("The peak at") && !window.shows("Loading events")
    );
}

#[test]
fn a_selected_block_keeps_up_with_its_file_and_goes_with_its_run() {
    let lab = Lab::new();
    lab.sh("vramtrace demo --simulate -o demo.vram && head -c $(($(wc -c < demo.vram) / 2)) demo.vram > shown.vram").succeeded();
    let mut window = Window::open(lab.path("shown.vram"));
    window.press(Key::Num5);
    window.click(" | 62.50 MiB | ");
    window.read("Not freed");
    let mut until = |script: &str, condition: fn(&Window) -> bool| {
        lab.sh(script).succeeded();
        eventually(|| {
            window.settle();
            condition(&window)
        });
    };
    until("tail -c +$(($(wc -c < shown.vram) + 1)) demo.vram >> shown.vram", |window| {
        window.shows("Freed at") && !window.shows("INCOMPLETE")
    });
    until("vramtrace simulate -- test-program-library reloads && cat run.vram > shown.vram", |window| {
        window.shows("260,004 allocations, ") && !window.shows("INCOMPLETE")
    });
    assert!(!window.shows("This block"));
}

#[test]
fn a_bad_file_gives_a_message_and_another_can_be_dropped_or_typed() {
    let lab = an_hour();
    fs::write(lab.path("notes.txt"), "these are not the bytes of a recording").unwrap();
    let mut window = Window::open(lab.path("notes.txt"));
    window.read("notes.txt: not a vramtrace snapshot");

    let field = window.0.get_by_role(egui::accesskit::Role::TextInput).rect().center();
    window.drag(field, field, PointerButton::Primary);
    window.send([Event::Text(lab.path("absent.vram").display().to_string())]);
    window.press(Key::Enter);
    window.read("absent.vram: No such file");

    window
        .0
        .input_mut()
        .dropped_files
        .push(DroppedFile { path: Some(lab.path("run.vram")), ..DroppedFile::default() });
    window.settle();
    window.read("Peak 1000.00 MiB");
}

#[test]
fn what_is_unknown_is_not_drawn() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- test-program-library late").succeeded();
    Window::open(lab.path("run.vram")).read("MID-RUN");

    lab.record("test-program-library late-after-init").succeeded();
    let window = Window::open(lab.path("run.vram"));
    window.read("what was live at any moment is unknown");
    assert!(window.shows("INCOMPLETE: CUDA was in use") && !window.shows("Timeline from"));

    lab.sh("strip -o stripped \"$(command -v linked)\" && vramtrace simulate -- ./stripped").succeeded();
    Window::open(lab.path("run.vram")).read("No line numbers");
}

#[test]
fn the_editor_gets_the_file_and_the_line() {
    let lab = an_hour();
    fs::write(lab.path("editor"), "printf '%s\\n' \"$@\" > \"$0.part\" && mv \"$0.part\" \"$0.out\"")
        .unwrap();
    let mut window = Window::open(lab.path("run.vram"));
    window.click("Settings");
    window.click("Editor command");
    window.send([Event::Text(format!("sh {} +{{line}}", lab.path("editor").display()))]);
    window.click("Peak 1000.00 MiB");
    window.click("Open in editor");
    eventually(|| lab.path("editor.out").exists());
    let expected =
        format!("+{}\n{}\n", line_of(SOURCE, "refused"), lab.path(SOURCE).canonicalize().unwrap().display());
    assert_eq!(fs::read_to_string(lab.path("editor.out")).unwrap(), expected);
}

#[test]
fn an_idle_window_asks_for_no_repaint() {
    let lab = an_hour();
    let mut window = Window::open(lab.path("run.vram"));
    for key in [Key::Num1, Key::Num2, Key::Num3, Key::Num4, Key::Num5, Key::Num6] {
        window.press(key);
        window.0.run_steps(8);
        assert_eq!(
            window.0.output().viewport_output[&egui::ViewportId::ROOT].repaint_delay,
            Duration::MAX,
            "{key:?}"
        );
    }
}

#[test]
fn without_a_display_there_is_advice_and_still_a_screenshot() {
    let lab = an_hour();
    let refused = lab.sh("vramtrace view run.vram");
    assert!(
        refused.status.code() == Some(2)
            && refused.stderr.contains("no display")
            && refused.stderr.contains("vramtrace report")
    );
    assert!(
        lab.sh("vramtrace view two_gpus.c --screenshot out.png").stderr.contains("not a vramtrace snapshot")
    );
    assert!(
        lab.sh("cp run.vram kept.vram; vramtrace view --screenshot *.vram")
            .stderr
            .contains("would overwrite")
    );

    lab.sh("vramtrace view run.vram --screenshot out.png --theme dark").succeeded();
    let mut png = png::Decoder::new(std::io::BufReader::new(fs::File::open(lab.path("out.png")).unwrap()))
        .read_info()
        .unwrap();
    let mut pixels = vec![0; png.output_buffer_size().unwrap()];
    png.next_frame(&mut pixels).unwrap();
    // The spike's line has the first colour. Above the weights, only the spikes are in the timeline.
    let is_spike = |x: usize, y: usize| pixels[3 * (1280 * y + x)..][..3] == [0xd5, 0x5e, 0x00];
    let tall: Vec<_> =
        (400..1280).filter(|x| (100..310).filter(|y| is_spike(*x, *y)).count() > 100).collect();
    assert!(
        (png.info().width, png.info().height) == (1280, 720) && (1..=3).contains(&tall.len()),
        "{tall:?}"
    );
}

#[test]
fn an_estimate_is_drawn_and_its_excess_leads_to_the_line() {
    let lab = Lab::new();
    lab.sh("vramtrace simulate -- estimate").succeeded();
    let mut window = Window::open(lab.path("run.vram"));
    // If the program stalled at its peak, the first scale shows only the changes up there.
    window.click("Scale");
    window.click("from zero");
    assert_eq!(window.read("estimate: "), "estimate: 80.00 MiB");
    window.press(Key::Num7);
    window.read("Excess in part=kv: +16.00 MiB (100.0%)");
    let line = line_of("examples/estimate.rs", "kv");
    window.click(&format!("+16.00 MiB  estimate.rs:{line}"));
    assert!(window.read(&format!("Line {line}: ")).contains("zeros::<f32>"));

    lab.sh("vramtrace view run.vram --estimate 90MB --screenshot shot.png").succeeded();
    assert_eq!(lab.sh("vramtrace view run.vram --tokens 5 --screenshot shot.png").status.code(), Some(2));
}
