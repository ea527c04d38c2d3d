//! Whatever a seeded program goes through, it prints and ends as it does unrecorded, and its files open.

use std::ops::Range;

use crate::support::*;

const SEEDS_VARIABLE: &str = "VRAMTRACE_STRESS_SEEDS";

/// `FIRST..END` or one seed from the environment, or else `default`.
pub fn seeds(default: Range<u32>) -> Range<u32> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else { return default };
    let number =
        |text: &str| text.parse::<u32>().unwrap_or_else(|_| panic!("{SEEDS_VARIABLE} is not N or N..M"));
    text.split_once("..")
        .map_or_else(|| number(&text)..number(&text) + 1, |(first, end)| number(first)..number(end))
}

pub fn run(seeds: impl Iterator<Item = u32>) {
    let lab = Lab::new();
    lab.sh("mkdir frugal").succeeded();
    lab.compile("frugal_driver.c", "frugal/libcuda.so.1", "-shared -fPIC -Wl,-soname,libcuda.so.1");
    for (name, flags) in [("simulated", "-rdynamic -w"), ("on_frugal", "-rdynamic -w -DFRUGAL")] {
        lab.build("stress.c", name, flags);
        lab.build_with_recorder("stress.c", &format!("{name}_linked"), flags);
    }
    let failures: Vec<_> = seeds.filter_map(|seed| run_seed(&lab, seed).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The seed's lowest bits choose the driver, the way into the program, and whether there is a cap.
fn run_seed(lab: &Lab, seed: u32) -> Result<(), String> {
    let [is_frugal, is_linked, has_cap] = [1, 2, 4].map(|bit| seed & bit != 0);
    let (driver, program) = match is_frugal {
        true => ("env LD_LIBRARY_PATH=frugal", "on_frugal"),
        false => ("vramtrace simulate --", "simulated"),
    };
    let run = |variables: &str, launcher: &str, suffix: &str| {
        // The simulator would have to take its lock to write its books.
        lab.sh(&format!(
            "rm -f *.vram*; unset VRAMTRACE_SIM_BOOKS; \
             {variables} {driver} {launcher} timeout -s KILL 120 ./{program}{suffix} {seed}; echo status $?"
        ))
    };
    let unrecorded = run("", "", "");
    let variables = if has_cap { "IS_RECORDED=1 VRAMTRACE_MAX_SIZE=1MiB" } else { "IS_RECORDED=1" };
    let recorded =
        if is_linked { run(variables, "", "_linked") } else { run(variables, "vramtrace record --", "") };

    let require = |holds: bool, problem: &str| match holds {
        true => Ok(()),
        false => Err(format!(
            "{SEEDS_VARIABLE}={seed}: {problem}\nunrecorded:\n{}recorded:\n{}{}",
            unrecorded.stdout, recorded.stdout, recorded.stderr
        )),
    };
    let planned_ends = ["0", "10", "11", "12", "13", "143"].map(|status| format!("status {status}\n"));
    require(planned_ends.iter().any(|end| unrecorded.stdout.ends_with(end)), "the program itself is faulty")?;
    require(recorded.stdout == unrecorded.stdout, "the result differs")?;
    require(!recorded.stderr.contains("internal error"), "the recorder panicked")?;
    // A process that is killed may have created its file, and not yet written to it.
    let written = lab.snapshots().into_iter().filter(|file| lab.path(file).metadata().unwrap().len() > 0);
    let written: Vec<_> = written.collect();
    let may_have_none = ["rounds 0,", "file deleted"].iter().any(|plan| unrecorded.stderr.contains(plan));
    require(may_have_none || written.iter().any(|file| file == "run.vram"), "there is no recording")?;
    written.iter().try_for_each(|file| {
        let report = lab.sh(&format!("vramtrace report {file} --json"));
        require(report.status.success(), &format!("{file} does not open: {}", report.stderr))?;
        require(!report.stdout.contains("\"unmatched_allocations\""), &format!("{file} has lost a free"))
    })
}

#[test]
fn the_program_runs_as_it_does_unrecorded_and_its_files_open() {
    run(seeds(0..8));
}

#[test]
fn the_linked_recorder_sees_memory_run_out_without_a_descriptor_or_while_a_thread_starts() {
    run([151, 375, 431].into_iter());
}
