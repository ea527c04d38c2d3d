//! The bytes in a device allocation. Zeros take no host memory, so 16 GB of zero weights are free.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

const PAGE: usize = 4096;

#[derive(Clone, Default)]
pub struct Contents(BTreeMap<usize, Arc<[u8; PAGE]>>);

impl Contents {
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        for (number, within, done) in pieces(offset, out.len()) {
            let out = &mut out[done..][..within.len()];
            match self.0.get(&number) {
                Some(page) => out.copy_from_slice(&page[within]),
                None => out.fill(0),
            }
        }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        for (number, within, done) in pieces(offset, bytes.len()) {
            let bytes = &bytes[done..][..within.len()];
            if self.0.contains_key(&number) || bytes.iter().any(|byte| *byte != 0) {
                let page = self.0.entry(number).or_insert_with(|| Arc::new([0; PAGE]));
                Arc::make_mut(page)[within].copy_from_slice(bytes);
            }
        }
    }

    /// `offset` is a multiple of the length of `pattern`, which divides a page.
    pub fn fill(&mut self, offset: usize, length: usize, pattern: &[u8]) {
        if pattern.iter().all(|byte| *byte == 0) {
            return self.clear(offset, length);
        }
        let filled = Arc::new(std::array::from_fn(|index| pattern[index % pattern.len()]));
        for (number, within, done) in pieces(offset, length) {
            if within.len() == PAGE {
                self.0.insert(number, Arc::clone(&filled));
            } else {
                self.write(offset + done, &filled[within]);
            }
        }
    }

    /// Each aligned word that is not zero.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        let all = self.0.values().flat_map(|page| page.as_chunks().0).map(|word| u64::from_ne_bytes(*word));
        all.filter(|word| *word != 0)
    }

    /// A copy of the pages that a range touches.
    pub fn excerpt(&self, offset: usize, length: usize) -> Self {
        Self(self.0.range(pages(offset, length)).map(|(number, page)| (*number, Arc::clone(page))).collect())
    }

    pub fn copy_from(&mut self, offset: usize, source: &Self, source_offset: usize, length: usize) {
        self.clear(offset, length);
        for (number, page) in source.0.range(pages(source_offset, length)) {
            let within = overlap(*number, source_offset, length);
            self.write(offset + (number * PAGE + within.start - source_offset), &page[within]);
        }
    }

    fn clear(&mut self, offset: usize, length: usize) {
        let touched: Vec<_> = self.0.range(pages(offset, length)).map(|(number, _)| *number).collect();
        for number in touched {
            match overlap(number, offset, length) {
                whole if whole.len() == PAGE => _ = self.0.remove(&number),
                part => self.write(number * PAGE + part.start, &[0; PAGE][part]),
            }
        }
    }
}

fn pages(offset: usize, length: usize) -> Range<usize> {
    offset / PAGE..(offset + length).div_ceil(PAGE)
}

/// The part of a page that a range covers.
fn overlap(number: usize, offset: usize, length: usize) -> Range<usize> {
    offset.saturating_sub(number * PAGE)..(offset + length - number * PAGE).min(PAGE)
}

/// Each page of a range: its number, the part that is covered, and how much of the range precedes it.
fn pieces(offset: usize, length: usize) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
    pages(offset, length)
        .map(move |number| (number, overlap(number, offset, length), (number * PAGE).saturating_sub(offset)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sparse_contents_behave_like_a_flat_buffer() {
        let (mut sparse, mut flat) = (Contents::default(), vec![0; 6 * PAGE]);
        let data: Vec<u8> = (0..9000).map(|index| (index % 251) as u8).collect();
        sparse.write(100, &data);
        flat[100..9100].copy_from_slice(&data);
        sparse.fill(8000, 9000, &[7, 9]);
        flat[8000..17000].copy_from_slice(&[7, 9].repeat(4500));
        sparse.fill(4000, 4300, &[0]);
        flat[4000..8300].fill(0);
        sparse.copy_from(12001, &sparse.excerpt(50, 10000), 50, 10000);
        flat.copy_within(50..10050, 12001);

        let mut read = vec![1; flat.len() - 3];
        sparse.read(3, &mut read);
        assert_eq!(read, flat[3..]);
    }
}
