//! How many events the recorder's own threads can take, beside those of release 1.

use anyhow::Result;

use crate::calls::{Frames, workload};
use crate::{Bench, figure, medians, show};

const PAIRS: u64 = 2_000_000;

pub fn against_release_1(bench: &Bench) -> Result<()> {
    let release_1 = bench.release_1()?;
    let program = workload("cuda", Frames::Mixed, PAIRS, 1);
    let [now, then] = medians(|| {
        let old = bench.run(&format!(r#"rm -f old.vram; "{release_1}" record -o old.vram -- {program}"#))?;
        Ok([
            figure(&bench.record(&format!("-- {program}"))?.0, "others")? / 2.0,
            figure(&old, "others")? / 2.0,
        ])
    })?;
    println!(
        "The recorder's threads take {now:.0} ns of CPU an event, which is {:.1} million events a second. Release 1 takes {then:.0} ns.",
        1e3 / now
    );
    show("as a share of release 1's time", now / then, 0.333);
    Ok(())
}
