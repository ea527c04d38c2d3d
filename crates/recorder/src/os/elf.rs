//! Reads and patches ELF objects that the dynamic loader has mapped.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use super::patches::{self, Patch};

const DT_PLTRELSZ: i64 = 2;
const DT_HASH: i64 = 4;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_SONAME: i64 = 14;
const DT_JMPREL: i64 = 23;
const DT_FLAGS: i64 = 30;
const DF_STATIC_TLS: usize = 0x10;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const NT_GNU_BUILD_ID: u32 = 3;

/// The relocations that put a symbol's address in a slot: absolute, `GLOB_DAT` and `JUMP_SLOT`.
const ADDRESS_RELOCATIONS: [u32; 3] =
    if cfg!(target_arch = "x86_64") { [1, 6, 7] } else { [257, 1025, 1026] };

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: *const DynamicEntry,
}

impl LinkMap {
    pub(crate) fn bias(&self) -> usize {
        self.bias
    }

    /// # Safety
    ///
    /// The object must be mapped.
    pub(crate) unsafe fn name(&self) -> &CStr {
        // SAFETY: The loader names every object, the program with the empty string.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// How much initial-exec thread-local storage a shared library has.
    ///
    /// # Safety
    ///
    /// The object must be mapped.
    pub(crate) unsafe fn static_tls_bytes(&self) -> Option<usize> {
        // SAFETY: Passed on from the caller. The program has no name, and is no shared library.
        let object = unsafe {
            let flags = Dynamic::new(self.bias, self.dynamic).value(DT_FLAGS)?;
            (flags & DF_STATIC_TLS != 0 && !self.name().is_empty())
                .then(|| LoadedObject::from_link_map(self))??
        };
        object.tls_bytes()
    }

    /// # Safety
    ///
    /// The object must be mapped.
    pub(crate) unsafe fn soname(&self) -> Option<&CStr> {
        // SAFETY: Passed on from the caller.
        unsafe { Dynamic::new(self.bias, self.dynamic) }.soname()
    }
}

#[repr(C)]
struct DynamicEntry {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: i64,
}

#[derive(Clone, Copy)]
struct Dynamic<'a> {
    bias: usize,
    entries: &'a [DynamicEntry],
}

impl<'a> Dynamic<'a> {
    /// # Safety
    ///
    /// `first` must be null, or the dynamic section of an object that stays mapped for `'a`.
    unsafe fn new(bias: usize, first: *const DynamicEntry) -> Self {
        if first.is_null() {
            return Self { bias, entries: &[] };
        }
        // SAFETY: The section ends with a zero tag.
        let entries = unsafe {
            slice::from_raw_parts(first, (0..).take_while(|index| (*first.add(*index)).tag != 0).count())
        };
        Self { bias, entries }
    }

    fn value(self, tag: i64) -> Option<usize> {
        self.entries.iter().find(|entry| entry.tag == tag).map(|entry| entry.value)
    }

    /// glibc adds the bias to these entries in place, unless the section is read-only.
    fn table<T>(self, tag: i64) -> Option<*const T> {
        let value = self.value(tag).filter(|value| *value != 0)?;
        Some(if value < self.bias { self.bias + value } else { value } as *const T)
    }

    fn string(self, offset: usize) -> Option<&'a CStr> {
        // SAFETY: Offsets come from the object's own tables, which the loader trusts as well.
        Some(unsafe { CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(offset)) })
    }

    fn soname(self) -> Option<&'a CStr> {
        self.string(self.value(DT_SONAME)?)
    }

    /// Only the hash tables tell how long the symbol table is.
    fn symbol_count(self) -> Option<usize> {
        // SAFETY: Follows the layouts of the two hash tables, as the loader does.
        unsafe {
            if let Some(hash) = self.table::<u32>(DT_HASH) {
                return Some(*hash.add(1) as usize);
            }
            let header = self.table::<u32>(DT_GNU_HASH)?;
            let [bucket_count, first_hashed, bloom_words] =
                [0, 1, 2].map(|index| *header.add(index) as usize);
            let buckets = header.add(4 + 2 * bloom_words);
            let last_chain = *slice::from_raw_parts(buckets, bucket_count).iter().max()? as usize;
            let hashes = buckets.add(bucket_count);
            let last =
                (last_chain.checked_sub(first_hashed)?..).find(|index| *hashes.add(*index) & 1 == 1)?;
            Some(first_hashed + last + 1)
        }
    }
}

