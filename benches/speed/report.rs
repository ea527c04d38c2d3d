//! `report`, beside `heaptrack_print` on the same workload.

use anyhow::Result;

use crate::calls::{Frames, workload};
use crate::{Bench, medians, show};

const PAIRS: u64 = 1_000_000;

pub fn speed(bench: &Bench) -> Result<()> {
    for (name, pairs) in [("small", PAIRS), ("large", 10 * PAIRS)] {
        bench.record(&format!("-- {}", workload("cuda", Frames::Mixed, pairs, 1)))?;
        bench.run(&format!("mv run.vram {name}.vram"))?;
    }
    bench.run(&format!("heaptrack -o large.heap {}", workload("heap", Frames::Mixed, 10 * PAIRS, 1)))?;
    let [small, its_memory, large, memory, heaptracks] = medians(|| {
        let [small, large] =
            ["small", "large"].map(|name| bench.run(&format!(r#"exec "$VRAMTRACE" report {name}.vram"#)));
        let (small, large, heaptracks) = (small?, large?, bench.run("exec heaptrack_print large.heap.*")?);
        Ok([
            small.seconds,
            small.peak_resident_bytes as f64,
            large.seconds,
            large.peak_resident_bytes as f64,
            heaptracks.seconds,
        ])
    })?;
    let millions = |seconds: f64| 20.0 * PAIRS as f64 / seconds / 1e6;
    println!(
        "report: {:.1} million events a second, in {:.1} MB. heaptrack_print: {:.1} million.",
        millions(large),
        memory / 1e6,
        millions(heaptracks)
    );
    show("its time, as a share of heaptrack_print's", large / heaptracks, 1.0);
    show("time for ten times the events", large / small, 11.0);
    show("memory for ten times the events", memory / its_memory, 1.1);
    Ok(())
}
