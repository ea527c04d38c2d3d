//! Asks framehop how to get from a frame to its caller.
//!
//! framehop keeps its rules to itself, so each is recovered by running it once on made-up
//! registers and a made-up stack whose every word tells its own address.

#![allow(unsafe_code)]

use foldhash::HashMap;
use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative,
    Unwinder, UnwinderNative,
};

use super::unwind::UnwindStep;
use crate::os::LoadedObject;

const PROBE_SP: u64 = 1 << 40;
const PROBE_FP: u64 = 2 << 40;
/// Added to an address to give the word that is read there.
const PROBE_WORD_MARK: u64 = 1 << 44;

#[derive(Clone, Copy)]
pub enum Rule {
    Known(UnwindStep),
    Outermost,
    Unknown,
}

#[derive(Default)]
pub struct Rules {
    unwinder: UnwinderNative<&'static [u8], MayAllocateDuringUnwind>,
    scratch: CacheNative<MayAllocateDuringUnwind>,
    known: HashMap<u64, Rule>,
}

impl Rules {
    pub fn add_module(&mut self, object: &LoadedObject<'_>) {
        let Some(sections) = object.unwind_sections() else { return };
        // SAFETY: A module's sections are read only for an address on the calling thread's own
        // stack, which cannot be unloaded, and all rules are dropped once any module has been.
        let [header, frames] = sections.map(|section| unsafe { &*std::ptr::from_ref(section) });
        let range_of = |section: &[u8]| {
            let start = (section.as_ptr() as u64).wrapping_sub(object.bias as u64);
            Some(start..start + section.len() as u64)
        };
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: range_of(header),
            eh_frame_hdr: Some(header),
            eh_frame_svma: range_of(frames),
            eh_frame: Some(frames),
            ..Default::default()
        };
        let extent = object.extent().start as u64..object.extent().end as u64;
        self.unwinder.add_module(Module::new(String::new(), extent, object.bias as u64, sections));
    }

    pub fn at(&mut self, address: FrameAddress) -> Rule {
        *self.known.entry(address.address_for_lookup()).or_insert_with(|| {
            let mut registers = probe_registers(address.address());
            let mut read = |address: u64| Ok(address.wrapping_add(PROBE_WORD_MARK));
            match self.unwinder.unwind_frame(address, &mut registers, &mut self.scratch, &mut read) {
                Ok(Some(return_word)) => infer(return_word, &registers).map_or(Rule::Unknown, Rule::Known),
                Ok(None) => Rule::Outermost,
                Err(_) => Rule::Unknown,
            }
        })
    }
}

fn infer(return_word: u64, caller: &UnwindRegsNative) -> Option<UnwindStep> {
    let distance = |high: u64, low: u64| u32::try_from(high.checked_sub(low)?).ok();
    let depth =
        |word: u64| distance(caller.sp(), word.checked_sub(PROBE_WORD_MARK)?).filter(|depth| *depth > 0);
    let from_fp = caller.sp() >= PROBE_FP;
    Some(UnwindStep {
        from_fp,
        caller_sp_offset: distance(caller.sp(), if from_fp { PROBE_FP } else { PROBE_SP })?,
        return_address_depth: depth(return_word)?,
        saved_fp_depth: if frame_pointer(caller) == PROBE_FP { 0 } else { depth(frame_pointer(caller))? },
    })
}

fn probe_registers(ip: u64) -> UnwindRegsNative {
    // On aarch64 the first is the link register. A rule that returns it is not inferred.
    UnwindRegsNative::new(if cfg!(target_arch = "x86_64") { ip } else { 1 }, PROBE_SP, PROBE_FP)
}

fn frame_pointer(registers: &UnwindRegsNative) -> u64 {
    #[cfg(target_arch = "x86_64")]
    return registers.bp();
    #[cfg(target_arch = "aarch64")]
    return registers.fp();
}
