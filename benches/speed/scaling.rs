//! How each command grows with the stacks, and with the live blocks.

use anyhow::Result;

use crate::{Bench, show};

const COMMANDS: [&str; 12] = [
    "report FILE",
    "report FILE --json",
    "check FILE --max-peak 1TiB",
    "diff FILE ./FILE",
    "view FILE --screenshot out.png",
    "export FILE --to html -o out",
    "export FILE --to markdown -o out",
    "export FILE --to pprof -o out",
    "export FILE --to pytorch -o out",
    "export FILE --to perfetto -o out",
    "export FILE --to csv -o out",
    "export FILE --to json -o out",
];

pub fn every_command(bench: &Bench) -> Result<()> {
    bench.build_with_addresses("many.c", "many")?;
    for (what, sizes) in
        [("stacks", ["20000 20000", "200000 200000"]), ("live blocks", ["100 100000", "100 1000000"])]
    {
        for (name, arguments) in ["small", "large"].into_iter().zip(sizes) {
            bench.record(&format!("--max-memory 4GiB -- ./many {arguments}"))?;
            bench.run(&format!("mv run.vram {name}.vram"))?;
        }
        println!("Ten times the {what}:");
        for command in COMMANDS {
            let run = |file| {
                bench.run(&format!(r#"exec "$VRAMTRACE" {} >/dev/null"#, command.replace("FILE", file)))
            };
            let (small, large) = (run("small.vram")?, run("large.vram")?);
            println!(
                "{command}: {:.2} s of CPU, {} MB",
                large.cpu_seconds,
                large.peak_resident_bytes / 1_000_000
            );
            show("time", large.cpu_seconds / small.cpu_seconds, 12.0);
            show("memory", large.peak_resident_bytes as f64 / small.peak_resident_bytes as f64, 12.0);
        }
        bench.run(r#"ulimit -v 488281; "$VRAMTRACE" report large.vram"#)?;
        println!("report runs in 500 MB of address space.");
    }
    Ok(())
}
