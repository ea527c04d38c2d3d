//! Links the unwinder statically, and has the C code in the library allocate through `heap.rs`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Loading the system's `libgcc_s` first would keep a program from getting a newer one of its own.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        // By this name `vramtrace attach` finds the library in a process that has it already.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libvramtrace_recorder.so.1");
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free");
    }
}
