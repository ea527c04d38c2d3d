//! Following a file as it grows, is replaced or is written over.

use std::fs::{self, File};
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use vramtrace_format::*;
use vramtrace_store::read::{Follower, LogOptions, Start, Update};

fn encoded(chunk: Chunk) -> Vec<u8> {
    let mut bytes = Vec::new();
    Encoder::default().encode(Source::Simulator, &chunk, &mut bytes).unwrap();
    bytes
}

fn front(pid: u32) -> Vec<u8> {
    [&file_header()[..], &encoded(Chunk::Process(Process { pid, ..Process::default() }))].concat()
}

fn events(first: u64) -> Vec<u8> {
    encoded(Chunk::Events(EventRun { first: EventIndex(first), events: vec![Event::Free(Call::default())] }))
}

fn catch_up(follower: &mut Follower, path: &Path) -> Vec<String> {
    let mut told = Vec::new();
    let tell = |update| match update {
        Update::Restart => told.push("restart".to_owned()),
        Update::Item(Item::Chunk(_, Chunk::Process(process))) => told.push(format!("pid {}", process.pid)),
        Update::Item(Item::Chunk(_, Chunk::Events(run))) => told.push(format!("events {}", run.first.0)),
        Update::Item(Item::Chunk(_, Chunk::Checkpoint(_))) => told.push("checkpoint".to_owned()),
        Update::Item(Item::Damage(_)) => told.push("damage".to_owned()),
        Update::Item(_) => {}
    };
    follower.catch_up(path, |_| ControlFlow::Continue(()), tell).unwrap();
    assert!(!follower.has_changed(path));
    told
}

#[test]
fn a_growing_snapshot_is_read_once_and_a_torn_chunk_when_it_is_whole() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let (mut follower, second) = (Follower::new(LogOptions::default(), Start::FirstEvent), events(1));
    file.write_all(&[front(7), events(0)].concat()).unwrap();
    assert_eq!(catch_up(&mut follower, file.path()), ["restart", "pid 7", "events 0"]);
    file.write_all(&second[..30]).unwrap();
    assert!(follower.has_changed(file.path()));
    assert_eq!(catch_up(&mut follower, file.path()), [""; 0]);
    file.write_all(&second[30..]).unwrap();
    assert_eq!(catch_up(&mut follower, file.path()), ["events 1"]);
}

#[test]
fn a_snapshot_that_is_replaced_or_written_over_is_read_from_its_start() {
    let folder = tempfile::tempdir().unwrap();
    let (path, next) = (folder.path().join("run.vram"), folder.path().join("next"));
    let mut follower = Follower::new(LogOptions::default(), Start::FirstEvent);
    fs::write(&path, [front(7), events(0)].concat()).unwrap();
    catch_up(&mut follower, &path);

    fs::write(&next, [front(7), events(0), events(1)].concat()).unwrap();
    fs::rename(&next, &path).unwrap();
    assert_eq!(catch_up(&mut follower, &path), ["restart", "pid 7", "events 0", "events 1"]);
    fs::write(&path, [front(8), events(0), events(1), events(2)].concat()).unwrap();
    assert_eq!(catch_up(&mut follower, &path), ["restart", "pid 8", "events 0", "events 1", "events 2"]);
}

#[test]
fn starting_at_the_last_checkpoint_passes_over_the_events_before_it() {
    let (file, checkpoint) =
        (tempfile::NamedTempFile::new().unwrap(), encoded(Chunk::Checkpoint(Checkpoint::default())));
    fs::write(&file, [front(7), events(0), checkpoint, events(1)].concat()).unwrap();
    let mut follower = Follower::new(LogOptions::default(), Start::LastCheckpoint);
    assert_eq!(catch_up(&mut follower, file.path()), ["restart", "pid 7", "checkpoint", "events 1"]);
    File::options().append(true).open(&file).unwrap().write_all(&events(2)).unwrap();
    assert_eq!(catch_up(&mut follower, file.path()), ["events 2"]);
}

#[test]
fn a_log_is_read_afresh_each_time() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut follower = Follower::new(LogOptions::default(), Start::FirstEvent);
    for more in ["memory.used [MiB]\n10 MiB\n", "20 MiB\n"] {
        file.write_all(more.as_bytes()).unwrap();
        assert_eq!(catch_up(&mut follower, file.path()), ["restart", "pid 0", "events 0"]);
        assert!(!follower.resumes());
    }
}
