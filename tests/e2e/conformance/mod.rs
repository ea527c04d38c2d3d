//! Checks against outside witnesses. `conformance/run` installs them and runs these tests.

mod candle;
mod hosts;
mod nvidia;
mod nvml;
#[cfg(feature = "viewer")]
mod real_window;

fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: use conformance/run"))
}
