//! The target runs on as it would have, whatever becomes of `attach`.

use std::time::Duration;

use serde_json::json;

use super::support::*;
use crate::support::*;

/// None of these sleeps, as a sleeping thread would always be the one that is borrowed.
const BUSY_JOBS: &str = "malloc,dlopen,fork,cuda,registers,signals";

/// Resident KiB, mappings, descriptors and threads, once the threads of killed attaches have ended.
fn settled_state(server: &mut Server) -> [u64; 4] {
    let mut state =
        || -> Vec<u64> { server.ask("").split(' ').map(|figure| figure.parse().unwrap()).collect() };
    std::thread::sleep(Duration::from_secs(4));
    let readings: Vec<_> = (0..10).map(|_| state()).collect();
    [0, 1, 2, 3].map(|figure| readings.iter().map(|reading| reading[figure]).min().unwrap())
}

/// A fifth of the attaches are killed, at any moment from their start to after their end.
pub fn attach_and_detach(rounds: u32) {
    const WARM_UP: u32 = 10;
    let lab = Lab::with("attach_busy");
    // Without its books, which grow with each call.
    let mut server = Server::start(&lab, &format!("env -u VRAMTRACE_SIM_BOOKS ./attach_busy {BUSY_JOBS}"));
    let (mut random, mut after_warm_up, mut usual_time) =
        (fastrand::Rng::with_seed(rounds.into()), None, Duration::ZERO);
    for round in 0..WARM_UP + rounds {
        if round == WARM_UP {
            after_warm_up = Some(settled_state(&mut server));
        }
        let (since, attached) =
            (std::time::Instant::now(), Attached::spawn(&lab, server.pid, "--duration 30ms"));
        if round % 5 == 4 {
            // Most of the steps are early.
            std::thread::sleep(usual_time.mul_f64(random.f64().powi(2)));
            attached.kill();
        } else {
            attached.wait().succeeded();
            usual_time = since.elapsed();
            assert_eq!(
                lab.report("run.vram")["recordings"][0]["flaws"],
                json!([{"kind": "joined"}]),
                "round {round}"
            );
        }
        lab.sh("rm -f run*.vram*");
        server.ask("");
    }
    let (before, after) = (after_warm_up.unwrap(), settled_state(&mut server));
    println!(
        "resident KiB, mappings, descriptors and threads: {before:?} before, {after:?} after {rounds} rounds"
    );
    // One session has several MiB. The heaps keep room for the most that one has needed.
    assert!(
        after[0] < before[0] + 3072 && after[1] < before[1] + 24 && after[2..] == before[2..],
        "{before:?} {after:?}"
    );
    assert_eq!(server.end(), "every result was right\n");
}

#[test]
fn a_busy_process_outlives_attaches_and_kills() {
    attach_and_detach(20);
}

#[test]
fn a_thread_is_borrowed_without_its_noticing_whatever_it_does() {
    let lab = Lab::with("attach_busy");
    for job in BUSY_JOBS.split(',').chain(["sleep", "epoll", "pages"]) {
        let mut server = Server::start(&lab, &format!("./attach_busy {job}"));
        for _ in 0..3 {
            let outcome = Attached::spawn(&lab, server.pid, "--duration 1ms").wait();
            // Such a thread may never leave libc or the loader for long enough.
            let may_refuse =
                ["dlopen", "fork"].contains(&job) && outcome.stderr.contains("no thread was at a point");
            assert!(outcome.status.success() || may_refuse, "{job}: {}", outcome.stderr);
            server.ask("");
            if may_refuse {
                break;
            }
        }
        assert_eq!(server.end(), "every result was right\n", "{job}");
    }
}

#[test]
fn no_transfer_is_cut_short() {
    let lab = Lab::with("attach_busy");
    // Apart, so that what gives one of them away does not protect the others.
    for jobs in ["write,waitall", "urandom", "getrandom", "records", "result"] {
        let server = Server::start(&lab, &format!("./attach_busy {jobs}"));
        let message = lab.refusal(&format!("vramtrace attach {} --duration 1ms", server.pid));
        assert!(message.contains("no thread was at a point"), "{jobs}: {message}");
        assert_eq!(server.end(), "every result was right\n", "{jobs}");
    }
}

