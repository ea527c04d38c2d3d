//! What every command owes a shell.

use crate::support::*;

fn commands(lab: &Lab) -> Vec<String> {
    let help = lab.sh("vramtrace --help").succeeded().stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.starts_with("  help"));
    let names: Vec<_> = listed
        .filter_map(|line| Some(line.strip_prefix("  ")?.split_once(' ')?.0.to_owned()))
        .filter(|name| !name.is_empty())
        .collect();
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
fn each_command_has_examples_a_section_in_the_manual_and_completions() {
    let lab = Lab::new();
    let manual = lab.sh("vramtrace man").succeeded().stdout;
    let complete = |words: &str| {
        let last = words.split(' ').count() - 1;
        let call = format!(
            "COMP_WORDS=({words}); COMP_CWORD={last}; _vramtrace vramtrace ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        lab.sh(&format!("bash -c 'source <(vramtrace completions bash); {call}'")).succeeded().stdout
    };
    for command in commands(&lab) {
        assert!(lab.words(&format!("{command} --help")).contains("Examples: "), "{command}");
        assert!(manual.contains(&format!(".SH \"VRAMTRACE {}\"", command.to_uppercase())), "{command}");
    }
    assert_eq!(
        ["vramtrace dem", "vramtrace export --to p"].map(complete),
        ["demo\n", "pytorch pprof perfetto\n"]
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (lab, file) = (Lab::new(), format!("'{REPOSITORY}/tests/fixtures/format-1.vram'"));
    let on_files = [
        "report",
        "report --json",
        "diff --from start",
        "check --max-peak 1G",
        "export --to csv -o -",
        "export --to pytorch -o -",
    ];
    let others = [
        "--help",
        "man",
        "completions zsh",
        "gpus --simulate",
        "pick --simulate",
        "monitor --simulate",
        "doctor --simulate",
        "demo --simulate -o demo.vram",
    ];
    for arguments in
        on_files.map(|command| format!("{command} {file}")).into_iter().chain(others.map(str::to_owned))
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = lab.command(&format!("exec vramtrace {arguments}"));
        assert_eq!(
            command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code(),
            Some(0),
            "{arguments}"
        );
    }
}

#[test]
#[ignore = "needs script, of util-linux: the conformance suite runs it"]
fn a_long_read_shows_progress_on_a_terminal_only() {
    let lab = Lab::new();
    let slow_disk = "#include <sys/syscall.h>\n#include <unistd.h>\nssize_t read(int file, void *bytes, size_t count) \
        { static int reads; if (reads++ < 4) usleep(600000); return syscall(SYS_read, file, bytes, count); }";
    lab.write("slow.c", slow_disk);
    lab.sh(&format!(
        "cc -shared -fPIC slow.c -o slow.so; cp '{REPOSITORY}/tests/fixtures/format-1.vram' run.vram"
    ))
    .succeeded();
    let report = "LD_PRELOAD=./slow.so vramtrace report run.vram";
    let shown = [format!("script -qec '{report}' /dev/null"), format!("{report} 2>&1")];
    assert_eq!(
        shown.map(|script| lab.sh(&script).succeeded().stdout.contains("Reading run.vram: ")),
        [true, false]
    );
}

#[test]
fn no_color_is_heeded() {
    let has_colour = |variables: &str| {
        Lab::new()
            .sh(&format!("env -u NO_COLOR CLICOLOR_FORCE=1 {variables} vramtrace --help"))
            .succeeded()
            .stdout
            .contains('\u{1b}')
    };
    assert_eq!(["", "NO_COLOR=1"].map(has_colour), [true, false]);
}
