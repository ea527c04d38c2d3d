//! Follows the code that a process loads: which modules are copies, and how much memory came with it.
//!
//! The driver does not say what code takes. So memory that no allocation shows counts as code if it
//! appears together with a new piece of code, which is a module or a kernel's first launch.

use std::collections::BTreeMap;

use foldhash::HashMap;
use vramtrace_format::{
    Address, Bytes, Call, Code, CodeCharges, Fingerprint, Kernels, LoadedModule, StackId,
};

/// A piece takes a few MiB. The limit keeps one from excusing a leak that happens beside it.
pub const MAX_CODE_PIECE_BYTES: u64 = 16 << 20;
/// Compilers that cache by their input often produce one kernel twice.
const ORDINARY_COPIES: u64 = 2;

#[derive(Default)]
pub struct CodeTally {
    has_fingerprints: bool,
    modules: BTreeMap<Address, LoadedModule>,
    copies: HashMap<Fingerprint, u64>,
    surplus: BTreeMap<StackId, Surplus>,
    kernels: Kernels,
}

#[derive(Default)]
struct Surplus {
    live: u64,
    most: u64,
}

impl CodeTally {
    pub fn restore(code: Code) -> Self {
        let surplus = code.most_surplus.into_iter().map(|(stack, most)| (stack, Surplus { live: 0, most }));
        let mut tally = Self {
            has_fingerprints: code.has_fingerprints,
            surplus: surplus.collect(),
            kernels: code.kernels,
            ..Self::default()
        };
        code.modules.into_iter().for_each(|module| tally.add(module));
        tally
    }

    pub fn summary(&self) -> Code {
        Code {
            has_fingerprints: self.has_fingerprints,
            modules: self.modules.values().copied().collect(),
            most_surplus: self.surplus.iter().map(|(stack, surplus)| (*stack, surplus.most)).collect(),
            kernels: self.kernels,
        }
    }

    pub fn identify(&mut self, load: &Call, fingerprint: Fingerprint) {
        self.remove(load.address);
        let is_surplus = self.copies.get(&fingerprint).is_some_and(|copies| *copies >= ORDINARY_COPIES);
        self.add(LoadedModule { module: load.address, stack: load.stack, fingerprint, is_surplus });
        (self.has_fingerprints, self.kernels.of_latest_module) = (true, 0);
    }

    /// The latest module's kernels go too. Otherwise loading and unloading one module over and over would
    /// look like ever more code.
    #[cold]
    pub fn unload(&mut self, module: Address) {
        self.remove(module);
        let kernels = &mut self.kernels;
        kernels.loaded = kernels.loaded.saturating_sub(std::mem::take(&mut kernels.of_latest_module));
        kernels.has_unloaded_since_sample = true;
    }

    /// How many kernels are loaded, given a sample's count of all that were ever launched.
    pub fn loaded_kernels(&mut self, ever: u64) -> u64 {
        let kernels = &mut self.kernels;
        let new = ever.saturating_sub(kernels.ever);
        kernels.ever = kernels.ever.max(ever);
        if !std::mem::take(&mut kernels.has_unloaded_since_sample) {
            kernels.loaded = kernels.loaded.saturating_add(new);
            kernels.of_latest_module = kernels.of_latest_module.saturating_add(new);
        }
        kernels.loaded
    }

    fn add(&mut self, module: LoadedModule) {
        *self.copies.entry(module.fingerprint).or_default() += 1;
        if module.is_surplus {
            let surplus = self.surplus.entry(module.stack).or_default();
            surplus.live += 1;
            surplus.most = surplus.most.max(surplus.live);
        }
        self.modules.insert(module.module, module);
    }

    fn remove(&mut self, module: Address) {
        let Some(module) = self.modules.remove(&module) else { return };
        if let Some(copies @ 2..) = self.copies.remove(&module.fingerprint) {
            self.copies.insert(module.fingerprint, copies - 1);
        }
        if let Some(surplus) = self.surplus.get_mut(&module.stack).filter(|_| module.is_surplus) {
            surplus.live = surplus.live.saturating_sub(1);
        }
    }
}

/// The bytes of code at a reading with this many `pieces`, if there were `code` at the one before, and
/// the memory that no allocation shows went from `before` to `after` meanwhile.
pub fn charge(charges: &mut CodeCharges, pieces: u64, code: Bytes, before: Bytes, after: Bytes) -> Bytes {
    // A module may take its memory only at its first use, and a reading can fall between the two.
    let carried = charges.allowance.take();
    let has_gained = pieces > charges.pieces;
    let fresh = Bytes(pieces.saturating_sub(charges.most_pieces).saturating_mul(MAX_CODE_PIECE_BYTES));
    let charged = if pieces < charges.pieces {
        code - (before - after)
    } else if has_gained || carried.is_some() {
        (code + (after - before)).min(charges.most + fresh + carried.unwrap_or_default())
    } else {
        code
    };
    *charges = CodeCharges {
        pieces,
        most_pieces: charges.most_pieces.max(pieces),
        most: charges.most.max(charged),
        allowance: (has_gained && charged == code).then_some(fresh),
    };
    charged
}