#[test]
fn the_recorder_gets_the_programs_usual_priority_and_processors() {
    let lab = Lab::with("attach_busy");
    let scheduling = |folder: &std::path::Path| {
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        let stat: Vec<_> = read("stat").split(' ').map(str::to_owned).collect();
        let processors =
            read("status").lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned();
        // The name, and then the nice value and the policy.
        (stat[1].clone(), [stat[18].clone(), stat[40].clone(), processors])
    };
    // The first of each would be borrowed otherwise.
    for jobs in ["niced,registers", "idle,registers", "pinned,sleep"] {
        let mut server = Server::start(&lab, &format!("./attach_busy {jobs}"));
        server.ask("");
        let attached = server.attach(&lab, "");
        let process = std::path::PathBuf::from(format!("/proc/{}", server.pid));
        let threads =
            std::fs::read_dir(process.join("task")).unwrap().map(|entry| scheduling(&entry.unwrap().path()));
        let (_, of_guest) = threads.into_iter().find(|(name, _)| name == "(vramtrace-guest)").unwrap();
        assert_eq!(of_guest, scheduling(&process).1, "{jobs}");
        attached.interrupt(&lab).succeeded();
        server.end();
    }
}

#[test]
fn a_signal_for_a_borrowed_thread_ends_its_wait_if_it_would_have() {
    let lab = Lab::with("attach_signal");
    for (argument, expected) in [("", "interrupted, handled 1"), ("restart", "read, handled 1")] {
        let mut server = Server::start(&lab, &format!("./attach_signal {argument}"));
        server.record(&lab, "", &[]);
        assert_eq!(server.ask(""), expected);
        server.end();
    }
}

#[test]
fn the_hooks_are_out_after_a_detach_a_kill_and_in_a_forked_child() {
    let lab = Lab::with("attach_target");
    let mut server = Server::start(&lab, "./attach_target");
    let attached = server.attach(&lab, "");
    assert_eq!([server.ask("slot"), server.ask("fork")], ["hook", "0"]);
    attached.interrupt(&lab).succeeded();
    assert_eq!(server.ask("slot"), "driver");

    let attached = server.attach(&lab, "");
    server.ask("leak 10");
    eventually(|| lab.sh("vramtrace report run.vram --json").stdout.contains("\"allocations\": 170"));
    attached.kill();
    eventually(|| server.ask("slot") == "driver");
    assert_eq!(
        lab.report("run.vram")["recordings"][0]["flaws"],
        json!([{"kind": "joined"}, {"kind": "cut_short"}])
    );
    server.end();
    assert_eq!(lab.snapshots(), ["run.vram"]);
}

#[test]
fn a_call_that_outlasts_the_detach_does_not_keep_the_recorders_memory() {
    let lab = Lab::with("attach_target");
    let mut server = Server::start(&lab, "env -u VRAMTRACE_SIM_BOOKS ./attach_target");
    let status = format!("/proc/{}/status", server.pid);
    let anonymous_kib = || -> u64 {
        let status = std::fs::read_to_string(&status).unwrap();
        status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    // Enough calls to touch the whole of the recorder's queue.
    server.record(&lab, "", &["serve 2500"]);
    let usual = anonymous_kib();
    let attached = server.attach(&lab, "");
    ["serve 2500", "stall"].into_iter().for_each(|order| drop(server.ask(order)));
    attached.interrupt(&lab);
    eventually(|| anonymous_kib() < usual + 3072);
    server.end();
}

#[test]
fn a_slot_that_is_taken_over_ends_the_recording_before_any_call_is_missed() {
    let lab = Lab::with("attach_target");
    let mut server = Server::start(&lab, "./attach_target");
    let attached = server.attach(&lab, "");
    eventually(|| lab.path("run.vram").exists());
    ["steal", "leak 10"].into_iter().for_each(|order| drop(server.ask(order)));
    let outcome = attached.wait();
    assert!(
        outcome.status.code() == Some(3) && outcome.stderr.contains("taken over cuMemFree_v2"),
        "{}",
        outcome.stderr
    );
    assert!(list(&lab.report("run.vram")["devices"]).iter().all(|device| device["allocations"] == 0));
    assert_eq!(server.ask("slot"), "tool");
    server.end();
}

#[test]
fn the_process_may_exit_execute_or_close_every_descriptor() {
    let lab = Lab::with("attach_target");
    for (order, code) in [("leak 1", 0), ("exec", 3), ("close", 3)] {
        let mut server = Server::start(&lab, "./attach_target");
        let attached = server.attach(&lab, "");
        server.tell(order);
        if order == "close" {
            eventually(|| lab.path("own.txt").exists());
            std::thread::sleep(Duration::from_millis(200));
        }
        server.end();
        let outcome = attached.wait();
        assert_eq!(outcome.status.code(), Some(code), "{order}: {}", outcome.stderr);
    }
    assert_eq!(std::fs::read(lab.path("own.txt")).unwrap(), b"");
}
