//! Gives a C program the linked recorder. valgrind cannot follow the launcher's second libc.

#[used]
#[expect(unsafe_code, reason = "a constructor")]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        std::mem::forget(vramtrace::start("run.vram").expect("a recording"));
    }
    start
};
