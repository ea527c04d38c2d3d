//! Walks a stack several frames at a time.
//!
//! Most functions have one caller. So from a return address, the frames above it are the same each time,
//! up to a function that is called from several places: a *run*. Its words lie at known offsets, and are
//! checked without one read waiting for another. Only the return address at its end is looked up. Stacks
//! share their runs, so the table stays in the CPU's cache however many stacks there are.

#![allow(unsafe_code)]

use super::frames::WalkedFrame;
use super::hash::{Part, Point, StackHash, Unfinished};
use super::reference::MAX_DEPTH;
use super::registers::Registers;
use super::unwind::{Check, StackMemory};

const MIN_SLOTS: usize = 256;
/// So many slots stay free for each run that a search seldom takes a second look.
const SLOTS_PER_RUN: usize = 4;
/// Checks come in groups, padded by repetition, so that most runs take the same branches. The first is part
/// of the run itself, and has only return addresses.
const FIRST_GROUP: usize = 3;
const GROUP: usize = 4;

/// Offsets count from the first frame's stack pointer, or from its frame pointer if its rule does.
#[derive(Clone, Copy, Default)]
#[repr(C, align(128))]
struct Run {
    /// That of its first frame. Zero in a free slot.
    address: u64,
    hash: Part,
    later_groups_start: u32,
    later_groups: u32,
    frames: u32,
    highest_offset: u32,
    /// Where the registers of the frame after it are. The last two are offsets of words.
    next_sp: u32,
    next_ip: u32,
    next_fp: u32,
    from_fp: bool,
    saves_fp: bool,
    is_last: bool,
    first_checks: u8,
    first_group: [Check; FIRST_GROUP],
}

impl Run {
    #[inline]
    fn is_at(&self, address: u64) -> bool {
        self.address == address && address != 0
    }
}

#[derive(Default)]
pub struct Runs {
    /// Open addressing. The length is a power of two.
    slots: Vec<Run>,
    count: usize,
    checks: Vec<[Check; GROUP]>,
}

