//! Tries out what the recorder and the simulator assume of a driver, where NVIDIA's documents are silent.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use vramtrace_device::{Nvml, ProcessKind, Survey, Wanted};
use vramtrace_format::Bytes;
use vramtrace_text::words::{bytes, counted, seconds};

use crate::driver::{Driver, IpcHandle, Outcome, PoolFigure, Word};
use crate::error::{Error, Result};
use crate::process::{Workload, answer_of};
use crate::workloads::{Bench, MIB, pair_time};

const SHARED_BYTES: Word = 64 * MIB;

#[derive(Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub assumed: String,
    /// `None` if it could not be observed here, and then `why_not` says why.
    pub observed: Option<String>,
    pub why_not: Option<String>,
    /// `None` also for a measurement, where nothing exact is assumed.
    pub holds: Option<bool>,
}

/// What was seen, and whether that is what is assumed.
type Observation = Result<(String, Option<bool>)>;
type Probe = (&'static str, &'static str, fn(&Bench) -> Observation);

/// Those that may spoil a capture come last.
const PROBES: [Probe; 19] = [
    ("context_size", "A context takes 100 to 650 MiB.", |bench| {
        let own = bench.process_bytes().ok_or(Error::NotObservable("NVML has no figure for this process"))?;
        Ok((bytes(Bytes(own)), Some((100..=650).contains(&(own >> 20)))))
    }),
    ("pool_growth_steps", "A memory pool grows by 32 MiB at a time.", pool_steps),
    (
        "small_blocks_share_pages",
        "Eight blocks of 256 KiB share one 2 MiB page, which is released with them.",
        small_blocks,
    ),
    ("zero_size_async_allocation", "cuMemAllocAsync of zero bytes returns a null pointer.", |bench| {
        let pointer = bench.driver.allocate_async(0, 0);
        Ok((
            pointer.as_ref().map_or_else(ToString::to_string, |pointer| format!("it returned {pointer:#x}")),
            Some(matches!(pointer, Ok(0))),
        ))
    }),
    ("null_async_free", "cuMemFreeAsync of a null pointer succeeds.", |bench| {
        Ok(succeeds(bench.driver.free_async(0, 0)))
    }),
    ("unmap_across_mappings", "One cuMemUnmap can unmap two neighbouring mappings.", |bench| {
        Ok(succeeds(bench.driver.unmap_two_at_once()?))
    }),
    (
        "address_reused_during_free",
        "Another thread can get an address before its cuMemFree has returned.",
        reuse_during_free,
    ),
    ("warm_async_call", "An allocation or free from a warm pool takes 1 to 2 µs.", |bench| {
        Ok((format!("{:.2} µs", pair_time(bench)? / 2000.0), None))
    }),
    ("fresh_plain_block", "cuMemAlloc of new memory takes 0.1 to 1 ms.", |bench| {
        timed(|| Ok(bench.driver.allocate(8 * MIB)?))
    }),
    ("nvml_process_list", "NVML takes about 5 ms to list processes.", |bench| {
        timed(|| Ok(bench.nvml.gpu(&bench.uuid)?.compute_processes()?))
    }),
    ("cublas_handle", "A cuBLAS handle takes 8 to 64 MiB.", |bench| {
        let before = bench.driver.free_bytes()?;
        Driver::create_cublas_handle()?;
        Ok((size(before.saturating_sub(bench.driver.free_bytes()?)), None))
    }),
    (
        "imported_memory",
        "NVML does not charge shared memory to the process that imports it.",
        imported_memory,
    ),
    ("uuid_matches_nvml", "CUDA's UUID for the GPU is NVML's, without the prefix GPU- or MIG-.", |bench| {
        let matches = bench.uuid.replace('-', "").ends_with(&format!("{:032x}", bench.driver.uuid()?));
        Ok((
            if matches {
                format!("they match, with the prefix {}", &bench.uuid[..4])
            } else {
                "they differ".to_owned()
            },
            Some(matches),
        ))
    }),
    ("visible_devices_spares_nvml", "CUDA_VISIBLE_DEVICES does not hide GPUs from NVML.", |bench| {
        let seen: u32 = answer_of(&mut hidden(Workload::CountGpus.command(&bench.uuid)?))?;
        Ok((format!("NVML saw {}", counted(seen.into(), "GPU")), Some(seen == bench.nvml.gpu_count()?)))
    }),
    ("mps_client_memory", "Under MPS, NVML may charge a client's memory to the server.", |bench| {
        let listed = Survey::new(&bench.nvml)?
            .read(Wanted { processes: true, ..Wanted::default() })
            .into_iter()
            .flat_map(|gpu| gpu.processes)
            .flatten();
        let own = listed
            .filter(|listed| listed.kind == ProcessKind::Mps)
            .find(|listed| listed.process.pid == std::process::id());
        let own = own.ok_or(Error::NotObservable("this process is not an MPS client"))?.process.used_bytes;
        Ok((
            own.map_or("NVML has no figure for the client".to_owned(), |own| {
                format!("the client was charged {}", bytes(Bytes(own)))
            }),
            None,
        ))
    }),
    ("nvml_during_capture", "An NVML query from another thread does not break a graph capture.", |bench| {
        beside_capture(bench, false, |bench| _ = bench.process_bytes())
    }),
    ("pool_query_during_capture", "A pool query from another thread breaks a graph capture.", |bench| {
        beside_capture(bench, true, |bench| _ = bench.driver.pool_figure(PoolFigure::Reserved))
    }),
    ("memory_info_during_capture", "cuMemGetInfo from another thread breaks a graph capture.", |bench| {
        beside_capture(bench, true, |bench| _ = bench.driver.free_bytes())
    }),
    (
        "graph_query_during_capture",
        "A graph memory query from another thread breaks a graph capture.",
        |bench| beside_capture(bench, true, |bench| _ = bench.driver.graph_memory()),
    ),
];

