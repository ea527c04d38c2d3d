//! The clock, and hints for the cache.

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
