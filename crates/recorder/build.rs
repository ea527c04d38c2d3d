//! Sets `cfg(can_record)` on the platforms that the recorder supports.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(can_record)");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && matches!(&*target("ARCH"), "x86_64" | "aarch64") {
        println!("cargo::rustc-cfg=can_record");
    }
}