/// Hands each on as soon as it is known, so that a probe that hangs costs only those after it.
pub fn observe(uuid: &str, tell: impl FnMut(Fact)) -> Result<()> {
    let start_up = timed(|| Ok(Nvml::load()?));
    // Some drivers are said to list the thread that made the context.
    let made = std::thread::scope(|scope| {
        scope.spawn(|| Bench::new(uuid).map(|bench| (listed_as(&bench), bench))).join()
    });
    let (listed, bench) = made.map_err(|_| Error::ThreadPanicked)??;
    bench.driver.enter()?;
    let first = [
        fact("nvml_start", "NVML takes from tens of milliseconds to seconds to start.", start_up),
        fact("listed_process_id", "NVML lists a process under its own ID, and not a thread's.", listed),
        fact("host_pid_in_container", "A process in a container cannot see its ID on the host.", host_pid()),
    ];
    let rest = PROBES.into_iter().map(|(name, assumed, probe)| fact(name, assumed, probe(&bench)));
    first.into_iter().chain(rest).for_each(tell);
    Ok(())
}

/// The facts that `observe` handed on, with an entry for each probe that it did not get to.
pub fn completed(mut told: Vec<Fact>) -> Vec<Fact> {
    for (name, assumed, _) in PROBES {
        if told.iter().all(|fact| fact.name != name) {
            told.push(fact(name, assumed, Err(Error::NotReached)));
        }
    }
    told
}

fn fact(name: &str, assumed: &str, observation: Observation) -> Fact {
    Fact {
        name: name.to_owned(),
        assumed: assumed.to_owned(),
        why_not: observation.as_ref().err().map(|error| error.to_string()),
        holds: observation.as_ref().ok().and_then(|(_, holds)| *holds),
        observed: observation.ok().map(|(text, _)| text),
    }
}

fn size(size: Word) -> String {
    bytes(Bytes(size as u64))
}

