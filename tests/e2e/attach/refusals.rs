//! What is not attached to, and why.

use super::support::*;
use crate::support::*;

#[track_caller]
fn assert_refused(lab: &Lab, launcher: &str, pid: u32, words: &[&str]) {
    let message = lab.refusal(&format!("{launcher} vramtrace attach {pid} --duration 1ms"));
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn a_process_that_cannot_be_recorded_is_told_by_its_cause() {
    let lab = Lab::with("attach_target");
    lab.write("run.vram", "an earlier recording");
    lab.write(
        "plain.c",
        r#"int puts(), fflush(), getchar(); int main() { puts("ready"); fflush(0); getchar(); }"#,
    );
    lab.compile("plain.c", "plain", "");
    lab.compile("plain.c", "static", "-static");
    // It is known by its loader's name.
    lab.sh("cp -L /lib64/ld-linux-x86-64.so.2 ld-musl-x86_64.so.1").succeeded();
    // As a sanitizer that is linked statically has.
    lab.write("wrapper.c", "int pthread_create() { return 1; }");
    lab.build("attach_target.c", "wrapped", "wrapper.c");
    for (program, words) in [
        ("./wrapped", ["its own pthread_create", "sanitizer"]),
        ("./plain", ["libcuda.so.1", "vramtrace gpus"]),
        ("./static", ["statically linked", "glibc"]),
        ("./ld-musl-x86_64.so.1 ./plain", ["musl", "x86_64-unknown-linux-gnu"]),
        ("sh -c './attach_target; true'", ["libcuda.so.1", "of its children have"]),
        ("./attach_target in-a-handler", ["signal's handler", "The process runs on"]),
    ] {
        let server = Server::start(&lab, program);
        assert_refused(&lab, "", server.pid, &words);
        server.end();
    }
    assert_refused(&lab, "", 99_999_999, &["no such process"]);
    assert_eq!(std::fs::read(lab.path("run.vram")).unwrap(), b"an earlier recording");
}

#[test]
fn without_the_permission_it_says_how_to_get_it() {
    let lab = Lab::with("attach_target");
    let server = Server::start(&lab, "./attach_target");
    // No process may trace one outside its own user namespace.
    assert_refused(&lab, "unshare --user", server.pid, &["SYS_PTRACE", "kubectl debug", "--profile=general"]);
    lab.sh(&format!("kill -STOP {}", server.pid)).succeeded();
    eventually(|| lab.sh(&format!("grep -q 'State:.T' /proc/{}/status", server.pid)).status.success());
    assert_refused(&lab, "", server.pid, &["stopped", "kill -CONT"]);
    lab.sh(&format!("kill -CONT {}", server.pid)).succeeded();
    server.end();
}

#[test]
fn a_process_that_is_being_recorded_keeps_its_recording() {
    let lab = Lab::with("attach_target");
    lab.build_with_recorder("attach_target.c", "linked", "");
    let mut server = Server::start(&lab, "./attach_target");
    let first = server.attach(&lab, "-o first.vram");
    assert_refused(&lab, "", server.pid, &["another `vramtrace attach`"]);
    server.ask("leak 2");
    first.interrupt(&lab).succeeded();
    assert_eq!(lab.report("first.vram")["devices"][0]["allocations"], 34);

    for (mut server, words, file) in [
        (
            Server::under(&lab, "vramtrace record --simulate -o launched.vram --", "./attach_target 2>&-"),
            ["`vramtrace record`", "launched.vram"],
            "launched.vram",
        ),
        (Server::start(&lab, "./linked"), ["records itself", "vramtrace::start"], "run.vram"),
    ] {
        let message = lab.refusal(&format!("vramtrace attach {} -o other.vram", server.pid));
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
        server.ask("leak 2");
        drop(server);
        eventually(|| lab.report(file)["complete"] == true);
        assert_eq!(lab.report(file)["devices"][0]["allocations"], 1 + 1200 + 34);
    }
}

#[test]
fn a_driver_with_other_code_or_another_tools_hook_is_refused_by_name() {
    let lab = Lab::with("attach_target");
    let mut server = Server::start(&lab, "./attach_target");
    server.ask("steal");
    assert_refused(&lab, "", server.pid, &["another tool", "cuMemFree_v2"]);
    assert_eq!(server.ask("slot"), "tool");

    lab.compile("frugal_driver.c", "libcuda.so.1", "-shared -fPIC");
    let server = Server::under(&lab, "env LD_PRELOAD=./libcuda.so.1", "sh -c 'echo ready; read line; true'");
    assert_refused(&lab, "", server.pid, &["the code of cu", "not of a form"]);
    server.end();
}
