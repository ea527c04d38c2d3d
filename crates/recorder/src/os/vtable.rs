//! Finds C++ virtual tables by the names of their classes, as the Itanium ABI lays them out.

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use super::elf::LoadedObject;

const WORD: usize = size_of::<usize>();

/// The address of a virtual table's first function.
#[derive(Clone, Copy)]
pub struct VirtualTable(usize);

impl VirtualTable {
    /// # Safety
    ///
    /// `object` must be an instance of a class with virtual functions and type information.
    pub unsafe fn of(object: usize) -> Self {
        // SAFETY: Such an object starts with the pointer to its table.
        Self(unsafe { *(object as *const usize) })
    }

    /// The table of the class with this mangled name, even in a stripped library.
    pub fn find(library: &LoadedObject<'_>, class: &CStr) -> Option<Self> {
        let (name, words) = (find_text(library, class.to_bytes_with_nul())?, library.relocated_words());
        let address_of = |index: usize| words.as_ptr() as usize + index * WORD;
        // The type information has the name as its second word.
        let type_info = address_of(words.iter().position(|word| word.load(Relaxed) == name)?) - WORD;
        // A table follows a zero and the pointer to its type information.
        let is_header = |pair: &[_]| [0, type_info].into_iter().eq(pair.iter().map(load));
        words.windows(2).position(is_header).map(|index| Self(address_of(index + 2)))
    }

    /// The mangled name. `None` for a class without type information.
    ///
    /// # Safety
    ///
    /// The table's library must stay loaded for `'a`.
    pub unsafe fn class<'a>(self) -> Option<&'a CStr> {
        // SAFETY: The word before a table is null, or points to its type information.
        unsafe {
            let type_info = (*((self.0 - WORD) as *const *const [*const c_char; 2])).as_ref()?;
            Some(CStr::from_ptr(type_info[1]))
        }
    }

    /// The address of the word that holds the function at `index`.
    pub fn slot(self, index: usize) -> usize {
        self.0 + index * WORD
    }
}

fn load(word: &std::sync::atomic::AtomicUsize) -> usize {
    word.load(Relaxed)
}

/// The address of `text` among a library's constants.
pub fn find_text(library: &LoadedObject<'_>, text: &[u8]) -> Option<usize> {
    library.read_only_segments().find_map(|segment| {
        // SAFETY: Both slices are valid for their lengths.
        let found =
            unsafe { libc::memmem(segment.as_ptr().cast(), segment.len(), text.as_ptr().cast(), text.len()) };
        (!found.is_null()).then_some(found as usize)
    })
}
