//! Stands in for `session` where the driver's entry points are not known.

use anyhow::{Result, bail};

use super::request::Request;
use crate::record::Written;

pub fn record(request: Request<'_>, _: impl FnOnce(), _: &dyn Fn() -> bool) -> Result<(Vec<Written>, bool)> {
    bail!(
        "cannot attach to process {}: attach works only on x86-64. Start it under `vramtrace record` instead",
        request.pid
    )
}
