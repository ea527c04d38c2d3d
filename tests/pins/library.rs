//! What the linked library gives a running program: metrics, files, and its variables' meaning.

use std::path::Path;

use serde_json::json;
use vramtrace::cudarc::driver::CudaContext;
use vramtrace::{Allocator, StartError, SubAllocator};

use crate::golden::assert_golden;
use crate::support::{MIB, here, metrics, on_simulator, run, vramtrace};

fn gpu() -> Allocator {
    Allocator::new(CudaContext::new(0).unwrap().default_stream())
}

#[test]
fn the_metrics_keep_their_names_labels_and_values() {
    on_simulator(&[], || {
        let off = metrics(&vramtrace::prometheus());
        let _recording = vramtrace::builder().start().unwrap();
        let (gpu, pages) = (gpu(), SubAllocator::new("kv-cache"));
        drop(gpu.zeros::<u8>("scratch", 24 << 20).unwrap());
        let _slab = pages.slab(|| gpu.zeros::<u8>("slab", 16 << 20).unwrap());
        vramtrace::tag("route", "/chat").run(|| (0..3).for_each(|page| pages.allocated(page, MIB)));
        pages.freed(0);
        gpu.zeros::<u8>("too large", 1 << 40).unwrap_err();

        let mut on = metrics(&vramtrace::prometheus());
        // These two are sampled, so on a busy machine they may be from before the last call.
        for sampled in ["vramtrace_reserved_bytes", "vramtrace_card_free_bytes"] {
            crate::golden::unpin(&mut on[sampled], &["="]);
        }
        let all = json!({"content_type": vramtrace::PROMETHEUS_CONTENT_TYPE, "off": off, "on": on});
        assert_golden("library-metrics", &all, &[]);
    });
}

#[test]
fn a_variable_switches_recording_off() {
    on_simulator(&[("VRAMTRACE_ENABLED", "0")], || {
        assert!(!vramtrace::start("run.vram").unwrap().is_active());
        assert!(!Path::new("run.vram").exists());
    });
}

#[test]
fn variables_win_over_the_builder() {
    let variables = [
        ("VRAMTRACE_ENABLED", "1"),
        ("VRAMTRACE_OUTPUT", "chosen.vram"),
        ("VRAMTRACE_MAX_SIZE", "8MiB"),
        ("VRAMTRACE_SNAPSHOT_ON", "oom,usr1,usr2,90%,70GiB"),
    ];
    on_simulator(&variables, || {
        let recording = vramtrace::builder().enabled(false).output("run.vram").start().unwrap();
        gpu().zeros::<u8>("too large", 1 << 40).unwrap_err();
        drop(recording);
        for file in ["chosen.vram", "chosen.oom-1.vram"] {
            let report = run(vramtrace("report --json").arg(here(file))).succeeded().json();
            assert_eq!(report["devices"][0]["failed_allocations"], 1);
            assert_eq!(report["recordings"][0]["max_size_bytes"], 8 * MIB);
        }
    });
}

#[test]
fn a_variable_that_makes_no_sense_is_named() {
    on_simulator(&[("VRAMTRACE_SNAPSHOT_INTERVAL", "soon")], || {
        let error = vramtrace::builder().start().unwrap_err();
        assert!(matches!(error, StartError::BadSetting { setting: "VRAMTRACE_SNAPSHOT_INTERVAL", .. }));
    });
}
