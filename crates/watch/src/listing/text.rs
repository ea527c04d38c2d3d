//! The list of GPUs for people.

use vramtrace_format::Bytes;
use vramtrace_render::Page;
use vramtrace_text::columns;
use vramtrace_text::words::bytes;

use crate::fields::{Field, Unit};
use crate::{Gpu, Look};

const NAME_WIDTH: usize = 22;
const USER_WIDTH: usize = 8;
const COMMAND_WIDTH: usize = 44;

fn page_about(look: &Look) -> Page {
    let mut page = Page::default();
    page.line(look.heading());
    page
}

pub fn overview(look: &Look) -> String {
    let mut page = page_about(look);
    let figures = Field::named(["used", "total", "utilisation", "temperature", "power"]);
    let row = |gpu: &Gpu| {
        let name = columns::clipped(
            gpu.status.name.as_deref().unwrap_or("unknown").trim_start_matches("NVIDIA "),
            NAME_WIDTH,
        );
        [gpu.status.index.to_string(), name]
            .into_iter()
            .chain(figures.map(|field| field.spelled(look, gpu)))
            .collect()
    };
    let titles = ["GPU", "Name", "Used", "Total", "Busy", "Temp", "Power"].map(str::to_owned).to_vec();
    let lines = columns::table_lines(
        &[titles].into_iter().chain(look.gpus.iter().map(row)).collect::<Vec<_>>(),
        |column| column != 1,
    );
    page.line(&lines[0]);
    for (gpu, line) in look.gpus.iter().zip(&lines[1..]) {
        page.line(line);
        details(&mut page, gpu, COMMAND_WIDTH);
    }
    page.into_text()
}

pub fn every_field(look: &Look) -> String {
    let mut page = page_about(look);
    for gpu in &look.gpus {
        let row = |field: Field| vec![field.name().to_owned(), field.spelled(look, gpu)];
        page.gap();
        page.table(&Field::all().map(row).collect::<Vec<_>>(), |_| false);
        details(&mut page, gpu, usize::MAX);
    }
    page.into_text()
}

pub fn table(look: &Look, fields: &[Field]) -> String {
    let mut page = page_about(look);
    let titles = fields.iter().map(|field| field.name().to_owned()).collect();
    let rows = look.gpus.iter().map(|gpu| fields.iter().map(|field| field.spelled(look, gpu)).collect());
    page.table(&[titles].into_iter().chain(rows).collect::<Vec<_>>(), |column| {
        !matches!(fields[column].unit(), Unit::Plain | Unit::Trouble)
    });
    page.into_text()
}

/// The lines below a GPU's row: what is wrong with it, its MIG instances and its processes.
fn details(page: &mut Page, gpu: &Gpu, command_width: usize) {
    let size = |size: Option<Bytes>| size.map_or("unknown".to_owned(), bytes);
    match (&gpu.status.trouble, gpu.status.throttle.filter(|throttle| throttle.is_harmful())) {
        (Some(trouble), _) => page.line(format_args!("     This GPU cannot be read: {trouble}.")),
        (None, Some(throttle)) => page.line(format_args!(
            "     This GPU is throttled: {}.",
            throttle.names().join(", ").replace('_', " ")
        )),
        (None, None) => {}
    }
    if gpu.processes.is_none() && gpu.status.trouble.is_none() {
        page.line("     NVML does not list this GPU's processes.");
    }
    for instance in &gpu.status.instances {
        let [used, total] =
            [instance.memory.map(|own| own.used_bytes), instance.memory.map(|own| own.total_bytes)]
                .map(|own| size(own.map(Bytes)));
        page.line(format_args!(
            "     {}: {used} of {total}",
            instance.uuid.as_deref().unwrap_or("A MIG instance")
        ));
    }
    for process in gpu.processes() {
        let (user, command) = process.user_and_command();
        page.line(format_args!(
            "{:>12}  {} {:>11}  {}",
            process.pid,
            columns::padded(&columns::clipped(user, USER_WIDTH), USER_WIDTH),
            size(process.used),
            columns::clipped(command, command_width)
        ));
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use vramtrace_device::{ProcessKind, Status};
    use vramtrace_format::Source;

    use super::*;
    use crate::GpuProcess;
    use crate::procfs::Identity;

    #[test]
    fn names_in_wide_characters_keep_the_columns_aligned() {
        let gpu = |name: &str| {
            let own = Identity::of(std::process::id()).unwrap();
            let identity = Identity { user: name.to_owned(), command: "./server".to_owned(), ..own };
            let process = GpuProcess {
                pid: 1,
                used: None,
                kind: ProcessKind::Compute,
                identity: Some(identity.into()),
            };
            Gpu {
                status: Status { name: Some(name.to_owned()), ..Status::default() },
                processes: Some(vec![process]),
            }
        };
        let gpus = ["plain", "推論", "推論サーバーの管理者アカウント"].map(gpu).to_vec();
        let look = Look {
            time: UNIX_EPOCH,
            source: Source::Simulator,
            driver_version: None,
            cuda_version: None,
            gpus,
        };
        let text = overview(&look);
        let widths: Vec<_> = text.lines().skip(2).map(columns::width).collect();
        assert_eq!(widths, widths[..2].repeat(3), "\n{text}");
    }
}
