//! The example server, under concurrent load on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const CLIENTS: usize = 8;
const ROUNDS: usize = 100;

pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    pub fn start(lab: &Lab, leak: &str) -> Self {
        let mut command = lab.command(&format!("exec vramtrace simulate -- server --port 0 --leak {leak}"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { address: line.trim().strip_prefix("listening on ").unwrap().to_owned(), child }
    }

    pub fn ask(&self, request: &str) -> String {
        let response = http(&self.address, request);
        assert!(response.contains(" 200 OK"), "{response}");
        response
    }

    fn stop(&mut self) -> bool {
        std::process::Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap();
        self.child.wait().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.stop();
        }
    }
}

/// The metrics after the load, and the reports of a snapshot taken then and of the whole run.
fn serve(leak: &str) -> (String, [Value; 2]) {
    let lab = Lab::new();
    let mut server = Server::start(&lab, leak);
    let client = |client: usize| {
        for round in 0..ROUNDS {
            let tokens = 50 + (client * ROUNDS + round) * 389 % 1500;
            server.ask(&format!("POST /generate?prompt_tokens={tokens}"));
            if round % 3 == client % 3 {
                server.ask(&format!("POST /embed?prompt_tokens={tokens}"));
            }
            if round % 40 == client {
                server.ask("GET /metrics");
            }
        }
    };
    std::thread::scope(|threads| (0..CLIENTS).for_each(|number| _ = threads.spawn(move || client(number))));
    let metrics = server.ask("GET /metrics");
    server.ask("POST /debug/snapshot");
    assert!(server.stop());
    let reports = [lab.report("snapshot.vram"), lab.report("server.vram")];
    assert_matches_books(&reports[1], &lab.take_books(), &ALL_FIGURES);
    assert!(reports.iter().all(|report| report["complete"] == true));
    (metrics, reports)
}

#[track_caller]
fn assert_one_leak(report: &Value, memory: &Value, line: u64, bytes_per_request: u64) {
    assert_eq!(finding_kinds(report), ["leak", "peak"]);
    let leak = &memory["leaks"][0];
    assert_eq!(
        json!([leak["line"], leak["per_step"][0]["step"], leak["per_step"][0]["bytes"]]),
        json!([line, "request", bytes_per_request])
    );
    assert_eq!(&tag(memory, "route=/generate")["leaked_bytes"], known(&leak["bytes"]));
}

#[test]
fn leaked_logits_are_found_at_their_line_and_tag() {
    let (metrics, reports) = serve("logits");
    assert!(metrics.contains(&format!("key=\"name\",value=\"logits\"}} {}\n", CLIENTS * ROUNDS * 128_000)));
    assert_eq!(metrics.matches("key=\"request_id\"").count(), 2 * 65);
    for report in &reports {
        let device = &report["devices"][0];
        assert_one_leak(report, device, line_of("examples/server/engine.rs", "logits"), 128_000);
        assert_eq!(tag(device, "route=/embed")["leaked_bytes"], 0);
    }
}

#[test]
fn leaked_pages_are_found_inside_the_slab() {
    for report in &serve("pages").1 {
        assert_one_leak(
            report,
            &report["sub_allocators"][0],
            line_of("examples/server/kv_cache.rs", "pages"),
            512 << 10,
        );
    }
}

#[test]
fn with_the_leak_off_there_is_no_finding() {
    for report in &serve("none").1 {
        assert_eq!(finding_kinds(report), ["no_leaks", "peak"]);
    }
}
