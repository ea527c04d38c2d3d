//! The pickle machine, less every instruction that could run code.

use std::io::Read;

use super::PickleError;
use super::arena::{Arena, Kind, MAX_DEPTH, Value};
use super::opcodes::*;

const BUFFER_BYTES: usize = 256 << 10;
/// The rest of a longer string is passed over.
const MAX_TEXT_BYTES: usize = 1024;
/// A real snapshot takes two to three times its size.
const MAX_EXPANSION: u64 = 6;
const FREE_BYTES: u64 = 16 << 20;
/// Picklers number their memo without gaps.
const MAX_MEMO_GAP: usize = 1024;

pub fn decode(input: impl Read) -> Result<(Arena, Value), PickleError> {
    let mut machine = Machine {
        input,
        buffer: Vec::new(),
        position: 0,
        buffer_offset: 0,
        arena: Arena::default(),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: Vec::new(),
    };
    let root = machine.run()?;
    machine.arena.check_shape(root)?;
    Ok((machine.arena, root))
}

struct Machine<R> {
    input: R,
    buffer: Vec<u8>,
    position: usize,
    buffer_offset: u64,
    arena: Arena,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: Vec<Value>,
}

impl<R: Read> Machine<R> {
    fn run(&mut self) -> Result<Value, PickleError> {
        loop {
            self.recall_run();
            let [code] = self.take()?;
            let made = match code {
                BINGET => {
                    let [slot] = self.take()?;
                    self.recall(slot.into())?
                }
                LONG_BINGET => {
                    let slot = self.length()?;
                    self.recall(slot)?
                }
                BININT1 | BININT2 | BININT | LONG1 => self.integer(code)?,
                SHORT_BINUNICODE | SHORT_BINBYTES => {
                    let [length] = self.take()?;
                    self.text(length.into())?
                }
                BINUNICODE | BINBYTES => {
                    let length = self.length()?;
                    self.text(length)?
                }
                NONE | NEWFALSE => Value::NOTHING,
                NEWTRUE => self.arena.add_number(1)?,
                BINFLOAT => self.take::<8>().map(|_| Value::NOTHING)?,
                EMPTY_DICT => self.arena.add_container(Kind::Dict)?,
                EMPTY_LIST | EMPTY_TUPLE | EMPTY_SET => self.arena.add_container(Kind::List)?,
                TUPLE1..=TUPLE3 | TUPLE | LIST | DICT => self.gather(code)?,
                STOP => return self.top(),
                _ => {
                    self.change(code)?;
                    continue;
                }
            };
            self.stack.push(made);
        }
    }

    /// Most of a snapshot is lists of shared frames. This takes those that are sound and in the buffer.
    #[inline]
    fn recall_run(&mut self) {
        let mut rest = &self.buffer[self.position..];
        while let Some(&[code @ (BINGET | LONG_BINGET), ref operand @ ..]) = rest.first_chunk::<5>() {
            // Without a branch, as the two come in no order.
            let is_long = code == LONG_BINGET;
            let slot = u32::from_le_bytes(*operand) & if is_long { u32::MAX } else { 0xff };
            let Some(value) = self.memo.get(slot as usize) else { break };
            self.stack.push(*value);
            rest = &rest[2 + 3 * usize::from(is_long)..];
        }
        self.position = self.buffer.len() - rest.len();
    }

    /// The instructions that make no value.
    #[inline]
    fn change(&mut self, code: u8) -> Result<(), PickleError> {
        match code {
            MEMOIZE => self.remember(self.memo.len()),
            BINPUT => self.take().and_then(|[slot]| self.remember(slot.into())),
            LONG_BINPUT => self.length().and_then(|slot| self.remember(slot)),
            MARK if self.marks.len() >= MAX_DEPTH.into() => Err(PickleError::TooDeep),
            MARK => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            APPEND => self.last(1).and_then(|start| self.fill(Kind::List, start)),
            SETITEM => self.last(2).and_then(|start| self.fill(Kind::Dict, start)),
            APPENDS | ADDITEMS => self.marked().and_then(|start| self.fill(Kind::List, start)),
            SETITEMS => self.marked().and_then(|start| self.fill(Kind::Dict, start)),
            POP => self.last(1).map(|start| self.stack.truncate(start)),
            POP_MARK => self.marked().map(|start| self.stack.truncate(start)),
            FRAME => self.take::<8>().map(drop),
            PROTO => match self.take()? {
                [2..=5] => Ok(()),
                [other] => Err(PickleError::Protocol(other)),
            },
            GLOBAL | INST => {
                self.refill(1)?;
                Err(global(self.buffer[self.position..].split(|byte| *byte == b'\n')))
            }
            STACK_GLOBAL => {
                Err(global(self.stack[self.last(2)?..].iter().map(|name| self.arena.text(*name))))
            }
            _ => Err(PickleError::NotData { code, offset: self.offset() - 1 }),
        }
    }

