//! Other tools' files in and out. The fixtures are generated here.

mod exports;
mod hostile;
mod job;
mod logs;
mod pytorch;

use serde_json::{Value, json};

use crate::support::*;

pub const MIB: u64 = 1 << 20;
const SEGMENT: u64 = 0x7f00_0000_0000;
const START_US: u64 = 1_760_000_000_000_000;

/// Protocol 2, with nothing shared.
pub fn pickled(value: &Value) -> Vec<u8> {
    fn put(value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::Null => out.push(b'N'),
            Value::Bool(is_true) => out.push(if *is_true { 0x88 } else { 0x89 }),
            Value::Number(number) => {
                out.extend([0x8a, 9].iter().chain(&number.as_i128().unwrap().to_le_bytes()[..9]))
            }
            Value::String(text) => {
                out.extend(b"X".iter().chain(&(text.len() as u32).to_le_bytes()).chain(text.as_bytes()))
            }
            Value::Array(items) => {
                out.extend(b"](");
                items.iter().for_each(|item| put(item, out));
                out.push(b'e');
            }
            Value::Object(fields) => {
                out.extend(b"}(");
                fields.iter().for_each(|(key, value)| {
                    [&json!(key), value].into_iter().for_each(|part| put(part, out))
                });
                out.push(b'u');
            }
        }
    }
    let mut out = vec![0x80, 2];
    put(value, &mut out);
    out.push(b'.');
    out
}

/// One device of a PyTorch program. Its blocks lie in one segment, and a millisecond passes with each entry.
#[derive(Default)]
pub struct Torch {
    pub trace: Vec<Value>,
    live: std::collections::BTreeMap<u64, Value>,
    reserved: u64,
    next_offset: u64,
}

impl Torch {
    pub fn with_segment(size: u64) -> Self {
        let mut torch = Self { reserved: size, ..Self::default() };
        torch.entry("segment_alloc", SEGMENT, size, 1);
        torch
    }

    pub fn entry(&mut self, action: &str, address: u64, size: u64, line: u32) -> &mut Value {
        let frames = json!([
            {"name": "torch::unwind::unwind()", "filename": "??", "line": 0},
            {"name": "at::_ops::addmm::call(at::Tensor const&)", "filename": "??", "line": 0},
            {"name": "forward", "filename": "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py", "line": 125},
            {"name": "step", "filename": "/srv/job/train.py", "line": line},
            {"name": "_run_code", "filename": "<frozen runpy>", "line": 88},
        ]);
        let time = START_US + 1000 * self.trace.len() as u64;
        self.trace.push(json!({"action": action, "addr": address, "size": size, "stream": 0, "time_us": time, "frames": frames}));
        self.trace.last_mut().unwrap()
    }

    pub fn allocate(&mut self, size: u64, line: u32) -> u64 {
        let address = SEGMENT + self.next_offset;
        self.next_offset += size;
        let frames = self.entry("alloc", address, size, line)["frames"].clone();
        self.live.insert(address, json!({"address": address, "size": size, "requested_size": size, "state": "active_allocated", "frames": frames}));
        address
    }

    pub fn free(&mut self, address: u64) {
        let size = self.live.remove(&address).unwrap()["size"].as_u64().unwrap();
        ["free_requested", "free_completed"]
            .into_iter()
            .for_each(|action| _ = self.entry(action, address, size, 99));
        self.next_offset = self
            .live
            .last_key_value()
            .map_or(0, |(last, block)| last - SEGMENT + block["size"].as_u64().unwrap());
    }

    /// 100 MiB of weights from line 10, and 200 steps that each use 50 MiB on line 20 and keep 1 MiB on line 30.
    pub fn leaking() -> Self {
        let mut torch = Self::with_segment(1024 * MIB);
        torch.allocate(100 * MIB, 10);
        for _ in 0..200 {
            torch.allocate(MIB, 30);
            let activations = torch.allocate(50 * MIB, 20);
            torch.free(activations);
        }
        torch
    }

    pub fn snapshot(&self) -> Value {
        let (mut blocks, mut end) = (Vec::new(), SEGMENT);
        let idle = |size: u64| {
            (size > 0)
                .then(|| json!({"size": size, "requested_size": size, "state": "inactive", "frames": []}))
        };
        for (address, block) in &self.live {
            blocks.extend(idle(address - end).into_iter().chain([block.clone()]));
            end = address + block["size"].as_u64().unwrap();
        }
        blocks.extend(idle(SEGMENT + self.reserved - end));
        let segment = json!({"device": 0, "address": SEGMENT, "total_size": self.reserved, "stream": 0, "blocks": blocks});
        json!({"segments": [segment], "device_traces": [self.trace], "from_a_later_version": [1]})
    }
}
