//! Links the simulator the way NVIDIA links its driver.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // `-Bsymbolic` makes `cuGetProcAddress` return the library's own addresses, hooked or not.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete");
    }
}
