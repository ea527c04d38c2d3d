//! Follows the live contexts, and which of them a block ends with.

use std::collections::BTreeMap;

use vramtrace_format::{Address, Api, DeviceSample, Place};

use crate::session::intake::RawCall;

#[derive(Default)]
pub struct Contexts {
    live: BTreeMap<Address, Context>,
    /// The primary context that each green context is a part of.
    green: BTreeMap<Address, Address>,
    /// The context of the latest allocation, and the one that owns what is made in it.
    latest: (Address, Address),
}

#[derive(Clone, Copy, PartialEq)]
struct Context {
    device: Place,
    is_primary: bool,
}

impl Contexts {
    /// Fills in how many of each kind the sample's device has.
    pub fn count_in(&self, sample: &mut DeviceSample) {
        let device = Place::Device(sample.device);
        let is_on_device = |context: &&Context| context.device == device;
        sample.contexts = self.live.values().filter(is_on_device).count() as u32;
        let primaries = self.green.values().filter_map(|primary| self.live.get(primary));
        sample.green_contexts = primaries.filter(is_on_device).count() as u32;
    }

    /// False if it was live already.
    pub fn add(&mut self, context: Address, device: Place, is_primary: bool) -> bool {
        let is_new = !self.live.contains_key(&context);
        self.live.entry(context).or_insert(Context { device, is_primary });
        is_new
    }

    /// False if it was not live.
    pub fn remove(&mut self, context: Address) -> bool {
        self.latest = Default::default();
        self.live.remove(&context).is_some()
    }

    /// The owner of what is made in `context`, if that was the last to be entered.
    #[inline(always)]
    pub fn owner_if_latest(&self, context: Address) -> Option<Address> {
        (self.latest.0 == context).then_some(self.latest.1)
    }

    /// Returns the owner of what is made in `context`.
    pub fn enter(&mut self, context: Address) -> Address {
        self.latest = (context, self.owner_in(context));
        self.latest.1
    }

    pub fn add_green(&mut self, green: Address, made_in: Address) {
        self.green.insert(green, self.owner_in(made_in));
        self.latest = Default::default();
    }

    pub fn remove_green(&mut self, green: Address) {
        self.green.remove(&green);
        self.latest = Default::default();
    }

    pub fn ended_by(&self, raw: &RawCall) -> Vec<Address> {
        if raw.call.api == Api::CtxDestroy {
            return vec![raw.call.address];
        }
        let primary = Context { device: raw.context_place, is_primary: true };
        self.live.iter().filter(|(_, context)| **context == primary).map(|(key, _)| *key).collect()
    }

    /// What is made in a green context belongs to the primary one.
    fn owner_in(&self, context: Address) -> Address {
        self.green.get(&context).copied().unwrap_or(context)
    }
}
