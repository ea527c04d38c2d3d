//! What a card's sensors show. Whoever runs the machine sets them in `gpuN.json`, at any time.

use std::collections::BTreeMap;

use serde::Deserialize;

/// A null is a reading that the card does not support.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// Unless this says otherwise, a card is busy whenever a process has memory on it.
    pub busy_percent: Option<u32>,
    pub temperature_celsius: Option<u32>,
    pub fan_percent: Option<u32>,
    pub power_watts: Option<u32>,
    pub throttle_reasons: Option<u64>,
    pub corrected_errors: Option<u64>,
    pub uncorrected_errors: Option<u64>,
    pub compute_mode: u32,
    pub has_gpm: bool,
    pub is_lost: bool,
    pub is_denied: bool,
    /// The card is split evenly, and its processes are on the first instance.
    pub mig_instances: u32,
    /// Bytes by process ID, beside what CUDA has allocated.
    pub graphics: BTreeMap<u32, u64>,
    /// Processes that are on the MPS list in place of the compute list, and on no list at all.
    pub mps_clients: Vec<u32>,
    pub unlisted: Vec<u32>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            busy_percent: Some(80),
            temperature_celsius: Some(45),
            fan_percent: Some(30),
            power_watts: Some(120),
            throttle_reasons: Some(0),
            corrected_errors: Some(0),
            uncorrected_errors: Some(0),
            compute_mode: 0,
            has_gpm: true,
            is_lost: false,
            is_denied: false,
            mig_instances: 0,
            graphics: BTreeMap::new(),
            mps_clients: Vec::new(),
            unlisted: Vec::new(),
        }
    }
}
