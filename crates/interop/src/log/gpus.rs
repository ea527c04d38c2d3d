//! The GPUs that a log's rows name, on one machine or on several.

use vramtrace_format::{Device, DeviceIndex, Nanos};

use super::LogError;
use super::rows::{MAX_GPUS, Row};

pub struct Gpu {
    /// Its index is another than the log's only if another machine's GPU has that.
    pub device: Device,
    host: Option<String>,
    index_in_log: Option<u32>,
    bus_id: Option<String>,
    pub samples: u64,
    pub last_time: Option<Nanos>,
}

#[derive(Default)]
pub struct Gpus(pub Vec<Gpu>);

impl Gpus {
    pub fn find(&self, row: &Row) -> Option<usize> {
        let is_same = |gpu: &Gpu| match (row.index, &row.bus_id) {
            (Some(index), _) => gpu.index_in_log.unwrap_or(gpu.device.index.0) == index,
            (None, Some(_)) if gpu.bus_id.is_some() => gpu.bus_id == row.bus_id,
            (None, _) => row.uuid.is_some() && gpu.device.uuid == row.uuid,
        };
        self.0.iter().position(|gpu| is_same(gpu) && (row.host.is_none() || gpu.host == row.host))
    }

    /// Adds the row's GPU if it is new, and keeps what the row says of it.
    pub fn learn(&mut self, row: &Row) -> Result<usize, LogError> {
        let position = self.find(row).unwrap_or(self.0.len());
        if position == MAX_GPUS {
            return Err(LogError::TooMany { line: row.line, what: "GPUs", limit: MAX_GPUS });
        } else if position == self.0.len() {
            let taken = || self.0.iter().map(|gpu| gpu.device.index.0);
            let own = row.index.filter(|index| taken().all(|other| other != *index));
            let index = DeviceIndex(own.unwrap_or_else(|| taken().max().map_or(0, |last| last + 1)));
            self.0.push(Gpu {
                device: Device { index, uuid: None, name: None, capacity: None },
                host: row.host.clone(),
                index_in_log: row.index,
                bus_id: None,
                samples: 0,
                last_time: None,
            });
        }
        let Gpu { device, bus_id, .. } = &mut self.0[position];
        for (known, found) in
            [(&mut device.uuid, &row.uuid), (&mut device.name, &row.name), (bus_id, &row.bus_id)]
        {
            match known {
                None => known.clone_from(found),
                Some(_) if found.is_some() && known != found => return Err(LogError::MixedGpus(row.line)),
                Some(_) => {}
            }
        }
        device.capacity = row.total.or(device.capacity);
        Ok(position)
    }

    pub fn are_on_several_machines(&self) -> bool {
        let mut hosts = self.0.iter().filter_map(|gpu| gpu.host.as_ref());
        hosts.next().is_some_and(|first| hosts.any(|host| host != first))
    }

    /// With several machines, each name says where its GPU is.
    pub fn into_devices(self) -> Vec<Device> {
        let names_hosts = self.are_on_several_machines();
        let device = |gpu: Gpu| {
            let Some(host) = gpu.host.filter(|_| names_hosts) else { return gpu.device };
            let place = gpu.index_in_log.map_or_else(|| host.clone(), |index| format!("{host}:{index}"));
            let name = gpu.device.name.map_or_else(|| place.clone(), |name| format!("{name} at {place}"));
            Device { name: Some(name), ..gpu.device }
        };
        self.0.into_iter().map(device).collect()
    }
}
