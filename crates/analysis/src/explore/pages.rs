//! A long list that is cheap to clone. A reader keeps its clone while the writer goes on.

use std::ops::Index;
use std::sync::Arc;

const PAGE_LENGTH: usize = 1 << 14;

#[derive(Clone)]
pub struct Pages<T> {
    pages: Vec<Arc<Vec<T>>>,
    length: usize,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), length: 0 }
    }
}

impl<T: Clone> Pages<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.length.is_multiple_of(PAGE_LENGTH) {
            self.pages.push(Arc::new(Vec::with_capacity(PAGE_LENGTH)));
        }
        Arc::make_mut(&mut self.pages[self.length / PAGE_LENGTH]).push(item);
        self.length += 1;
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut T {
        &mut Arc::make_mut(&mut self.pages[index / PAGE_LENGTH])[index % PAGE_LENGTH]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flat_map(|page| page.iter())
    }

    /// As for a slice.
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        match self.pages.partition_point(|page| is_before(&page[0])).checked_sub(1) {
            Some(page) => page * PAGE_LENGTH + self.pages[page].partition_point(is_before),
            None => 0,
        }
    }
}

impl<T> Index<usize> for Pages<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE_LENGTH][index % PAGE_LENGTH]
    }
}
