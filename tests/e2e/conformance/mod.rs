//! Checks against outside witnesses. `conformance/run` installs them and runs these tests.

mod attach;
mod candle;
mod candle_estimates;
mod candle_headroom;
mod exits;
mod exports;
mod frameworks;
mod hosts;
mod model_files;
mod nvidia;
mod nvml;
mod on_gpu;
mod pages;
mod prometheus;
mod real_window;
mod shared_cases;
mod shared_cases_logs;
mod shared_data;
mod slow;
mod top;
mod valgrind;

fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: use conformance/run"))
}
