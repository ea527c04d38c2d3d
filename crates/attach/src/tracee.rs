//! One thread of another process, stopped for a moment.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_uint};
use std::io;
use std::time::{Duration, Instant};

use libc::user_regs_struct as Registers;

use crate::process::Pid;
use crate::system_calls::{FAIL_WHEN_STOPPED, TRANSFERS};

/// A thread that waits for a disk or in `vfork` does not stop until that is over.
const MAX_STOP_WAIT: Duration = Duration::from_millis(100);
const PTRACE_GET_RSEQ_CONFIGURATION: c_uint = 0x420f;
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;

/// What the kernel leaves in the result of a system call that it is going to make again.
const ERESTARTSYS: i64 = 512;
const ERESTARTNOINTR: i64 = 513;
const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;

/// A transfer that ended just as its thread was stopped, and is not known to be whole.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error(
    "thread {thread} was stopped in a read or write, which returned after {moved_bytes} bytes. The stop may have cut it short, as a signal would"
)]
pub struct ShortCount {
    thread: u32,
    moved_bytes: u64,
}

/// It goes on when this is dropped, or when the thread that made this ends or is killed.
pub struct Tracee {
    thread: Pid,
    pub registers: Registers,
}

/// Runs `work` while `thread` is stopped. `None` if `may_stop` says no at the last moment, if it did not stop in
/// time, or if it stopped for a signal.
pub fn while_stopped<T: Send>(
    thread: Pid,
    may_stop: impl FnOnce() -> bool + Send,
    work: impl FnOnce(&mut Tracee) -> T + Send,
) -> io::Result<Option<T>> {
    // A thread that has not stopped can be let go only by its tracer's end.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new()
            .spawn_scoped(scope, || Ok(Tracee::stop(thread, may_stop)?.as_mut().map(work)))?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Tracee {
    fn stop(thread: Pid, may_stop: impl FnOnce() -> bool) -> io::Result<Option<Self>> {
        // SAFETY: Neither takes a pointer.
        unsafe {
            request(libc::PTRACE_SEIZE, thread, 0, 0)?;
            if !may_stop() {
                return Ok(None);
            }
            request(libc::PTRACE_INTERRUPT, thread, 0, 0)?;
        }
        if wait_for_stop(thread)? != Some(libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP) {
            return Ok(None);
        }
        // SAFETY: The registers are plain data, which the kernel fills in.
        let mut tracee = unsafe {
            let mut tracee = Self { thread, registers: std::mem::zeroed() };
            request(libc::PTRACE_GETREGS, thread, 0, &raw mut tracee.registers as u64)?;
            tracee
        };
        let Registers { rax, orig_rax, .. } = tracee.registers;
        if rax as i64 == -i64::from(libc::EINTR) && FAIL_WHEN_STOPPED.contains(&(orig_rax as c_long)) {
            tracee.set_registers(Registers { rax: -ERESTARTNOHAND as u64, ..tracee.registers })?;
        }
        Ok(Some(tracee))
    }

    /// The system call that it was waiting in, and will make again.
    pub fn waiting_in(&self) -> Option<c_long> {
        let (call, error) = (self.registers.orig_rax as c_long, (self.registers.rax as i64).wrapping_neg());
        (call >= 0 && matches!(error, ERESTARTSYS..=ERESTARTNOHAND | ERESTART_RESTARTBLOCK)).then_some(call)
    }

    pub fn short_count(&self) -> Option<ShortCount> {
        let Registers { orig_rax: call, rax: moved, rdx: wanted, .. } = self.registers;
        (TRANSFERS.contains(&(call as c_long)) && moved as i64 > 0 && moved != wanted)
            .then_some(ShortCount { thread: self.thread.0, moved_bytes: moved })
    }

    /// The address of the word that is set while it is in a restartable sequence.
    pub fn sequence_marker(&self) -> Option<u64> {
        const MARKER_OFFSET: u64 = 8;
        let mut configuration = [0u64; 3];
        // SAFETY: The kernel writes at most the size that it is given.
        unsafe {
            request(
                PTRACE_GET_RSEQ_CONFIGURATION,
                self.thread,
                size_of_val(&configuration) as u64,
                configuration.as_mut_ptr() as u64,
            )
        }
        .ok()?;
        (configuration[0] != 0).then(|| configuration[0] + MARKER_OFFSET)
    }

    /// Works on read-only pages too, of which the process then gets a copy of its own.
    pub fn write_words(&self, address: u64, words: &[u64]) -> io::Result<()> {
        // SAFETY: Both arguments are of the other process.
        (address..)
            .step_by(8)
            .zip(words)
            .try_for_each(|(at, word)| unsafe { request(libc::PTRACE_POKEDATA, self.thread, at, *word) })
    }

    /// Sends it to `code`, with three words on the stack as `loader.s` describes. Nothing that it can notice has
    /// changed until the last step, and nothing is left to do after that.
    pub fn divert(&mut self, code: u64, argument: u64) -> io::Result<()> {
        const RED_ZONE_BYTES: u64 = 128;
        const ANY_HANDLER: u64 = 1 << 63;
        let registers = self.registers;
        let restarting_flags = match (registers.rax as i64).wrapping_neg() {
            ERESTARTSYS => libc::SA_RESTART as u64,
            ERESTARTNOINTR => ANY_HANDLER,
            _ => 0,
        };
        let words = [argument, restarting_flags, registers.rip];
        let stack = registers.rsp - RED_ZONE_BYTES - size_of_val(&words) as u64;
        self.write_words(stack, &words)?;
        // If the kernel decides to make an interrupted call again, it steps back by that instruction.
        self.set_registers(Registers { rip: code + SYSCALL_INSTRUCTION_BYTES, rsp: stack, ..registers })
    }

    fn set_registers(&mut self, registers: Registers) -> io::Result<()> {
        self.registers = registers;
        // SAFETY: The kernel only reads the registers.
        unsafe { request(libc::PTRACE_SETREGS, self.thread, 0, &raw const self.registers as u64) }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // SAFETY: Takes no pointer. If it fails, the thread has ended.
        let _ = unsafe { request(libc::PTRACE_DETACH, self.thread, 0, 0) };
    }
}

/// The stop's event and signal. The report is left where it is, so that a signal that it stopped for is still
/// delivered when its tracer ends.
fn wait_for_stop(thread: Pid) -> io::Result<Option<c_int>> {
    let (since, options) =
        (Instant::now(), libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
    while since.elapsed() < MAX_STOP_WAIT {
        // SAFETY: `info` is plain data, and has a process ID, or zero, after a success.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            if libc::waitid(libc::P_PID, thread.0, &mut info, options) != 0 {
                return Err(io::Error::last_os_error());
            } else if info.si_pid() != 0 {
                return Ok((info.si_code == libc::CLD_TRAPPED).then(|| info.si_status()));
            }
        }
        std::thread::sleep(Duration::from_micros(20));
    }
    Ok(None)
}

/// # Safety
///
/// The arguments must be what `kind` takes.
unsafe fn request(kind: c_uint, thread: Pid, address: u64, data: u64) -> io::Result<()> {
    // SAFETY: Passed on from the caller.
    let result =
        unsafe { libc::syscall(libc::SYS_ptrace, kind as c_long, c_long::from(thread.0), address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