impl Runs {
    pub fn size_bytes(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.checks)
    }

    /// `None` if the stack leaves the known runs.
    #[inline(always)]
    pub fn walk(&self, mut registers: Registers, memory: &StackMemory) -> Option<StackHash> {
        let (mut hash, mut frames) = (Unfinished::EMPTY, 0);
        while frames <= MAX_DEPTH {
            let run = self.find(registers.ip)?;
            registers = self.follow(run, registers, memory)?;
            (hash, frames) = (hash.and(run.hash), frames + run.frames as usize);
            if run.is_last {
                return Some(hash.finish());
            }
        }
        None
    }

    /// Makes the runs fit a whole stack: it adds those that are missing, and shortens those that it leaves.
    pub fn learn(&mut self, mut frames: &[WalkedFrame], memory: &StackMemory, point: &Point) {
        while let Some(first) = frames.first() {
            let known = self.find(first.registers.ip).copied();
            let length = match known {
                Some(run) if self.follow(&run, first.registers, memory).is_some() => {
                    frames = frames.get(run.frames as usize..).unwrap_or_default();
                    continue;
                }
                Some(run) => self.frames_in_common(&run, frames),
                // A frame that begins a run is where stacks have parted before.
                None => {
                    1 + frames[1..].iter().take_while(|frame| self.find(frame.registers.ip).is_none()).count()
                }
            };
            let Some((run, checks)) = lay_out(&frames[..length], point) else { return };
            frames = &frames[run.frames as usize..];
            self.insert(run, &checks);
        }
    }

    #[inline]
    fn find(&self, address: u64) -> Option<&Run> {
        let mut index = self.home(address);
        loop {
            let run = self.slots.get(index)?;
            if run.is_at(address) {
                return Some(run);
            } else if run.address == 0 {
                return None;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    fn home(&self, address: u64) -> usize {
        (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & self.slots.len().wrapping_sub(1)
    }

    /// The registers of the frame after the run.
    #[inline(always)]
    fn follow(&self, run: &Run, registers: Registers, memory: &StackMemory) -> Option<Registers> {
        let base = std::hint::select_unpredictable(run.from_fp, registers.fp, registers.sp);
        let words = memory.words(base, run.highest_offset)?;
        // SAFETY: `highest_offset` covers every offset. Each word is read only after the checks before it have
        // held, so it is one that a live frame saved.
        unsafe {
            let holds = (run.first_checks == 0
                || run.first_group.iter().all(|check| words.holds_return_address(check)))
                && (run.later_groups == 0
                    || self
                        .later_groups(run)
                        .iter()
                        .all(|group| group.iter().all(|check| words.holds(check))));
            holds.then(|| Registers {
                ip: words.return_address(run.next_ip),
                sp: base.wrapping_add(run.next_sp.into()),
                fp: std::hint::select_unpredictable(run.saves_fp, words.read(run.next_fp), registers.fp),
            })
        }
    }

    #[inline]
    fn later_groups(&self, run: &Run) -> &[[Check; GROUP]] {
        &self.checks[run.later_groups_start as usize..][..run.later_groups as usize]
    }

    /// At least the first.
    fn frames_in_common(&self, run: &Run, frames: &[WalkedFrame]) -> usize {
        let known =
            [&run.first_group[..run.first_checks.into()], self.later_groups(run).as_flattened()].concat();
        let mut layout = Layout::new(&frames[0]);
        let is_shared = |pair: &&[WalkedFrame]| {
            layout.add(&pair[0], &pair[1]).is_some() && known.starts_with(&layout.checks)
        };
        (1 + frames.windows(2).take_while(is_shared).count()).min(run.frames as usize)
    }

    fn insert(&mut self, mut run: Run, checks: &[Check]) {
        let first = checks.iter().take(FIRST_GROUP).take_while(|check| check.is_of_return_address()).count();
        let (first, later) = checks.split_at(first);
        (run.first_checks, run.first_group) = (first.len() as u8, padded(first));
        (run.later_groups_start, run.later_groups) =
            (self.checks.len() as u32, later.len().div_ceil(GROUP) as u32);
        self.checks.extend(later.chunks(GROUP).map(padded));
        if (self.count + 1) * SLOTS_PER_RUN > self.slots.len() {
            let larger = vec![Run::default(); (2 * self.slots.len()).max(MIN_SLOTS)];
            let known = std::mem::replace(&mut self.slots, larger);
            self.count = 0;
            known.into_iter().filter(|run| run.address != 0).for_each(|run| self.place(run));
        }
        self.place(run);
    }

    fn place(&mut self, run: Run) {
        let mut index = self.home(run.address);
        while ![0, run.address].contains(&self.slots[index].address) {
            index = (index + 1) & (self.slots.len() - 1);
        }
        self.count += usize::from(self.slots[index].address == 0);
        self.slots[index] = run;
    }
}

fn padded<const LENGTH: usize>(checks: &[Check]) -> [Check; LENGTH] {
    std::array::from_fn(|index| checks.get(index).or(checks.last()).copied().unwrap_or_default())
}

/// A run of as many of `frames` as have a fixed place. `None` if even the first has none.
fn lay_out(frames: &[WalkedFrame], point: &Point) -> Option<(Run, Vec<Check>)> {
    let mut layout = Layout::new(&frames[0]);
    let length = 1 + frames.windows(2).take_while(|pair| layout.add(&pair[0], &pair[1]).is_some()).count();
    let last = &frames[length - 1];
    let mut run = Run {
        address: frames[0].registers.ip,
        hash: frames[..length].iter().fold(Part::EMPTY, |part, frame| part.and(frame.registers.ip, point)),
        frames: length as u32,
        from_fp: frames[0].step.is_some_and(|step| step.from_fp),
        is_last: last.step.is_none(),
        ..Run::default()
    };
    if !run.is_last {
        let exit = layout.exit(last)?;
        (run.next_sp, run.next_ip) = (exit.sp, exit.return_address);
        (run.saves_fp, run.next_fp) = (exit.saved_fp.is_some(), exit.saved_fp.unwrap_or(exit.return_address));
    }
    run.highest_offset = layout.checks.iter().map(Check::offset).fold(run.next_ip.max(run.next_fp), u32::max);
    Some((run, layout.checks))
}

/// The words that some frames depend on, from the innermost outwards.
struct Layout {
    base: u64,
    /// Where the frame pointer of the latest frame is, unless it is still that of the first.
    saved_fp: Option<u32>,
    checks: Vec<Check>,
}

/// The offsets that lead from a frame to its caller.
struct Exit {
    sp: u32,
    return_address: u32,
    saved_fp: Option<u32>,
}

impl Layout {
    fn new(first: &WalkedFrame) -> Self {
        let from_fp = first.step.is_some_and(|step| step.from_fp);
        Self {
            base: if from_fp { first.registers.fp } else { first.registers.sp },
            saved_fp: None,
            checks: Vec::new(),
        }
    }

    /// Adds the caller of the latest frame. `None`, with nothing changed, if it has to begin a run of its own.
    fn add(&mut self, latest: &WalkedFrame, caller: &WalkedFrame) -> Option<()> {
        let exit = self.exit(latest)?;
        // Most code keeps data in the frame pointer, so a saved one counts only if a step uses it.
        let of_frame_pointer = match caller.step {
            Some(step) if step.from_fp => {
                Some(Check::pointer(exit.saved_fp?, self.offset(caller.registers.fp)?))
            }
            _ => None,
        };
        self.checks.push(Check::return_address(exit.return_address, caller.registers.ip));
        self.checks.extend(of_frame_pointer);
        self.saved_fp = exit.saved_fp;
        Some(())
    }

    fn exit(&self, frame: &WalkedFrame) -> Option<Exit> {
        let step = frame.step?;
        let sp = step.caller_sp(frame.registers);
        let below = |depth: u32| self.offset(sp.wrapping_sub(depth.into()));
        Some(Exit {
            sp: self.offset(sp)?,
            return_address: below(step.return_address_depth)?,
            saved_fp: if step.saved_fp_depth == 0 {
                self.saved_fp
            } else {
                Some(below(step.saved_fp_depth)?)
            },
        })
    }

    fn offset(&self, address: u64) -> Option<u32> {
        u32::try_from(address.wrapping_sub(self.base)).ok()
    }
}
