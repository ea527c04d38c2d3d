//! The programs that are recorded. Each keeps its own account, and asks the driver and NVML itself.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use vramtrace_device::Nvml;

use crate::driver::{Driver, PoolFigure, Word};
use crate::error::{Error, Result};

pub const MIB: Word = 1 << 20;
/// Long enough for the recorder's slowest sampling to take a reading.
const PAUSE: Duration = Duration::from_millis(700);
/// The size of the block that is live for just as long as the capture lasts.
pub const CAPTURE_MARKER: Word = 12_345;

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    pub allocations: u64,
    pub frees: u64,
    pub peak_bytes: u64,
    pub live_bytes: u64,
    /// The part of the peak that was not from the pool.
    pub plain_bytes: u64,
    /// By the driver: the pool's high-water mark, and how far the free memory had fallen at the peak.
    pub pool_high_bytes: u64,
    pub taken_bytes: u64,
    /// By NVML, at the peak.
    pub process_bytes: Option<u64>,
}

/// The driver with a context, and NVML's view of the same GPU.
pub struct Bench {
    pub driver: Driver,
    pub nvml: Nvml,
    pub uuid: String,
}

impl Bench {
    pub fn new(uuid: &str) -> Result<Self> {
        let driver = Driver::start()?;
        driver.enter()?;
        Ok(Self { driver, nvml: Nvml::load()?, uuid: uuid.to_owned() })
    }

    pub fn process_bytes(&self) -> Option<u64> {
        let processes = self.nvml.gpu(&self.uuid).and_then(|gpu| gpu.compute_processes()).ok()?;
        processes.iter().find(|process| process.pid == std::process::id())?.used_bytes
    }
}

/// Plain and pooled blocks of awkward sizes, from two threads, with one left behind.
pub fn known(bench: &Bench) -> Result<Account> {
    let (driver, stream) = (&bench.driver, bench.driver.stream()?);
    // The first use of a pool or a heap may load things of the driver's own.
    driver.free_async(driver.allocate_async(1, stream)?, stream)?;
    driver.free(driver.allocate(1)?)?;
    driver.synchronise()?;
    let free_before = driver.free_bytes()? + driver.pool_figure(PoolFigure::Reserved)?;

    let plain_sizes: Vec<_> = [64 * MIB, 2 * MIB + 1, MIB + 1].into_iter().chain([3 * MIB / 4; 20]).collect();
    let pooled_sizes: Vec<_> = (1..=200).map(|number| number * 7 % 100 * 16_384 + 512).collect();
    let plain = plain_sizes.iter().map(|size| driver.allocate(*size)).collect::<Result<Vec<_>, _>>()?;
    let pooled = std::thread::scope(|scope| {
        let allocate = || {
            driver.enter().and_then(|()| {
                pooled_sizes
                    .iter()
                    .map(|size| driver.allocate_async(*size, stream))
                    .collect::<Result<Vec<_>, _>>()
            })
        };
        scope.spawn(allocate).join().map_err(|_| Error::ThreadPanicked)
    })??;
    driver.synchronise()?;
    std::thread::sleep(PAUSE);

    let [plain_bytes, pooled_bytes] =
        [&plain_sizes, &pooled_sizes].map(|sizes| sizes.iter().sum::<Word>() as u64);
    let blocks = (2 + plain.len() + pooled.len()) as u64;
    let account = Account {
        allocations: blocks,
        frees: blocks - 1,
        peak_bytes: plain_bytes + pooled_bytes,
        live_bytes: plain_sizes[0] as u64,
        plain_bytes,
        pool_high_bytes: driver.pool_figure(PoolFigure::UsedHigh)? as u64,
        taken_bytes: free_before.saturating_sub(driver.free_bytes()?) as u64,
        process_bytes: bench.process_bytes(),
    };
    pooled.into_iter().try_for_each(|block| driver.free_async(block, stream))?;
    plain.into_iter().skip(1).try_for_each(|block| driver.free(block))?;
    Ok(account)
}

/// The size of the block that is allocated before the attach, and freed after it.
pub const EARLIER_BYTES: Word = 3 * MIB + 512;

/// Uses the driver, waits to be attached to, and then does the known work.
pub fn attached(bench: &Bench, say_ready: impl FnOnce()) -> Result<Account> {
    let earlier = bench.driver.allocate(EARLIER_BYTES)?;
    say_ready();
    std::io::stdin().read_line(&mut String::new())?;
    bench.driver.free(earlier)?;
    known(bench)
}

/// A long capture in the strictest mode, while the recorder samples a pool. Returns why it failed, if it did.
pub fn capture(bench: &Bench) -> Result<Option<String>> {
    let (driver, stream) = (&bench.driver, bench.driver.stream()?);
    let marker = driver.allocate_async(CAPTURE_MARKER, stream)?;
    driver.synchronise()?;
    let outcome = driver.capture(marker, || std::thread::sleep(PAUSE));
    driver.free_async(marker, stream)?;
    Ok(outcome.err().map(|failure| failure.to_string()))
}

/// The nanoseconds of an allocation from a warm pool and its free, in the best of some rounds.
pub fn pair_time(bench: &Bench) -> Result<f64> {
    const PAIRS: u32 = 5000;
    let (driver, stream) = (&bench.driver, bench.driver.stream()?);
    // It keeps the pool from giving its memory back.
    let _anchor = driver.allocate_async(MIB, stream)?;
    let round = |_| {
        let began = Instant::now();
        (0..PAIRS).try_for_each(|_| driver.free_async(driver.allocate_async(4096, stream)?, stream))?;
        let time = began.elapsed().as_nanos() as f64 / f64::from(PAIRS);
        driver.synchronise().map(|()| time)
    };
    Ok((0..8).map(round).collect::<Result<Vec<_>, _>>()?.into_iter().fold(f64::INFINITY, f64::min))
}
