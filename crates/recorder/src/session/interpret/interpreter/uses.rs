//! Writes down the uses that the finder finds.

use vramtrace_format::{Call, Note, Use};

use super::Interpreter;
use crate::session::intake::RawUse;
use crate::session::interpret::uses::UseFinder;

impl Interpreter {
    pub fn used(&mut self, raw: &RawUse) {
        let call = Call { time: raw.time, thread: raw.thread, stack: raw.stack, ..Call::default() };
        self.find_uses(&call, |finder| finder.touch(raw));
    }

    /// What `find` finds was done by `call`.
    #[inline(never)]
    pub(super) fn find_uses(&mut self, call: &Call, find: impl FnOnce(&mut UseFinder)) {
        let Some(finder) = &mut self.uses else { return };
        find(finder);
        for (block, access) in finder.take_found() {
            let time = self.times.round(call.time);
            let note = Note::Use(Use { block, access, thread: call.thread, stack: call.stack });
            self.tally.note(time, &note);
            self.unwritten.note(time, &note);
        }
    }
}
