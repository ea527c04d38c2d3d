//! A hook that looks at a function's arguments, and then jumps to the function.
//!
//! It is off the stack by the time that the function runs. So it adds no frame to the program's stacks,
//! a C++ exception never passes through it, and it need not know what the function returns.

use crate::stack::Registers;

/// What an observer is given. The observer returns the address to jump to.
#[repr(C)]
pub struct Entry {
    /// The integer arguments, after the hidden pointer of a function that returns a C++ object.
    pub arguments: [usize; 6],
    ip: u64,
    sp: u64,
    fp: u64,
}

impl Entry {
    /// For a stack that begins at the function's caller.
    pub fn registers(&self) -> Registers {
        Registers { ip: self.ip, sp: self.sp, fp: self.fp }
    }
}

/// The address of a probe for an `extern "C" fn(&Entry) -> usize`. The function must take no floating-point argument.
macro_rules! entry_probe {
    ($observer:path) => {{
        const _: extern "C" fn(&$crate::capture::frameworks::entry_probe::Entry) -> usize = $observer;
        // SAFETY: It restores every argument register, and the stack. 72 bytes align the stack for the call.
        #[unsafe(naked)]
        unsafe extern "C" fn probe() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "sub rsp, 72",
                ".cfi_adjust_cfa_offset 72",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rax, [rip]",
                "mov [rsp + 48], rax",
                "mov [rsp + 56], rsp",
                "mov [rsp + 64], rbp",
                "mov rdi, rsp",
                "call {observer}",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]",
                "mov r8, [rsp + 32]",
                "mov r9, [rsp + 40]",
                "add rsp, 72",
                ".cfi_adjust_cfa_offset -72",
                "jmp rax",
                ".cfi_endproc",
                observer = sym $observer,
            )
        }
        probe as *const () as usize
    }};
}

pub(super) use entry_probe;
