//! Writes protocol 4, with only the instructions that PyTorch's viewer knows.

use super::opcodes::*;

/// The viewer passes a batch as the arguments of one call.
const BATCH_ITEMS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Slot(u32);

/// The caller takes `bytes` away as they grow.
pub struct Pickler {
    pub bytes: Vec<u8>,
    slots: u32,
    words: foldhash::HashMap<&'static str, Slot>,
}

/// The items of a list so far.
pub struct Batches(usize);

impl Pickler {
    /// Begins a pickle.
    pub fn begin() -> Self {
        Self { bytes: vec![PROTO, 4], slots: 0, words: Default::default() }
    }

    pub fn finish(&mut self) {
        self.bytes.push(STOP);
    }

    pub fn number(&mut self, number: u64) {
        match (u8::try_from(number), i32::try_from(number)) {
            (Ok(small), _) => self.bytes.extend([BININT1, small]),
            (_, Ok(medium)) => self.signed(medium),
            _ => {
                // One bit more, for the sign.
                let length = (number.ilog2() + 1) / 8 + 1;
                self.bytes.extend([LONG1, length as u8]);
                self.bytes.extend(&u128::from(number).to_le_bytes()[..length as usize]);
            }
        }
    }

    pub fn signed(&mut self, number: i32) {
        self.bytes.push(BININT);
        self.bytes.extend(number.to_le_bytes());
    }

    pub fn boolean(&mut self, is_true: bool) {
        self.bytes.push(if is_true { NEWTRUE } else { NEWFALSE });
    }

    pub fn text(&mut self, text: &str) {
        self.bytes.push(BINUNICODE);
        self.bytes.extend((text.len() as u32).to_le_bytes());
        self.bytes.extend(text.as_bytes());
    }

    /// A text that comes again and again.
    pub fn word(&mut self, word: &'static str) -> &mut Self {
        match self.words.get(word) {
            Some(slot) => self.recall(*slot),
            None => {
                self.text(word);
                let slot = self.remember();
                self.words.insert(word, slot);
            }
        }
        self
    }

    pub fn pair(&mut self, numbers: [u64; 2]) {
        numbers.into_iter().for_each(|number| self.number(number));
        self.bytes.push(TUPLE1 + 1);
    }

    /// The last value.
    pub fn remember(&mut self) -> Slot {
        self.bytes.push(MEMOIZE);
        self.slots += 1;
        Slot(self.slots - 1)
    }

    pub fn recall(&mut self, Slot(slot): Slot) {
        match u8::try_from(slot) {
            Ok(small) => self.bytes.extend([BINGET, small]),
            Err(_) => {
                self.bytes.push(LONG_BINGET);
                self.bytes.extend(slot.to_le_bytes());
            }
        }
    }

    pub fn begin_dict(&mut self) {
        self.bytes.extend([EMPTY_DICT, MARK]);
    }

    pub fn end_dict(&mut self) {
        self.bytes.push(SETITEMS);
    }

    pub fn begin_list(&mut self) -> Batches {
        self.bytes.extend([EMPTY_LIST, MARK]);
        Batches(0)
    }

    pub fn next_item(&mut self, list: &mut Batches) {
        list.0 += 1;
        if list.0.is_multiple_of(BATCH_ITEMS) {
            self.bytes.extend([APPENDS, MARK]);
        }
    }

    pub fn end_list(&mut self, _: Batches) {
        self.bytes.push(APPENDS);
    }
}