fn succeeds(outcome: Outcome) -> (String, Option<bool>) {
    (
        outcome.as_ref().map_or_else(ToString::to_string, |()| "the call succeeded".to_owned()),
        Some(outcome.is_ok()),
    )
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Observation {
    let began = Instant::now();
    work().map(|_| (seconds(began.elapsed().as_secs_f64()), None))
}

fn hidden(mut command: Command) -> Command {
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn pool_steps(bench: &Bench) -> Observation {
    let (driver, mut levels) = (&bench.driver, vec![bench.driver.pool_figure(PoolFigure::Reserved)?]);
    for _ in 0..20 {
        driver.allocate_async(4 * MIB, 0)?;
        levels.push(driver.pool_figure(PoolFigure::Reserved)?);
    }
    let mut steps: Vec<_> =
        levels.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).filter(|step| *step > 0).collect();
    steps.dedup();
    Ok((steps.iter().copied().map(size).collect::<Vec<_>>().join(", "), Some(steps == [32 * MIB])))
}

fn small_blocks(bench: &Bench) -> Observation {
    let (driver, before) = (&bench.driver, bench.driver.free_bytes()?);
    let blocks = (0..8).map(|_| driver.allocate(MIB / 4)).collect::<Result<Vec<_>, _>>()?;
    let taken = before.saturating_sub(driver.free_bytes()?);
    blocks.into_iter().try_for_each(|block| driver.free(block))?;
    let kept = before.saturating_sub(driver.free_bytes()?);
    Ok((
        format!("the blocks took {}, and {} stayed after their frees", size(taken), size(kept)),
        Some(taken <= 2 * MIB && kept == 0),
    ))
}

/// Not seeing a race proves nothing.
fn reuse_during_free(bench: &Bench) -> Observation {
    let (driver, being_freed, was_seen) =
        (&bench.driver, [const { AtomicUsize::new(0) }; 2], AtomicBool::new(false));
    let until = Instant::now() + Duration::from_millis(400);
    let race = |own: usize| -> Outcome {
        driver.enter()?;
        while Instant::now() < until && !was_seen.load(Ordering::SeqCst) {
            let block = driver.allocate(4096)?;
            was_seen.fetch_or(being_freed[1 - own].load(Ordering::SeqCst) == block, Ordering::SeqCst);
            being_freed[own].store(block, Ordering::SeqCst);
            driver.free(block)?;
            being_freed[own].store(0, Ordering::SeqCst);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        scope.spawn(|| race(0));
        race(1)
    })?;
    Ok(if was_seen.into_inner() {
        ("an address was reused".to_owned(), Some(true))
    } else {
        ("no address was reused in this run".to_owned(), None)
    })
}

fn imported_memory(bench: &Bench) -> Observation {
    let handle = bench.driver.export(bench.driver.allocate(SHARED_BYTES)?)?;
    let rise: Option<u64> =
        answer_of(Workload::Import.command(&bench.uuid)?.args(handle.0.map(|word| word.to_string())))?;
    let rise = rise.ok_or(Error::NotObservable("NVML has no figure for the importer"))?;
    Ok((
        format!("{} of {} was charged", bytes(Bytes(rise)), size(SHARED_BYTES)),
        Some(rise < SHARED_BYTES as u64 / 2),
    ))
}

/// In the importing process: how far its own figure rises.
pub fn import(bench: &Bench, handle: &[u64]) -> Result<Option<u64>> {
    let before = bench.process_bytes();
    bench.driver.import(IpcHandle(handle.try_into().map_err(|_| Error::BadHandle)?))?;
    Ok(bench.process_bytes().zip(before).map(|(after, before)| after.saturating_sub(before)))
}

fn listed_as(bench: &Bench) -> Observation {
    let listed = bench.nvml.gpu(&bench.uuid)?.compute_processes()?;
    let is_thread = |pid: u32| std::path::Path::new(&format!("/proc/self/task/{pid}")).exists();
    let which = match listed.iter().find(|process| is_thread(process.pid)) {
        Some(own) if own.pid == std::process::id() => {
            return Ok(("the process's own ID".to_owned(), Some(true)));
        }
        Some(_) => "a thread's ID",
        None => "an ID that does not exist here, as in a container",
    };
    Ok((which.to_owned(), Some(false)))
}

fn host_pid() -> Observation {
    if !vramtrace_watch::procfs::is_in_container() {
        return Err(Error::NotObservable("not in a container"));
    }
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))
        .ok_or(Error::NotObservable("the kernel has no NSpid"))?
        .split_whitespace()
        .count();
    Ok((
        if ids > 1 { "the host's ID is visible" } else { "the host's ID is hidden" }.to_owned(),
        Some(ids == 1),
    ))
}

/// Runs `query` on another thread, in the default mode, during a capture in the global mode.
fn beside_capture(bench: &Bench, should_break: bool, query: fn(&Bench)) -> Observation {
    let block = bench.driver.allocate(4096)?;
    bench.driver.capture(block, || {}).map_err(Error::CaptureFailsAlone)?;
    // The thread has its context before the capture begins, so that only the query is tried.
    let ((begin, begun), (report, reported)) = (mpsc::channel(), mpsc::channel());
    let outcome = std::thread::scope(|scope| {
        scope.spawn(move || {
            if report.send(bench.driver.enter()).is_ok() && begun.recv().is_ok() {
                query(bench);
            }
        });
        reported.recv().map_err(|_| Error::ThreadPanicked)??;
        // The thread's end of `reported` closes when its query is done.
        Ok::<_, Error>(bench.driver.capture(block, move || _ = begin.send(()).map(|()| reported.recv())))
    })?;
    Ok((
        if outcome.is_ok() { "the capture succeeded" } else { "the capture failed" }.to_owned(),
        Some(outcome.is_err() == should_break),
    ))
}
