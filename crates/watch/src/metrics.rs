//! A look as Prometheus text, under dcgm-exporter's names, units and labels where it has them.

use vramtrace_text::exposition::{Exposition, label};

use crate::fields::{Field, Unit};
use crate::{Gpu, Look};

const MIB: u64 = 1 << 20;

/// `None` for when the readings have stopped coming.
pub fn text(look: Option<&Look>, hostname: &str) -> String {
    let mut text = Exposition::default();
    text.family(
        "vramtrace_monitor_up",
        "gauge",
        "Whether NVML's readings are fresh.",
        [(String::new(), Some(u8::from(look.is_some())))],
    );
    let Some(look) = look else { return text.into_text() };
    let gpus: Vec<_> = look.gpus.iter().map(|gpu| (labels(look, gpu, hostname), gpu)).collect();
    let of_each = |value: &dyn Fn(&Gpu) -> Option<f64>| {
        gpus.iter().map(|(labels, gpu)| (labels.clone(), value(gpu))).collect::<Vec<_>>()
    };

    text.family(
        "vramtrace_gpu_up",
        "gauge",
        "Whether the GPU answers.",
        of_each(&|gpu| Some(gpu.status.trouble.is_none().into())),
    );
    for (field, name) in Field::all().filter_map(|field| Some((field, field.dcgm_name()?))) {
        let number = |gpu: &Gpu| {
            let value = field.value(look, gpu);
            match field.unit() {
                Unit::Bytes => Some((value.as_u64()? / MIB) as f64),
                Unit::Activity => Some(value.as_f64()? / 100.0),
                _ => value.as_f64().or(value.as_bool().map(f64::from)),
            }
        };
        let (kind, unit) = match field.unit() {
            Unit::Errors => ("counter", ""),
            Unit::Bytes => ("gauge", ", in MiB"),
            Unit::Activity => ("gauge", ", as a ratio"),
            _ => ("gauge", ""),
        };
        text.family(&name, kind, &format!("The field {}{unit}.", field.name()), of_each(&number));
    }
    let reasons = of_each(&|gpu| Some(gpu.status.throttle?.0 as f64));
    text.family(
        "DCGM_FI_DEV_CLOCKS_EVENT_REASONS",
        "gauge",
        "NVML's bits for why the clocks are lowered.",
        reasons,
    );

    let instances = gpus
        .iter()
        .flat_map(|(labels, gpu)| gpu.status.instances.iter().map(move |instance| (labels, instance)));
    let instances: Vec<_> = instances
        .filter_map(|(labels, instance)| {
            Some((format!("{labels},{}", label("mig_uuid", instance.uuid.as_ref()?)), instance.memory?))
        })
        .collect();
    text.family(
        "vramtrace_mig_used_bytes",
        "gauge",
        "Memory used on a MIG instance.",
        instances.iter().map(|(labels, memory)| (labels.clone(), Some(memory.used_bytes))),
    );
    text.family(
        "vramtrace_mig_total_bytes",
        "gauge",
        "The memory of a MIG instance.",
        instances.iter().map(|(labels, memory)| (labels.clone(), Some(memory.total_bytes))),
    );

    // Under MIG or in a container, several entries can have one ID, and a series must be unique.
    let mut processes = std::collections::BTreeMap::<String, u64>::new();
    for (labels, gpu) in &gpus {
        for (process, used) in gpu.processes().iter().filter_map(|process| Some((process, process.used?))) {
            let user = process.identity.as_ref().map_or("", |identity| &identity.user);
            let own = [
                label("pid", &process.pid.to_string()),
                label("name", process.name().unwrap_or_default()),
                label("user", user),
            ];
            *processes.entry(format!("{labels},{}", own.join(","))).or_default() += used.0;
        }
    }
    text.family(
        "vramtrace_process_used_bytes",
        "gauge",
        "Memory that a process has on a GPU.",
        processes.into_iter().map(|(labels, used)| (labels, Some(used))),
    );
    text.into_text()
}

fn labels(look: &Look, gpu: &Gpu, hostname: &str) -> String {
    let status = &gpu.status;
    let all = [
        ("gpu", Some(status.index.to_string())),
        ("UUID", status.uuid.clone()),
        ("pci_bus_id", status.bus_id.clone()),
        ("device", status.minor_number.map(|number| format!("nvidia{number}"))),
        ("modelName", status.name.clone()),
        ("hostname", Some(hostname.to_owned())),
        // As older versions of dcgm-exporter spell it.
        ("Hostname", Some(hostname.to_owned())),
        ("DCGM_FI_DRIVER_VERSION", look.driver_version.clone()),
        ("source", Some(look.source.name().to_owned())),
    ];
    all.into_iter().filter_map(|(name, value)| Some(label(name, &value?))).collect::<Vec<_>>().join(",")
}
