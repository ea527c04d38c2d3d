//! Gives an exported function the shape that it has in NVIDIA's driver on x86-64: it looks at a guard, and then
//! calls through a word of its own, which `vramtrace attach` replaces.

/// The driver's would say that it is being torn down. This one never does.
#[cfg(target_arch = "x86_64")]
pub static GUARD: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);

/// How many words of the stack the arguments of these sizes take. None is a float.
#[cfg(target_arch = "x86_64")]
pub const fn words_on_stack(sizes: &[usize]) -> usize {
    const REGISTERS: usize = 6;
    let (mut index, mut small, mut large) = (0, 0usize, 0);
    while index < sizes.len() {
        match sizes[index].div_ceil(8) {
            words @ ..=2 => small += words,
            words => large += words,
        }
        index += 1;
    }
    small.saturating_sub(REGISTERS) + large
}

#[cfg(target_arch = "x86_64")]
macro_rules! entry_point {
    ($name:ident($($argument:ident: $type:ty),*) $body:block) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            pub(super) unsafe extern "C" fn body($($argument: $type),*) -> u32 $body
            pub(super) static SLOT: std::sync::atomic::AtomicPtr<()> = std::sync::atomic::AtomicPtr::new(body as *mut ());
        }

        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name($(_: $type),*) -> u32 {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "cmp dword ptr [rip + {guard}], 0x321cba00",
                "je 2f",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "sub rsp, 16 + 8 * ({words} % 2)",
                ".set .Lwords_left, {words}",
                ".rept {words}",
                "push qword ptr [rbp + 8 + 8 * .Lwords_left]",
                ".set .Lwords_left, .Lwords_left - 1",
                ".endr",
                "call qword ptr [rip + {slot}]",
                "leave",
                ".cfi_def_cfa rsp, 8",
                ".cfi_restore rbp",
                "ret",
                // CUDA_ERROR_DEINITIALIZED
                "2: mov eax, 4",
                "ret",
                ".cfi_endproc",
                guard = sym crate::api::entry_point::GUARD,
                slot = sym $name::SLOT,
                words = const crate::api::entry_point::words_on_stack(&[$(size_of::<$type>()),*]),
            )
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! entry_point {
    ($name:ident($($argument:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 $body
    };
}