/// A function or variable that an object exports.
pub struct Export<'a> {
    pub name: &'a CStr,
    pub address: usize,
    pub size: usize,
    value_slot: usize,
}

/// A word that the loader fills with the address of an imported symbol.
pub struct ImportSlot {
    pub value: usize,
    slot: usize,
    symbol: usize,
}

pub struct LoadedObject<'a> {
    /// Added to the addresses in the file to give those in memory.
    pub bias: usize,
    pub name: &'a CStr,
    segments: &'a [Elf64_Phdr],
}

impl<'a> LoadedObject<'a> {
    /// # Safety
    ///
    /// The object must stay mapped for `'a`.
    pub(super) unsafe fn from_phdr_info(info: &'a libc::dl_phdr_info) -> Self {
        // SAFETY: Passed on from the caller.
        unsafe {
            Self {
                bias: info.dlpi_addr as usize,
                name: CStr::from_ptr(info.dlpi_name),
                segments: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            }
        }
    }

    /// # Safety
    ///
    /// `map` must be a mapped shared library, linked at address zero as they normally are.
    pub unsafe fn from_link_map(map: &'a LinkMap) -> Option<Self> {
        // SAFETY: Such a library's first segment starts with its file and program headers.
        unsafe {
            let header = (map.bias as *const Elf64_Ehdr).as_ref()?;
            header.e_ident.starts_with(b"\x7fELF").then(|| Self {
                bias: map.bias,
                name: map.name(),
                segments: slice::from_raw_parts(
                    (map.bias + header.e_phoff as usize) as _,
                    header.e_phnum.into(),
                ),
            })
        }
    }

