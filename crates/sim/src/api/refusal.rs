//! Names a call that the simulator cannot serve, and fails it.

use std::io::Write;
use std::sync::{Mutex, PoisonError};

/// A file to which each process adds a line, `PID FUNCTION`, for whoever launched it.
const LOG_VARIABLE: &str = "VRAMTRACE_SIM_UNSERVED";

/// Returns the code by which the function's library says "not supported".
#[inline(never)]
pub fn refuse(function: &'static str) -> u32 {
    static NAMED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut named = NAMED.lock().unwrap_or_else(PoisonError::into_inner);
    if !named.contains(&function) {
        named.push(function);
        report(function);
    }
    let codes = [("cublas", 15), ("cudnn", 9), ("curand", 999), ("nccl", 5), ("nvrtc", 11)];
    let own = codes.into_iter().find(|(library, _)| function.starts_with(library));
    own.map_or(crate::error::Error::NotSupported as u32, |(_, code)| code)
}

fn report(function: &str) {
    let hint = match function {
        "cuGetExportTable" => {
            ". NVIDIA's own runtime or libraries need it: link them dynamically (nvcc --cudart shared), \
             so that the simulator can stand in for them"
        }
        _ => "",
    };
    // With nowhere to write to, the error code still tells the program.
    let _ = writeln!(
        std::io::stderr(),
        "vramtrace simulator: the program called {function}, which is not simulated{hint}"
    );
    if let Some(path) = std::env::var_os(LOG_VARIABLE)
        && let Ok(mut log) = std::fs::File::options().append(true).open(path)
    {
        let _ = log.write_all(format!("{} {function}\n", std::process::id()).as_bytes());
    }
}
