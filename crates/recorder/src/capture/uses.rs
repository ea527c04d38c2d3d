//! Gathers the addresses among what a call was given, and passes them to the session.

use vramtrace_format::{Address, Call, Stream};

use super::caller::stamp;
use crate::session::{AddressFilter, Queue, RawUse, Session, Touch};
use crate::stack::Registers;

const ADDRESS_BYTES: usize = size_of::<Address>();

pub struct Gathering<'a> {
    session: &'a Session,
    filter: &'a AddressFilter,
    raw: RawUse,
    count: usize,
}

impl Gathering<'_> {
    /// `None` unless uses are recorded.
    #[inline(always)]
    pub fn new(session: &'static Session, registers: &Registers) -> Option<Self> {
        let (filter, mut call) = (session.addresses()?, Call::default());
        stamp(session, &mut call, registers);
        let Call { time, thread, stack, .. } = call;
        let (touch, queue) = (Touch::Unknown, Queue::Stream(Stream::NONE));
        let raw = RawUse { time, thread, stack, touch, queue, has_more: true, addresses: Default::default() };
        Some(Self { session, filter, raw, count: 0 })
    }

    #[inline]
    pub fn begin(&mut self, touch: Touch, queue: Queue) {
        (self.raw.touch, self.raw.queue) = (touch, queue);
    }

    pub fn is_captured(&self) -> bool {
        matches!(self.raw.queue, Queue::Graph(_))
    }

    #[inline]
    pub fn may_be_in_a_block(&self, address: Address) -> bool {
        self.filter.may_hold(address)
    }

    /// Not all that the call was given could be read.
    pub fn give_up(&mut self) {
        self.raw.touch = Touch::Unknown;
    }

    #[inline]
    pub fn add(&mut self, address: Address) {
        if self.count == self.raw.addresses.len() {
            self.send(true);
        }
        self.raw.addresses[self.count] = address;
        self.count += 1;
    }

    /// At every offset, since a struct may be packed.
    #[inline]
    pub fn scan_argument(&mut self, bytes: &[u8]) {
        bytes.windows(ADDRESS_BYTES).filter_map(<[u8]>::first_chunk).for_each(|word| self.consider(*word));
    }

    /// Only where an address would be aligned in `destination`. Elsewhere, a list of dimensions often looks
    /// like one.
    pub fn scan_upload<'a>(&mut self, destination: Address, rows: impl Iterator<Item = &'a [u8]>) {
        let skipped = destination.0.wrapping_neg() as usize % ADDRESS_BYTES;
        for row in rows {
            row.get(skipped..).unwrap_or_default().as_chunks().0.iter().for_each(|word| self.consider(*word));
        }
    }

    #[inline]
    pub fn finish(&mut self) {
        self.send(false);
    }

    #[inline(always)]
    fn consider(&mut self, word: [u8; ADDRESS_BYTES]) {
        let address = Address(u64::from_ne_bytes(word));
        if self.filter.may_hold(address) {
            self.add(address);
        }
    }

    #[inline(never)]
    fn send(&mut self, has_more: bool) {
        self.session.used(RawUse { has_more, ..self.raw });
        (self.raw.addresses, self.count) = Default::default();
    }
}
