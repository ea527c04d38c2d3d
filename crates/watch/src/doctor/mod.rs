//! What is wrong with a machine's GPUs, in plain words, and what to do.

mod diagnosis;
mod driver;
mod health;
mod holders;
mod owners;
mod text;

use std::time::Duration;

use serde::Serialize;
use vramtrace_format::Source;

pub use driver::CudaLibrary;

use crate::growing::{Growing, Histories};
use crate::{Gpu, Look, Machine, MachineError, procfs};
use diagnosis::{Diagnosis, Kind};
use holders::Holders;

const SCHEMA: u32 = 1;
/// Utilisation is busy time over as little as a sixth of a second.
const LOOKS_WHILE_WAITING: u32 = 12;

pub struct Examination {
    /// The last one. `None` if NVML does not start.
    look: Option<Look>,
    diagnoses: Vec<Diagnosis>,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: Option<Source>,
    healthy: Option<bool>,
    diagnoses: &'a [Diagnosis],
}

impl Examination {
    /// Examines the `chosen` GPUs, or all. If something seems wrong or a process uses CUDA, goes on looking
    /// for `wait`. `before_waiting` is told whether it is the former.
    pub fn of(
        chosen: &[String],
        wait: Duration,
        before_waiting: impl FnOnce(bool),
        load_cuda: impl FnOnce() -> CudaLibrary,
    ) -> Result<Self, MachineError> {
        let mut machine = match Machine::open(chosen) {
            Err(MachineError::Nvml(error)) => {
                return Ok(Self { look: None, diagnoses: vec![driver::of_missing_nvml(&error)] });
            }
            opened => opened?,
        };
        let mut looks = vec![machine.look_with_processes()];
        let mut diagnoses = of_gpus(&looks, &Holders::default());
        let mut histories = Histories::default();
        histories.add(&looks[0]);
        if !diagnoses.is_empty() || !histories.is_empty() {
            before_waiting(!diagnoses.is_empty());
            for _ in 0..LOOKS_WHILE_WAITING {
                std::thread::sleep(wait / LOOKS_WHILE_WAITING);
                let look = machine.look_with_processes();
                histories.add(&look);
                looks.push(look);
            }
        }
        if !diagnoses.is_empty() {
            diagnoses = of_gpus(&looks, &Holders::scan(&Machine::open(&[])?.look_with_processes()));
        }
        diagnoses.extend(histories.growing().iter().map(of_growth));
        let of_libraries = driver::of_libraries(&looks[0], load_cuda());
        Ok(Self { look: looks.pop(), diagnoses: of_libraries.into_iter().chain(diagnoses).collect() })
    }

    /// `None` if no problem was found, but no GPU could be read either.
    pub fn is_healthy(&self) -> Option<bool> {
        let has_problem = self.diagnoses.iter().any(|diagnosis| diagnosis.is_problem);
        let has_read_one =
            self.look.iter().flat_map(|look| &look.gpus).any(|gpu| gpu.status.trouble.is_none());
        (has_problem || has_read_one).then_some(!has_problem)
    }

    pub fn text(&self) -> String {
        text::render(self.look.as_ref(), &self.diagnoses)
    }

    pub fn json(&self) -> impl Serialize {
        let source = self.look.as_ref().map(|look| look.source);
        Document { schema: SCHEMA, source, healthy: self.is_healthy(), diagnoses: &self.diagnoses }
    }
}

/// It may only be loading, so this is no problem.
fn of_growth(growing: &Growing) -> Diagnosis {
    let advice = match procfs::recording_of(growing.pid) {
        Some(_) => "It is being recorded. To see which lines grow, select it in: vramtrace top".to_owned(),
        None => format!("To see which lines grow, with no restart: {}", growing.command()),
    };
    Diagnosis {
        gpu: Some(growing.gpu),
        ..Diagnosis::note(Kind::GrowingProcess, growing.text()).advise(advice)
    }
}

/// `looks` are in order. What passes by itself, such as the memory of a process that is exiting,
/// counts only if it is in all of them.
fn of_gpus(looks: &[Look], holders: &Holders) -> Vec<Diagnosis> {
    let count = looks.last().map_or(0, |look| look.gpus.len());
    let of_gpu = |position: usize| {
        let history: Vec<&Gpu> = looks.iter().filter_map(|look| look.gpus.get(position)).collect();
        let index = history.last().map(|gpu| gpu.status.index);
        let found = health::examine(&history).into_iter().chain(owners::examine(&history, holders));
        found.map(|diagnosis| Diagnosis { gpu: index, ..diagnosis }).collect::<Vec<_>>()
    };
    let none = (count == 0).then(|| {
        Diagnosis::problem(Kind::NoGpu, "The driver is loaded, but shows no GPU.")
            .advise("In a container or a batch job, ask for a GPU: use `docker run --gpus all`, or set a limit on nvidia.com/gpu in Kubernetes. Otherwise, look for the driver's messages with `dmesg | grep NVRM`.")
    });
    let mut all: Vec<_> = (0..count).flat_map(of_gpu).chain(none).collect();
    all.sort_by_key(|diagnosis| (!diagnosis.is_problem, diagnosis.kind));
    all
}
