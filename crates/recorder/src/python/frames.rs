//! Walks from a thread's innermost Python frame outwards.

use super::code::{SourceLine, Types, field, has_type};
use super::code_reuse;
use super::layout::{Entries, Layout, Position};
use super::shutdown::Reading;

const OWNED_BY_GENERATOR: u8 = 1;
const FIRST_OWNER_ON_C_STACK: u8 = 3;
/// From 3.14 on, a frame keeps flags in the pointer to its code.
const POINTER_FLAGS: usize = 3;

/// The calling thread's frames. They stay as they are while this lives.
pub struct Frames {
    pub(super) layout: &'static Layout,
    pub(super) types: Types,
    pub(super) innermost: usize,
    pub(super) _reading: Reading,
}

pub enum Item {
    Line(SourceLine),
    /// The lines since the last entry ran in one call into the interpreter.
    Entry,
}

impl Frames {
    /// For each frame, its code object and its instruction. This is quick, and reads no code object.
    /// Stacks with equal keys are equal for as long as the [`generation`](super::generation) stays.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = u128> {
        self.addresses().map(|frame| {
            let (code, position) =
                if self.runs_no_code(frame) { (0, 0) } else { self.code_and_position(frame) };
            (code as u128) << 64 | (position as u128) << 1 | u128::from(self.is_first_of_call(frame))
        })
    }

    /// Those of the innermost `depth` frames.
    pub fn items(&self, depth: usize) -> impl Iterator<Item = Item> {
        self.addresses().take(depth).flat_map(|frame| {
            let is_shim = self.runs_no_code(frame);
            let line = if is_shim { None } else { self.line(frame) };
            line.map(Item::Line)
                .into_iter()
                .chain((is_shim || self.is_first_of_call(frame)).then_some(Item::Entry))
        })
    }

    #[inline]
    fn addresses(&self) -> impl Iterator<Item = usize> {
        let non_null = |frame: usize| (frame != 0).then_some(frame);
        std::iter::successors(non_null(self.innermost), move |frame| {
            non_null(self.read(*frame, self.layout.previous))
        })
    }

    /// `None` for a frame that Python's own tracebacks leave out.
    fn line(&self, frame: usize) -> Option<SourceLine> {
        let (code, position) = self.code_and_position(frame);
        // SAFETY: The frame holds a reference to this object, which is read only if it is a code object.
        unsafe {
            has_type(code, self.types.code).then_some(())?;
            code_reuse::watch(code);
            let offset_bytes = match self.layout.position {
                Position::Index { unit_bytes, .. } => i64::from(position as i32) * unit_bytes,
                Position::Pointer { owner, first_traceable, .. } => {
                    let offset_bytes = position as i64 - (code + self.layout.code_bytes) as i64;
                    let has_begun = offset_bytes >= 2 * i64::from(field::<i32>(code, first_traceable));
                    (has_begun || self.read::<u8>(frame, owner) == OWNED_BY_GENERATOR)
                        .then_some(offset_bytes)?
                }
            };
            Some(SourceLine::read(self.layout, self.types, code, offset_bytes))
        }
    }

    #[inline]
    fn code_and_position(&self, frame: usize) -> (usize, usize) {
        let position = match self.layout.position {
            Position::Index { at, .. } => self.read::<u32>(frame, at) as usize,
            Position::Pointer { at, .. } => self.read(frame, at),
        };
        (self.read::<usize>(frame, self.layout.code) & !POINTER_FLAGS, position)
    }

    #[inline]
    fn runs_no_code(&self, frame: usize) -> bool {
        matches!((self.layout.entries, self.layout.position), (Entries::OwnFrame, Position::Pointer { owner, .. })
            if self.read::<u8>(frame, owner) >= FIRST_OWNER_ON_C_STACK)
    }

    #[inline]
    fn is_first_of_call(&self, frame: usize) -> bool {
        match self.layout.entries {
            Entries::EveryFrame => true,
            Entries::Flag(at) => self.read::<u8>(frame, at) != 0,
            Entries::OwnFrame => false,
        }
    }

    #[inline]
    fn read<T: Copy>(&self, frame: usize, offset: usize) -> T {
        // SAFETY: `frame` is one of the calling thread's own, and the offset is from its version's layout.
        unsafe { field(frame, offset) }
    }
}
