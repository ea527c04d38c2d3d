//! Tells the library which profile, folder and platform it is built for, so that it can build the
//! command in the same way. Cargo shows these only through the path of `OUT_DIR`.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [out_dir, target] = ["OUT_DIR", "TARGET"].map(|name| env::var(name).expect("cargo sets it"));
    // TARGET_DIR/[TARGET/]PROFILE/build/PACKAGE/out
    let build_dir = Path::new(&out_dir).ancestors().find(|dir| dir.ends_with("build"));
    let profile_dir = build_dir.and_then(Path::parent).expect("OUT_DIR is in a profile's `build` folder");
    let profile = profile_dir.file_name().expect("a profile has a name").to_string_lossy();
    let above = profile_dir.parent().expect("a profile's folder is in the target folder");
    let (target_dir, named_target) = match above.parent() {
        Some(target_dir) if above.ends_with(&target) => (target_dir, target.as_str()),
        _ => (above, ""),
    };
    println!("cargo::rustc-env=BUILD_PROFILE={}", if profile == "debug" { "dev" } else { &profile });
    println!("cargo::rustc-env=BUILD_TARGET={named_target}");
    println!("cargo::rustc-env=BUILD_TARGET_DIR={}", target_dir.display());
}
