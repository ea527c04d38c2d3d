//! The diagnoses for people.

use vramtrace_render::Page;
use vramtrace_text::columns;
use vramtrace_text::words::{bytes, counted, seconds};

use super::diagnosis::Diagnosis;
use super::holders::Holder;
use crate::Look;

const PROCESSES_SHOWN: usize = 10;

pub fn render(look: Option<&Look>, diagnoses: &[Diagnosis]) -> String {
    let mut page = Page::default();
    look.inspect(|look| page.line(look.heading()));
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
    if let Some(look) = look.filter(|_| diagnoses.iter().all(|diagnosis| !diagnosis.is_problem)) {
        let readable = look.gpus.iter().filter(|gpu| gpu.status.trouble.is_none()).count();
        page.gap();
        page.line(match (readable as u64, (look.gpus.len() - readable) as u64) {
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
