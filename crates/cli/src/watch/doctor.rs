//! `vramtrace doctor`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use vramtrace_device::Wanted;
use vramtrace_format::Source;
use vramtrace_render::Page;
use vramtrace_text::columns;
use vramtrace_text::words::{bytes, counted, seconds};
use vramtrace_watch::doctor::{self, Diagnosis, Holder, Holders};
use vramtrace_watch::{Look, Machine, MachineError};

use super::{GpuOptions, gpus};

use crate::{EXIT_CHECK_FAILED, EXIT_NOT_ENOUGH_EVIDENCE, parse, self_test, terminal};

const SCHEMA: u32 = 1;
/// Utilisation is busy time over as little as a sixth of a second.
const LOOKS_WHILE_WAITING: u32 = 12;
const PROCESSES_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(
    after_help = "It only reads: it ends no process and changes no setting. It exits with 1 if it finds a problem.

Examples:
  sudo vramtrace doctor          # as root, it sees every user's processes
  vramtrace doctor --self-test   # proves vramtrace on the freest GPU, in under a minute and 2 GiB"
)]
pub struct Arguments {
    /// Record known workloads, and compare the figures with the driver's and NVML's
    #[arg(long)]
    self_test: bool,
    /// How long to go on looking, if something seems wrong
    #[arg(long, value_name = "TIME", value_parser = parse::duration, default_value = "3s", conflicts_with = "self_test")]
    wait: Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub gpus: GpuOptions,
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    source: Option<Source>,
    /// `None` if no GPU could be looked at.
    healthy: Option<bool>,
    diagnoses: &'a [Diagnosis],
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if arguments.self_test {
        return self_test::run(&mut arguments.gpus.open()?, arguments.json);
    }
    let (look, diagnoses) = match arguments.gpus.try_open() {
        Ok(mut machine) => examine(&mut machine, arguments.wait)?,
        Err(MachineError::Nvml(error)) => (None, vec![doctor::of_missing_nvml(&error)]),
        Err(other) => return Err(other.into()),
    };
    let has_problem = diagnoses.iter().any(|diagnosis| diagnosis.is_problem);
    let healthy = (has_problem || look.iter().any(|look| readable(look) > 0)).then_some(!has_problem);
    let output = match arguments.json {
        true => terminal::inert_json(&Document {
            schema: SCHEMA,
            source: look.map(|look| look.source),
            healthy,
            diagnoses: &diagnoses,
        })?,
        false => render(look.as_ref(), &diagnoses, has_problem),
    };
    terminal::print(&output).context("cannot write the diagnosis")?;
    Ok(match healthy {
        Some(true) => ExitCode::SUCCESS,
        Some(false) => EXIT_CHECK_FAILED.into(),
        None => EXIT_NOT_ENOUGH_EVIDENCE.into(),
    })
}

fn readable(look: &Look) -> usize {
    look.gpus.iter().filter(|gpu| gpu.status.trouble.is_none()).count()
}

fn examine(machine: &mut Machine, wait: Duration) -> Result<(Option<Look>, Vec<Diagnosis>)> {
    let wanted = Wanted { processes: true, ..Wanted::default() };
    let mut looks = vec![machine.look(wanted)];
    let mut diagnoses = doctor::of_gpus(&looks, &Holders::default());
    if !diagnoses.is_empty() {
        terminal::say(format_args!(
            "looking again for {}, as a process may be starting or ending",
            seconds(wait.as_secs_f64())
        ));
        for _ in 0..LOOKS_WHILE_WAITING {
            std::thread::sleep(wait / LOOKS_WHILE_WAITING);
            looks.push(machine.look(wanted));
        }
        diagnoses = doctor::of_gpus(&looks, &Holders::scan(&Machine::open(&[])?.look(wanted)));
    }
    let of_libraries = doctor::of_libraries(&looks[0], self_test::cuda_library());
    Ok((looks.pop(), of_libraries.into_iter().chain(diagnoses).collect()))
}

fn render(look: Option<&Look>, diagnoses: &[Diagnosis], has_problem: bool) -> String {
    let mut page = Page::default();
    look.inspect(|look| page.line(gpus::heading(look)));
    for diagnosis in diagnoses {
        page.gap();
        page.hanging(if diagnosis.is_problem { "Problem: " } else { "Note:    " }, &diagnosis.text);
        diagnosis.processes.iter().take(PROCESSES_SHOWN).for_each(|holder| process(&mut page, holder));
        if diagnosis.processes.len() > PROCESSES_SHOWN {
            page.line(format_args!(
                "           and {} more: --json lists them",
                diagnosis.processes.len() - PROCESSES_SHOWN
            ));
        }
        diagnosis.advice.iter().for_each(|advice| page.hanging("         ", advice));
    }
    if let Some(look) = look.filter(|_| !has_problem) {
        page.gap();
        page.line(match (readable(look) as u64, (look.gpus.len() - readable(look)) as u64) {
            (0, _) => "No GPU could be checked.".to_owned(),
            (checked, 0) => format!("No problem found on {}.", counted(checked, "GPU")),
            (checked, others) => format!(
                "No problem found on {}. {others} more could not be checked.",
                counted(checked, "GPU")
            ),
        });
    }
    page.into_text()
}

fn process(page: &mut Page, holder: &Holder) {
    let identity = &holder.identity;
    let facts = [
        holder.is_orphan.then(|| "orphaned".to_owned()),
        holder.used_bytes.map(bytes),
        Some(format!("user {}", identity.user)),
        Some(format!(
            "parent {} ({})",
            identity.parent_pid,
            holder.parent_name.as_deref().unwrap_or("unknown")
        )),
        Some(holder.age_seconds.map_or("age unknown".to_owned(), |age| format!("{} old", seconds(age)))),
        identity.container.as_ref().map(|id| format!("container {id}")),
    ];
    page.line(format_args!("{:>16}  {}", identity.pid, columns::clipped(&identity.command, 62)));
    page.hanging(&" ".repeat(18), facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
}
