//! A program that waits for orders, and an `attach` to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, Stdio};

use serde_json::Value;

use crate::support::*;

pub struct Server {
    child: Child,
    pub pid: u32,
}

pub struct Attached {
    child: Child,
    stderr: BufReader<ChildStderr>,
}

impl Server {
    /// `program` runs on the simulator, with no part of vramtrace loaded.
    pub fn start(lab: &Lab, program: &str) -> Self {
        Self::under(lab, &format!("env LD_LIBRARY_PATH='{}'", *SIMULATOR_DIR), program)
    }

    /// `launcher` starts `program`, which may be its child.
    pub fn under(lab: &Lab, launcher: &str, program: &str) -> Self {
        lab.write("start.sh", format!("echo $$ >pid; exec {program}"));
        let child = start_until_ready(lab.command(&format!("exec {launcher} sh start.sh")));
        Self { child, pid: std::fs::read_to_string(lab.path("pid")).unwrap().trim().parse().unwrap() }
    }

    pub fn of(child: Child, pid: u32) -> Self {
        Self { child, pid }
    }

    pub fn tell(&mut self, order: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{order}").unwrap();
    }

    /// What it prints before `done`.
    #[track_caller]
    pub fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        let mut line = String::new();
        BufReader::new(self.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(answer) = line.strip_suffix("done\n") else {
            let mut stderr = String::new();
            self.child.stderr.as_mut().unwrap().read_to_string(&mut stderr).unwrap();
            panic!("{order}: {line} {:?} {stderr}", self.child.wait());
        };
        answer.trim().to_owned()
    }

    /// Closes its input, and returns the rest of its output. Its standard error has to be empty.
    #[track_caller]
    pub fn end(self) -> String {
        let output = self.child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && stderr.is_empty(), "{}: {stderr}", output.status);
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn attach(&self, lab: &Lab, flags: &str) -> Attached {
        let mut attached = Attached::spawn(lab, self.pid, flags);
        let mut line = String::new();
        attached.stderr.read_line(&mut line).unwrap();
        assert!(line.contains("attached to process"), "{line}");
        attached
    }

    /// Records just these orders, into `run.vram`.
    pub fn record(&mut self, lab: &Lab, flags: &str, orders: &[&str]) {
        let attached = self.attach(lab, flags);
        orders.iter().for_each(|order| drop(self.ask(order)));
        attached.interrupt(lab).succeeded();
    }
}

impl Attached {
    pub fn spawn(lab: &Lab, pid: u32, flags: &str) -> Self {
        let mut command = lab.command(&format!("exec vramtrace attach {pid} {flags}"));
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child }
    }

    pub fn interrupt(self, lab: &Lab) -> Outcome {
        lab.sh(&format!("kill -INT {}", self.child.id())).succeeded();
        self.wait()
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn wait(mut self) -> Outcome {
        let mut stderr = String::new();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Outcome { status: self.child.wait().unwrap(), stdout: String::new(), stderr }
    }
}

/// The books of a whole run, less those of one that ended where the other was attached to.
#[track_caller]
pub fn assert_matches_books_since(device: &Value, before: &Value, after: &Value) {
    let figure = |of: &Value| of.as_i64().unwrap();
    let [before, after] = [before, after].map(|books| &books["devices"][0]);
    let since = |name: &str| figure(&after[name]) - figure(&before[name]);
    let ours = |name: &str| figure(&device[name]);
    let earlier = &device["since_joining"];
    assert!(since("allocations") > 0);
    assert_eq!(
        [
            ours("allocations"),
            ours("frees") + ours("frees_of_earlier_blocks"),
            ours("live_bytes") - figure(&earlier["freed_earlier_bytes"]),
            figure(&earlier["peak_rise_bytes"]),
        ],
        [
            since("allocations"),
            since("frees"),
            since("live_bytes"),
            figure(&after["peak_bytes"]) - figure(&before["live_bytes"])
        ]
    );
}
