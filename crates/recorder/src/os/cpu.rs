//! The clock, and hints for the cache.

use std::time::{Duration, SystemTime};

use vramtrace_format::Nanos;

/// The clock of the events. Unlike `Instant` it runs on while the machine is suspended, so times
/// in a recording of weeks still line up with the server's logs.
#[inline]
pub fn since_boot() -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: Writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The CPU's own counter, if it has one that is faster than a nanosecond. Its rate is not known.
#[inline]
pub fn cpu_ticks() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Only reads a counter, as the kernel's clock does in user space.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// When this process was started, rounded up to the kernel's tick.
pub fn process_started() -> Option<SystemTime> {
    /// Among the fields of `/proc/self/stat` that follow the program's name.
    const START_TICKS: usize = 19;
    let stat = std::fs::read("/proc/self/stat").ok()?;
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let ticks: u64 = fields.split_whitespace().nth(START_TICKS)?.parse().ok()?;
    // SAFETY: Has no precondition.
    let ticks_per_second = u64::try_from(unsafe { libc::sysconf(libc::_SC_CLK_TCK) }).ok()?;
    let started = Nanos((ticks + 1) * 1_000_000_000u64.checked_div(ticks_per_second)?);
    SystemTime::now().checked_sub(Duration::from_nanos((since_boot() - started).0))
}

/// Starts to fetch memory that this thread is about to write.
#[inline]
pub fn prefetch<T>(value: &T) {
    // SAFETY: A hint, which changes nothing and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to fetch memory that this thread will read once, without pushing more out of the cache than
/// need be.
#[inline]
pub fn prefetch_once<T>(value: &T) {
    // SAFETY: As in `prefetch`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchnta [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1strm, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
}
