//! Decoded values. A value is four bytes, so what a pickle shares stays shared.

use super::PickleError;

/// A snapshot is seven deep.
pub const MAX_DEPTH: u8 = 32;
const INDEX_BITS: u32 = 29;

/// A kind in the top three bits, and an index or a small number below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u32);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// None, a boolean, a float, bytes, or a number beyond what is needed.
    Other,
    Small,
    Large,
    Text,
    /// Or a tuple, or a set.
    List,
    Dict,
}

impl Value {
    pub const NOTHING: Self = Self((Kind::Other as u32) << INDEX_BITS);

    #[inline]
    fn new(kind: Kind, index: usize) -> Result<Self, PickleError> {
        if index < 1 << INDEX_BITS {
            Ok(Self((kind as u32) << INDEX_BITS | index as u32))
        } else {
            Err(PickleError::TooLarge)
        }
    }

    #[inline]
    pub(super) fn is(self, kind: Kind) -> bool {
        self.0 >> INDEX_BITS == kind as u32
    }

    #[inline]
    fn index(self) -> usize {
        (self.0 & ((1 << INDEX_BITS) - 1)) as usize
    }

    /// A number below [`Arena::containers`], for a list or a dict.
    #[inline]
    pub fn container(self) -> Option<usize> {
        (self.is(Kind::List) || self.is(Kind::Dict)).then(|| self.index())
    }
}

#[derive(Clone, Copy, Default)]
struct Container {
    start: u32,
    length: u32,
    capacity: u32,
}

#[derive(Default)]
pub struct Arena {
    numbers: Vec<u64>,
    text: Vec<u8>,
    text_ends: Vec<usize>,
    containers: Vec<Container>,
    slots: Vec<Value>,
}

impl Arena {
    #[inline]
    pub fn number(&self, value: Value) -> Option<u64> {
        match value {
            _ if value.is(Kind::Small) => Some(value.index() as u64),
            _ if value.is(Kind::Large) => Some(self.numbers[value.index()]),
            _ => None,
        }
    }

    /// Empty for what is not a string.
    #[inline]
    pub fn text(&self, value: Value) -> &[u8] {
        if !value.is(Kind::Text) {
            return &[];
        }
        let start = value.index().checked_sub(1).map_or(0, |previous| self.text_ends[previous]);
        &self.text[start..self.text_ends[value.index()]]
    }

    #[inline]
    pub fn list(&self, value: Value) -> Option<&[Value]> {
        value.is(Kind::List).then(|| self.items(value.index()))
    }

    #[inline]
    pub fn dict(&self, value: Value) -> Option<&[[Value; 2]]> {
        value.is(Kind::Dict).then(|| self.items(value.index()).as_chunks().0)
    }

    /// The values of some keys of a dict, with `NOTHING` for those that it lacks.
    #[inline]
    pub fn fields<const COUNT: usize>(&self, value: Value, keys: [&str; COUNT]) -> Option<[Value; COUNT]> {
        let mut found = [Value::NOTHING; COUNT];
        for [key, value] in self.dict(value)? {
            let key = self.text(*key);
            if let Some(position) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                found[position] = *value;
            }
        }
        Some(found)
    }

    pub fn containers(&self) -> usize {
        self.containers.len()
    }

    pub(super) fn used_bytes(&self) -> usize {
        size_of_val(&*self.numbers)
            + self.text.len()
            + size_of_val(&*self.text_ends)
            + size_of_val(&*self.containers)
            + size_of_val(&*self.slots)
    }

    /// So that running out of memory is an error, and not an abort.
    pub(super) fn make_room(&mut self, values: usize) -> Result<(), PickleError> {
        self.numbers.try_reserve(values)?;
        self.text.try_reserve(values)?;
        self.text_ends.try_reserve(values)?;
        Ok(self.containers.try_reserve(values)?)
    }

    #[inline]
    pub(super) fn add_number(&mut self, number: u64) -> Result<Value, PickleError> {
        if number < 1 << INDEX_BITS {
            return Value::new(Kind::Small, number as usize);
        }
        self.numbers.push(number);
        Value::new(Kind::Large, self.numbers.len() - 1)
    }

    pub(super) fn add_text(&mut self, text: &[u8]) -> Result<Value, PickleError> {
        self.text.extend_from_slice(text);
        self.text_ends.push(self.text.len());
        Value::new(Kind::Text, self.text_ends.len() - 1)
    }

    #[inline]
    pub(super) fn add_container(&mut self, kind: Kind) -> Result<Value, PickleError> {
        self.containers.push(Container::default());
        Value::new(kind, self.containers.len() - 1)
    }

    /// One that outgrows its room moves to the end, with as much again to spare.
    #[inline]
    pub(super) fn extend(&mut self, target: Value, items: &[Value]) -> Result<(), PickleError> {
        let container = &mut self.containers[target.index()];
        let (start, length) = (container.start as usize, container.length as usize);
        if length + items.len() > container.capacity as usize {
            let (end, capacity) = (self.slots.len(), 2 * length + items.len());
            u32::try_from(end + capacity).map_err(|_| PickleError::TooLarge)?;
            self.slots.try_reserve(capacity)?;
            self.slots.extend_from_within(start..start + length);
            self.slots.resize(end + capacity, Value::NOTHING);
            (container.start, container.capacity) = (end as u32, capacity as u32);
        }
        self.slots[container.start as usize + length..][..items.len()].copy_from_slice(items);
        container.length += items.len() as u32;
        Ok(())
    }

    /// Refuses cycles and deep nesting, looking at each container once.
    pub(super) fn check_shape(&self, root: Value) -> Result<(), PickleError> {
        self.height(root, 0, &mut vec![0; self.containers.len()]).map(drop)
    }

    fn height(&self, value: Value, depth: u8, heights: &mut [u8]) -> Result<u8, PickleError> {
        const OPEN: u8 = u8::MAX;
        let Some(index) = value.container() else { return Ok(0) };
        match heights[index] {
            OPEN => return Err(PickleError::Cyclic),
            known if depth + known.max(1) > MAX_DEPTH => return Err(PickleError::TooDeep),
            0 => heights[index] = OPEN,
            known => return Ok(known),
        }
        let mut highest = 0;
        for item in self.items(index) {
            // Nearly all are no containers, or frames that have been seen.
            highest = highest.max(match item.container().map(|index| heights[index]) {
                None => 0,
                Some(known @ 1..MAX_DEPTH) if depth + known < MAX_DEPTH => known,
                Some(_) => self.height(*item, depth + 1, heights)?,
            });
        }
        heights[index] = highest + 1;
        Ok(highest + 1)
    }

    #[inline]
    fn items(&self, index: usize) -> &[Value] {
        let Container { start, length, .. } = self.containers[index];
        &self.slots[start as usize..][..length as usize]
    }
}
