//! The registers that an unwind starts from.

#![allow(unsafe_code)]

use std::arch::asm;

#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// The frame pointer register, whatever the code keeps in it.
    pub fp: u64,
}

impl Registers {
    /// The registers of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> Self {
        let (ip, sp, fp);
        // SAFETY: Only copies registers. Without `nostack`, the function's frame is set up first.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov rdx, rbp", "mov rcx, rsp", "lea rax, [rip - 1]", out("rax") ip, out("rcx") sp, out("rdx") fp);
            // Clobbering the link register makes the function save it on the stack.
            #[cfg(target_arch = "aarch64")]
            asm!("adr {}, .", "mov {}, sp", "mov {}, x29", out(reg) ip, out(reg) sp, out(reg) fp, out("x30") _);
        }
        Self { ip, sp, fp }
    }
}
