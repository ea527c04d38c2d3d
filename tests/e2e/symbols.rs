//! From addresses to lines, and never to wrong ones.

use std::fs;

use serde_json::{Value, json};
use vramtrace_format::{BinaryIdentity, Chunk, Encoder, Source};

use crate::support::*;

fn site(lab: &Lab, arguments: &str) -> Value {
    known(&lab.report(arguments)["devices"][0]["live_sites"][0]).clone()
}

/// Leaves `run.vram` as it is when the program dies before any name is stored.
fn remove_names(lab: &Lab) {
    let mut file = vramtrace_format::file_header().to_vec();
    for chunk in lab.chunks("run.vram").iter().filter(|chunk| !matches!(chunk, Chunk::Names(_))) {
        Encoder::default().encode(Source::Simulator, chunk, &mut file).unwrap();
    }
    fs::write(lab.path("run.vram"), file).unwrap();
}

#[test]
#[ignore = "needs a C++ compiler: the conformance suite runs it"]
fn inlined_cpp_frames_are_named_and_can_be_folded() {
    let lab = Lab::new();
    lab.build("inlined.cpp", "inlined", "-fno-exceptions");
    lab.record("./inlined").succeeded();
    let inlined = site(&lab, "run.vram");
    assert_eq!(inlined["function"], "engine::Cache::grow(unsigned long)");
    assert_eq!(inlined["line"], line_of("inlined.cpp", "inlined"));
    let caller = site(&lab, "run.vram --fold engine::");
    assert_eq!(
        (&caller["line"], &caller["via"][0]["steps"]),
        (&json!(line_of("inlined.cpp", "caller")), &json!(["grow"]))
    );
}

#[test]
fn a_stripped_program_gets_its_lines_from_a_debug_file_found_by_build_id() {
    let lab = Lab::with("hold");
    lab.sh("objcopy --only-keep-debug hold kept && strip hold").succeeded();
    lab.record("./hold 1").succeeded();
    assert_eq!(site(&lab, "run.vram")["line"], json!(null));
    assert!(lab.text("run.vram").contains("debug = \"line-tables-only\""));

    let modules = lab.chunks("run.vram").into_iter().flat_map(|chunk| match chunk {
        Chunk::Definitions(definitions) => definitions.modules,
        _ => Vec::new(),
    });
    let identity = modules.into_iter().find(|module| module.is_program).unwrap().identity;
    let Some(BinaryIdentity::BuildId(id)) = identity else { panic!("no build ID") };
    let (head, tail) = id.split_at(2);
    lab.sh(&format!("mkdir -p debug/.build-id/{head} && mv kept debug/.build-id/{head}/{tail}.debug"))
        .succeeded();
    assert_eq!(site(&lab, "run.vram --symbols debug")["line"], line_of("hold.c", "held"));

    lab.sh("vramtrace record --simulate --symbols debug -- ./hold 1 && rm -r debug hold").succeeded();
    assert_eq!(site(&lab, "run.vram")["line"], line_of("hold.c", "held"));
}

#[test]
fn a_debug_link_serves_a_program_without_a_build_id() {
    let lab = Lab::new();
    lab.build("hold.c", "hold", "-Wl,--build-id=none");
    lab.sh("objcopy --only-keep-debug hold lines && objcopy --strip-all --add-gnu-debuglink=lines hold")
        .succeeded();
    lab.record("./hold 1").succeeded();
    assert_eq!(site(&lab, "run.vram")["line"], line_of("hold.c", "held"));
}

#[test]
fn a_rebuilt_binary_gives_no_lines_and_the_one_that_ran_does() {
    for flags in ["", "-Wl,--build-id=none"] {
        let lab = Lab::new();
        lab.build("hold.c", "hold", flags);
        lab.record("./hold 1").succeeded();
        remove_names(&lab);
        assert!(site(&lab, "run.vram")["source_text"].is_string());

        // The code stays the same, and only its lines move.
        lab.sh("mv hold ran && sed -i '1i /* moved */' hold.c").succeeded();
        // File times are coarse, and the edit has to look later than the build.
        eventually(|| lab.sh("touch hold.c && test hold.c -nt ran").status.success());
        lab.build("hold.c", "hold", flags);
        assert_eq!(site(&lab, "run.vram --symbols hold")["line"], json!(null));
        assert!(lab.text("run.vram").contains("the file there is not the build that ran"));

        let named = site(&lab, "run.vram --symbols ran");
        assert_eq!(
            (&named["line"], &named["source_text"]),
            (&json!(line_of("hold.c", "held")), &json!(null))
        );
    }
}