    pub fn soname(&self) -> Option<&'a CStr> {
        self.dynamic().soname()
    }

    /// From the start of the first segment to the end of the last.
    pub fn extent(&self) -> Range<usize> {
        let ranges = self.segments_of(libc::PT_LOAD).map(|segment| self.range(segment));
        ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    pub fn has_address(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        self.segments_of(libc::PT_NOTE).find_map(|segment| {
            let alignment = segment.p_align.max(4) as usize;
            let mut notes =
                self.rest_of_segment(self.range(segment).start)?.get(..segment.p_memsz as usize)?;
            loop {
                let word = |index: usize| Some(u32::from_ne_bytes(*notes.get(4 * index..)?.first_chunk()?));
                let (name_end, length, kind) = (12 + word(0)? as usize, word(1)? as usize, word(2)?);
                let start = name_end.next_multiple_of(alignment);
                if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
                    return notes.get(start..start + length);
                }
                notes = notes.get((start + length).next_multiple_of(alignment)..)?;
            }
        })
    }

    /// `.eh_frame_hdr` and `.eh_frame`. The second has no recorded length, so it runs on to the
    /// end of its segment.
    pub fn unwind_sections(&self) -> Option<[&'a [u8]; 2]> {
        const PC_RELATIVE_I32: u8 = 0x1b;
        let range = self.range(self.segments_of(libc::PT_GNU_EH_FRAME).next()?);
        let header = self.rest_of_segment(range.start)?.get(..range.len())?;
        let [1, PC_RELATIVE_I32, _, _, distance @ ..] = *header.first_chunk::<8>()? else { return None };
        let start = (range.start + 4).checked_add_signed(i32::from_ne_bytes(distance) as isize)?;
        Some([header, self.rest_of_segment(start)?])
    }

    pub fn exports(&self) -> impl Iterator<Item = Export<'a>> {
        let (dynamic, bias) = (self.dynamic(), self.bias);
        let table = dynamic.table::<Elf64_Sym>(DT_SYMTAB).zip(dynamic.symbol_count());
        let entries = table
            .into_iter()
            .flat_map(|(first, count)| (0..count).map(move |index| first.wrapping_add(index)));
        entries.filter_map(move |entry| {
            // SAFETY: `entry` lies within the symbol table.
            let symbol = unsafe { entry.read() };
            (symbol.st_shndx != 0).then_some(Export {
                name: dynamic.string(symbol.st_name as usize)?,
                address: bias.wrapping_add(symbol.st_value as usize),
                size: symbol.st_size as usize,
                value_slot: entry as usize + std::mem::offset_of!(Elf64_Sym, st_value),
            })
        })
    }

    pub fn import_slots(&self) -> impl Iterator<Item = ImportSlot> {
        let (dynamic, bias) = (self.dynamic(), self.bias);
        let tables =
            [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(move |(table, size)| {
                let count = dynamic.value(size)? / size_of::<Relocation>();
                // SAFETY: The dynamic section gives the table's place and size.
                Some(unsafe { slice::from_raw_parts(dynamic.table::<Relocation>(table)?, count) })
            });
        tables
            .flatten()
            .filter(|relocation| {
                ADDRESS_RELOCATIONS.contains(&(relocation.info as u32)) && relocation.addend == 0
            })
            .map(move |relocation| (bias.wrapping_add(relocation.offset), (relocation.info >> 32) as usize))
            .filter(|(slot, _)| slot % align_of::<usize>() == 0)
            .map(|(slot, symbol)| ImportSlot {
                slot,
                symbol,
                // SAFETY: The slot is aligned and inside the object. Lazy binding may be writing it.
                value: unsafe { (*(slot as *const AtomicUsize)).load(Ordering::Relaxed) },
            })
    }

    pub fn export(&self, name: &str) -> Option<Export<'a>> {
        self.exports().find(|export| export.name.to_bytes() == name.as_bytes())
    }

    /// The slots for one import, bound or not.
    pub fn imports_of(&self, name: &str) -> impl Iterator<Item = ImportSlot> {
        let dynamic = self.dynamic();
        self.import_slots().filter(move |import| {
            // SAFETY: A relocation's symbol lies within the symbol table.
            let symbol =
                dynamic.table::<Elf64_Sym>(DT_SYMTAB).map(|table| unsafe { table.add(import.symbol).read() });
            let found = symbol.and_then(|symbol| dynamic.string(symbol.st_name as usize));
            found.is_some_and(|found| found.to_bytes() == name.as_bytes())
        })
    }

    /// Whether its file is `stem`, followed by a version, a hash or `.so`.
    pub fn is_named(&self, stem: &str) -> bool {
        let file_name = self.name.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        file_name.strip_prefix(stem.as_bytes()).is_some_and(|rest| matches!(rest.first(), Some(b'.' | b'-')))
    }

    /// Its code and constants.
    pub fn read_only_segments(&self) -> impl Iterator<Item = &'a [u8]> {
        let read_only = self.segments_of(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_W == 0);
        read_only.filter_map(|segment| self.rest_of_segment(self.range(segment).start))
    }

    /// From `address` to the end of its segment, if that is code.
    pub fn code_at(&self, address: usize) -> Option<&'a [u8]> {
        self.segment_at(address).filter(|segment| segment.p_flags & libc::PF_X != 0)?;
        self.rest_of_segment(address)
    }

    /// The word at `address`, if it is among the object's variables.
    pub fn variable_at(&self, address: usize) -> Option<&'a AtomicUsize> {
        let is_sealed =
            self.segments_of(libc::PT_GNU_RELRO).any(|segment| self.range(segment).contains(&address));
        let segment =
            self.segment_at(address).filter(|segment| segment.p_flags & libc::PF_W != 0 && !is_sealed)?;
        let fits = address.is_multiple_of(align_of::<usize>())
            && address + size_of::<usize>() <= self.range(segment).end;
        // SAFETY: The word is aligned, writable, and mapped for `'a`.
        (fits && is_writable(address)).then(|| unsafe { AtomicUsize::from_ptr(address as *mut usize) })
    }

    /// The words that the loader fills in and then makes read-only, which include C++'s virtual tables.
    pub fn relocated_words(&self) -> &'a [AtomicUsize] {
        let Some(range) = self.segments_of(libc::PT_GNU_RELRO).next().map(|segment| self.range(segment))
        else {
            return &[];
        };
        let start = range.start.next_multiple_of(align_of::<usize>());
        // SAFETY: The range is mapped for `'a`, and the words are aligned.
        unsafe { slice::from_raw_parts(start as _, range.end.saturating_sub(start) / size_of::<usize>()) }
    }

    /// Makes every later lookup of `export` find `function`.
    ///
    /// # Safety
    ///
    /// `function` must be fit to stand in for the export, for as long as the object is loaded.
    pub unsafe fn redirect_export(&self, export: &Export<'_>, function: usize) -> io::Result<()> {
        // SAFETY: Passed on from the caller.
        unsafe { self.overwrite(export.value_slot, function.wrapping_sub(self.bias)) }
    }

    /// # Safety
    ///
    /// `function` must be fit to stand in for the one in the slot.
    pub unsafe fn redirect_import(&self, import: &ImportSlot, function: usize) -> io::Result<()> {
        // SAFETY: Passed on from the caller.
        unsafe { self.overwrite(import.slot, function) }
    }

    /// # Safety
    ///
    /// `slot` must be an aligned word of this object, and `value` valid for it.
    pub unsafe fn overwrite(&self, slot: usize, value: usize) -> io::Result<()> {
        // SAFETY: Has no precondition.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = |address: usize| address & !(page_size - 1);
        let flags = self.segment_at(slot).ok_or(io::ErrorKind::InvalidInput)?.p_flags;
        let relocated_then_sealed = self.segments_of(libc::PT_GNU_RELRO).map(|segment| self.range(segment));
        let sealed = relocated_then_sealed
            .into_iter()
            .any(|range| (page(range.start)..page(range.end)).contains(&slot));
        // Sealing the page now would crash the thread that is still relocating the object.
        if sealed && is_writable(slot) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let read_only = sealed || flags & libc::PF_W == 0;
        let protection = libc::PROT_READ | if flags & libc::PF_X == 0 { 0 } else { libc::PROT_EXEC };
        let page = page(slot) as *mut c_void;
        // SAFETY: The page is writable during the store, and then gets its protection back.
        unsafe {
            if read_only && libc::mprotect(page, page_size, protection | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error());
            }
            let old = AtomicUsize::from_ptr(slot as *mut usize).swap(value, Ordering::AcqRel);
            patches::note(Patch { slot, old, new: value });
            if read_only {
                libc::mprotect(page, page_size, protection);
            }
        }
        Ok(())
    }

    fn dynamic(&self) -> Dynamic<'a> {
        let start = self.segments_of(libc::PT_DYNAMIC).next().map_or(0, |segment| self.range(segment).start);
        // SAFETY: The object is mapped for `'a`.
        unsafe { Dynamic::new(self.bias, start as *const DynamicEntry) }
    }

    fn rest_of_segment(&self, start: usize) -> Option<&'a [u8]> {
        let segment = self.segment_at(start).filter(|segment| segment.p_flags & libc::PF_R != 0)?;
        // SAFETY: The range is readable and mapped for `'a`.
        Some(unsafe { slice::from_raw_parts(start as *const u8, self.range(segment).end - start) })
    }

    fn segment_at(&self, address: usize) -> Option<&'a Elf64_Phdr> {
        self.segments_of(libc::PT_LOAD).find(|segment| self.range(segment).contains(&address))
    }

    pub(super) fn tls_bytes(&self) -> Option<usize> {
        self.segments_of(libc::PT_TLS).next().map(|segment| (segment.p_memsz + segment.p_align) as usize)
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    fn range(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }
}

/// Asks the kernel to add zero to the word, which changes nothing and cannot fault.
fn is_writable(word: usize) -> bool {
    const ADD_ZERO: u32 = (libc::FUTEX_OP_ADD as u32) << 28;
    let (nobody, operation) = (0u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: The kernel checks both addresses.
    unsafe {
        libc::syscall(libc::SYS_futex, &raw const nobody, operation, 0usize, 0usize, word, ADD_ZERO) >= 0
    }
}
