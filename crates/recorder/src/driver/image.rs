//! Tells one module's code from another's.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs;
use std::hash::BuildHasher;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use foldhash::quality::FixedState;
use vramtrace_format::{Address, Fingerprint};

use crate::os;

const ELF_64: [u8; 5] = *b"\x7fELF\x02";
const FATBIN: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
/// What nvcc puts around a fatbin that is part of a binary. A pointer to the fatbin follows.
const FATBIN_WRAPPER: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// Of a larger image only the two ends are read, so that loading it does not page all of it in.
const MAX_END_BYTES: usize = 512 << 10;

/// What a module is loaded from.
#[derive(Clone, Copy)]
pub enum Image {
    /// A cubin, a fatbin or PTX.
    InMemory(*const c_void),
    File(*const c_char),
}

impl Image {
    /// `context` is zero for a library, which belongs to none.
    ///
    /// # Safety
    ///
    /// The driver must have just accepted the image.
    pub unsafe fn fingerprint(self, context: Address) -> Fingerprint {
        let hasher = FixedState::with_seed(context.0);
        Fingerprint(match self {
            Self::InMemory(start) if !start.is_null() => {
                // SAFETY: Passed on from the caller.
                let bytes = unsafe { contents(start.cast()) };
                let end = bytes.len().min(MAX_END_BYTES);
                hasher.hash_one((bytes.len(), &bytes[..end], &bytes[end.max(bytes.len() - end)..]))
            }
            Self::File(path) if !path.is_null() => {
                // SAFETY: The driver has read the path as a C string.
                let path = OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes());
                // A compiler may write other code to the same path, or the same code to another.
                beginning(path).map_or_else(|| hasher.hash_one(path), |file| hasher.hash_one(file))
            }
            _ => hasher.hash_one(()),
        })
    }
}

/// A file's length and first bytes. A pipe is not opened, as that could block.
fn beginning(path: &OsStr) -> Option<(u64, Vec<u8>)> {
    let length = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let (_no_cancel, mut bytes) = (os::NoCancel::new(), Vec::new());
    fs::File::open(path).ok()?.take(2 * MAX_END_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some((length, bytes))
}

/// The bytes that identify an image. No call says how long it is, so its own header has to.
///
/// # Safety
///
/// `start` must point to a valid image, which outlives the result.
unsafe fn contents<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: A byte is read only after those before it have matched and were not zero, so text is not
    // read beyond its end. The other reads are within the header whose magic number has matched.
    unsafe {
        let begins = |magic: &[u8]| magic.iter().enumerate().all(|(index, byte)| *start.add(index) == *byte);
        let short = |offset: usize| usize::from(start.add(offset).cast::<u16>().read_unaligned());
        let long = |offset: usize| start.add(offset).cast::<u64>().read_unaligned() as usize;
        let length = if begins(&ELF_64) {
            // The tables of program headers and of section headers come last.
            let end_of = |table, entry_bytes, count| match short(count) {
                0 => 0,
                count => long(table).saturating_add(short(entry_bytes) * count),
            };
            end_of(0x20, 0x36, 0x38).max(end_of(0x28, 0x3a, 0x3c))
        } else if begins(&FATBIN) {
            short(6).saturating_add(long(8))
        } else if begins(&FATBIN_WRAPPER) {
            16
        } else {
            CStr::from_ptr(start.cast()).count_bytes()
        };
        std::slice::from_raw_parts(start, length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(image: &[u8], context: u64) -> Fingerprint {
        // SAFETY: Each test's image is as long as its header says.
        unsafe { Image::InMemory(image.as_ptr().cast()).fingerprint(Address(context)) }
    }

    #[test]
    fn an_image_is_known_by_its_contents_up_to_its_own_end() {
        let mut cubin = [&ELF_64[..], &[0; 195]].concat();
        (cubin[0x28], cubin[0x3a], cubin[0x3c]) = (72, 64, 2);
        let fatbin = [&FATBIN[..], &[1, 0, 16, 0], &8_u64.to_le_bytes(), &[0; 8]].concat();
        for (image, last) in [(cubin, 199), (fatbin, 23), (b".entry add\0".to_vec(), 9)] {
            let mut other = image.clone();
            other[last] ^= 1;
            assert_eq!(of(&image, 1), of(&[&image[..], b"what follows"].concat(), 1));
            assert_ne!(of(&image, 1), of(&other, 1));
            assert_ne!(of(&image, 1), of(&image, 2), "each context needs a copy of its own");
        }
    }

    #[test]
    fn a_file_is_known_by_its_contents_and_not_by_its_name() {
        let dir = tempfile::tempdir().unwrap();
        let written = |name: &str, code: &str| {
            fs::write(dir.path().join(name), code).unwrap();
            let path = std::ffi::CString::new(dir.path().join(name).as_os_str().as_bytes()).unwrap();
            // SAFETY: The path is a C string.
            unsafe { Image::File(path.as_ptr()).fingerprint(Address(1)) }
        };
        assert_eq!(written("a.ptx", ".entry add"), written("b.ptx", ".entry add"));
        assert_ne!(written("a.ptx", ".entry add"), written("a.ptx", ".entry sub"));
    }
}
