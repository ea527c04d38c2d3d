#![no_main]

use vramtrace_store::read::{Column, LogOptions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let columns = ["timestamp", "memory.used"].map(Column::named).into();
    let given = LogOptions { columns, gpus: Some(2), utc_offset_minutes: Some(60), ..LogOptions::default() };
    vramtrace_fuzz::analyse(input, &if input.len() % 7 == 0 { given } else { LogOptions::default() });
});