    #[inline]
    fn integer(&mut self, code: u8) -> Result<Value, PickleError> {
        let number = match code {
            BININT1 => Some(u8::from_le_bytes(self.take()?).into()),
            BININT2 => Some(u16::from_le_bytes(self.take()?).into()),
            BININT => i32::from_le_bytes(self.take()?).try_into().ok(),
            _ => {
                let [length] = self.take()?;
                let bytes = self.advance(length.into()).map(|span| &self.buffer[span])?;
                let (low, high) = bytes.split_at(bytes.len().min(8));
                let number = low.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte));
                // Eight bytes with the top bit set are an address that was written as signed.
                let is_negative = bytes.len() < 8 && bytes.last().is_some_and(|last| *last >= 0x80);
                (!is_negative && high.iter().all(|byte| *byte == 0)).then_some(number)
            }
        };
        number.map_or(Ok(Value::NOTHING), |number| self.arena.add_number(number))
    }

    fn text(&mut self, length: usize) -> Result<Value, PickleError> {
        let kept = self.advance(length.min(MAX_TEXT_BYTES))?;
        let mut rest = length - kept.len();
        let value = self.arena.add_text(&self.buffer[kept])?;
        while rest > 0 {
            rest -= self.advance(rest.min(BUFFER_BYTES))?.len();
        }
        Ok(value)
    }

    fn gather(&mut self, code: u8) -> Result<Value, PickleError> {
        let start = if (TUPLE1..=TUPLE3).contains(&code) {
            self.last(usize::from(code - TUPLE1) + 1)?
        } else {
            self.marked()?
        };
        let made = self.arena.add_container(if code == DICT { Kind::Dict } else { Kind::List })?;
        self.move_into(made, start).map(|()| made)
    }

    #[inline]
    fn fill(&mut self, kind: Kind, start: usize) -> Result<(), PickleError> {
        let target = start.checked_sub(1).map(|below| self.stack[below]).filter(|target| target.is(kind));
        self.move_into(target.ok_or_else(|| self.corrupt())?, start)
    }

    #[inline]
    fn move_into(&mut self, target: Value, start: usize) -> Result<(), PickleError> {
        if target.is(Kind::Dict) && (self.stack.len() - start) % 2 == 1 {
            return Err(self.corrupt());
        }
        self.arena.extend(target, &self.stack[start..])?;
        self.stack.truncate(start);
        Ok(())
    }

    #[inline]
    fn remember(&mut self, slot: usize) -> Result<(), PickleError> {
        let value = self.top()?;
        match slot.checked_sub(self.memo.len()) {
            None => self.memo[slot] = value,
            Some(gap @ ..=MAX_MEMO_GAP) => {
                self.memo.try_reserve(gap + 1)?;
                self.memo.resize(slot + 1, value);
                return if gap > 0 { self.check_expansion() } else { Ok(()) };
            }
            Some(_) => return Err(self.corrupt()),
        }
        Ok(())
    }

    #[inline]
    fn recall(&self, slot: usize) -> Result<Value, PickleError> {
        self.memo.get(slot).copied().ok_or_else(|| self.corrupt())
    }

    #[inline]
    fn top(&self) -> Result<Value, PickleError> {
        self.stack.last().copied().ok_or_else(|| self.corrupt())
    }

    /// Where the last `count` values start.
    #[inline]
    fn last(&self, count: usize) -> Result<usize, PickleError> {
        self.stack.len().checked_sub(count).ok_or_else(|| self.corrupt())
    }

    #[inline]
    fn marked(&mut self) -> Result<usize, PickleError> {
        self.marks.pop().filter(|start| *start <= self.stack.len()).ok_or_else(|| self.corrupt())
    }

    #[inline]
    fn length(&mut self) -> Result<usize, PickleError> {
        Ok(u32::from_le_bytes(self.take()?) as usize)
    }

    #[inline]
    fn take<const COUNT: usize>(&mut self) -> Result<[u8; COUNT], PickleError> {
        let mut bytes = [0; COUNT];
        self.advance(COUNT).map(|span| bytes.copy_from_slice(&self.buffer[span]))?;
        Ok(bytes)
    }

    /// Where the next `count` bytes are in the buffer.
    #[inline]
    fn advance(&mut self, count: usize) -> Result<std::ops::Range<usize>, PickleError> {
        if self.position + count > self.buffer.len() {
            self.refill(count)?;
        }
        self.position += count;
        Ok(self.position - count..self.position)
    }

    #[cold]
    fn refill(&mut self, at_least: usize) -> Result<(), PickleError> {
        self.check_expansion()?;
        self.buffer.drain(..self.position);
        self.buffer_offset += std::mem::take(&mut self.position) as u64;
        self.input.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut self.buffer)?;
        if self.buffer.len() < at_least {
            return Err(PickleError::Cut(self.buffer_offset + self.buffer.len() as u64));
        }
        self.stack.try_reserve(self.buffer.len())?;
        self.arena.make_room(self.buffer.len())
    }

    fn check_expansion(&self) -> Result<(), PickleError> {
        let used = self.arena.used_bytes() + size_of_val(&*self.stack) + size_of_val(&*self.memo);
        if used as u64 > FREE_BYTES + MAX_EXPANSION * self.offset() {
            Err(PickleError::Expanding)
        } else {
            Ok(())
        }
    }

    fn offset(&self) -> u64 {
        self.buffer_offset + self.position as u64
    }

    #[cold]
    fn corrupt(&self) -> PickleError {
        PickleError::Corrupt(self.offset().saturating_sub(1))
    }
}

fn global<'a>(names: impl Iterator<Item = &'a [u8]>) -> PickleError {
    let names: Vec<_> =
        names.take(2).map(|name| String::from_utf8_lossy(&name[..name.len().min(80)])).collect();
    PickleError::Global(names.join("."))
}
