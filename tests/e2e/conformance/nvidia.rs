//! NVIDIA's own driver and runtime, with every GPU hidden, so that each call fails.

use serde_json::json;

use super::installed;
use crate::support::*;

enum DriverFoundBy {
    SearchPath,
    Runpath,
}

fn check_route(flags: &str, found_by: DriverFoundBy, sites: &[&str]) {
    let nvidia = installed("VRAMTRACE_NVIDIA_DIR");
    let (link, search) = match found_by {
        DriverFoundBy::SearchPath => {
            (String::new(), format!("LD_LIBRARY_PATH='{nvidia}/driver:{nvidia}/lib'"))
        }
        DriverFoundBy::Runpath => (format!("-Wl,--enable-new-dtags,-rpath,'{nvidia}/driver'"), String::new()),
    };
    let lab = Lab::new();
    lab.compile(
        "nvidia_routes.c",
        "routes",
        &format!("-I'{nvidia}/include' -L'{nvidia}/driver' -L'{nvidia}/lib' {link} {flags}"),
    );
    let run = |launcher: &str| {
        lab.sh(&format!("CUDA_VISIBLE_DEVICES= {search} {launcher} ./routes")).succeeded().stdout
    };
    assert_eq!(run("vramtrace record --"), run(""));

    let report = lab.report("run.vram");
    assert_eq!((&report["source"], &report["complete"]), (&json!("driver"), &json!(true)));
    let init = &report["recordings"][0]["init_failure"];
    assert_eq!((&init["call"], &init["file"]), (&json!("cuInit"), &json!("nvidia_routes.c")));
    if flags.contains("RUNTIME") {
        assert_eq!(
            (&init["line"], &init["steps"]),
            (&json!(line_of("nvidia_routes.c", "runtime")), &json!(["cudaMalloc"]))
        );
    }
    let failures = report["devices"][0]["allocation_failures"].as_array().unwrap().iter();
    let found: Vec<_> =
        failures.map(|failure| json!([failure["file"], failure["line"], failure["error"]])).collect();
    let expected = |mark: &&str| {
        json!(["nvidia_routes.c", line_of("nvidia_routes.c", mark), "CUDA_ERROR_NOT_INITIALIZED"])
    };
    assert_eq!(found, sites.iter().map(expected).collect::<Vec<_>>());
}

macro_rules! routes {
    ($($name:ident: $flags:literal, $found_by:ident, $sites:expr;)*) => {$(
        #[test]
        #[ignore = "needs NVIDIA's libraries: the conformance suite runs it"]
        fn $name() {
            check_route($flags, DriverFoundBy::$found_by, &$sites);
        }
    )*};
}

routes! {
    lazy_imports: "-DIMPORT -lcuda", SearchPath, ["refused"];
    imports_bound_at_load: "-DIMPORT -lcuda -fno-plt -Wl,-z,now", SearchPath, ["refused"];
    imports_through_runpath: "-DIMPORT -lcuda", Runpath, ["refused"];
    dlsym: "", SearchPath, ["refused"];
    dlsym_through_runpath: "", Runpath, ["refused"];
    get_proc_address: "-DLOOKUP", SearchPath, ["refused", "refused async"];
    shared_runtime: "-DRUNTIME -lcudart", SearchPath, ["refused"];
    static_runtime: "-DRUNTIME -lcudart_static -lrt", SearchPath, ["refused"];
    static_runtime_through_runpath: "-DRUNTIME -lcudart_static -lrt", Runpath, ["refused"];
}

#[test]
#[ignore = "needs NVIDIA's libraries: the conformance suite runs it"]
fn the_simulator_stands_in_for_every_export_of_the_driver_and_the_runtime() {
    let (lab, nvidia) = (Lab::new(), installed("VRAMTRACE_NVIDIA_DIR"));
    let exports = |libraries: String| -> std::collections::BTreeSet<_> {
        let listed = lab
            .sh(&format!("nm --dynamic --defined-only {libraries} | grep -Eo ' (__)?cu(da)?[A-Z]\\w*'"))
            .succeeded()
            .stdout;
        listed.lines().map(str::to_owned).collect()
    };
    let simulated = exports(format!("'{}/libcuda.so.1'", *SIMULATOR_DIR));
    let real = exports(format!("'{nvidia}/driver/libcuda.so.1' '{nvidia}/lib/libcudart.so'"));
    assert_eq!(real.difference(&simulated).next(), None);

    lab.compile("toolkit_user.c", "toolkit_user", &format!("-L'{nvidia}/lib' -lcudart -Wl,-z,now"));
    crate::dry_run::check_toolkit_user(&lab);
    lab.compile("toolkit_user.c", "static_user", &format!("-L'{nvidia}/lib' -lcudart_static -lstdc++"));
    assert!(
        lab.record("./static_user")
            .stderr
            .contains("cuGetExportTable, which is not simulated. NVIDIA's own runtime")
    );
}
