//! Python's pickle, for data only. Nothing here can import or call anything.

mod arena;
mod decode;
mod encode;

pub use arena::{Arena, Value};
pub use decode::decode;
pub use encode::{Batches, Pickler, Slot};

/// Whether a file that begins so is a pickle of protocol 2 or later.
pub fn is_pickle(beginning: &[u8]) -> bool {
    beginning.starts_with(&[opcodes::PROTO])
}

#[derive(Debug, thiserror::Error)]
pub enum PickleError {
    #[error(
        "the pickle names {0}, and a memory snapshot holds only data: it is refused, and nothing in it was run"
    )]
    Global(String),
    #[error(
        "the pickle has the instruction {code:#04x} at byte {offset}, which is not plain data: it is refused, and nothing in it was run"
    )]
    NotData { code: u8, offset: u64 },
    #[error("the pickle has protocol {0}, and only 2 to 5 are read")]
    Protocol(u8),
    #[error("the pickle is cut off after {0} bytes")]
    Cut(u64),
    #[error("the pickle is corrupt at byte {0}")]
    Corrupt(u64),
    #[error("the pickle contains itself, which no memory snapshot does")]
    Cyclic,
    #[error("the pickle is nested more than {} deep, which no memory snapshot is", arena::MAX_DEPTH)]
    TooDeep,
    #[error("the pickle expands far beyond its size, which no memory snapshot does")]
    Expanding,
    #[error(
        "the pickle is too large for the memory that there is, or has over 500 million values of one kind"
    )]
    TooLarge,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<std::collections::TryReserveError> for PickleError {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::TooLarge
    }
}

/// As `pickletools` names them.
mod opcodes {
    pub const PROTO: u8 = 0x80;
    pub const FRAME: u8 = 0x95;
    pub const STOP: u8 = b'.';
    pub const MARK: u8 = b'(';
    pub const POP: u8 = b'0';
    pub const POP_MARK: u8 = b'1';
    pub const NONE: u8 = b'N';
    pub const NEWTRUE: u8 = 0x88;
    pub const NEWFALSE: u8 = 0x89;
    pub const BININT: u8 = b'J';
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const LONG1: u8 = 0x8a;
    pub const BINFLOAT: u8 = b'G';
    pub const SHORT_BINUNICODE: u8 = 0x8c;
    pub const BINUNICODE: u8 = b'X';
    pub const SHORT_BINBYTES: u8 = b'C';
    pub const BINBYTES: u8 = b'B';
    pub const EMPTY_LIST: u8 = b']';
    pub const LIST: u8 = b'l';
    pub const APPEND: u8 = b'a';
    pub const APPENDS: u8 = b'e';
    pub const EMPTY_DICT: u8 = b'}';
    pub const DICT: u8 = b'd';
    pub const SETITEM: u8 = b's';
    pub const SETITEMS: u8 = b'u';
    pub const EMPTY_TUPLE: u8 = b')';
    pub const TUPLE: u8 = b't';
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE3: u8 = 0x87;
    pub const EMPTY_SET: u8 = 0x8f;
    pub const ADDITEMS: u8 = 0x90;
    pub const MEMOIZE: u8 = 0x94;
    pub const BINPUT: u8 = b'q';
    pub const LONG_BINPUT: u8 = b'r';
    pub const BINGET: u8 = b'h';
    pub const LONG_BINGET: u8 = b'j';
    pub const GLOBAL: u8 = b'c';
    pub const INST: u8 = b'i';
    pub const STACK_GLOBAL: u8 = 0x93;
}
