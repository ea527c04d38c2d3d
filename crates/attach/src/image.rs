//! A binary as it lies in another process's memory. Its file may be gone, replaced or in another container.

use std::ops::Range;

use framehop::{ExplicitModuleSectionInfo, Module};
use object::LittleEndian as Little;
use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::read::elf::{FileHeader, GnuHashTable, HashTable, ProgramHeader};

use crate::process::{Mapping, Memory};

pub const PAGE_BYTES: u64 = 4096;
/// Enough for the hash table of a million symbols.
const MAX_HASH_BYTES: u64 = 8 << 20;

type Header = FileHeader64<Little>;

pub struct Image {
    /// The one that starts with its header.
    pub mapping: Mapping,
    /// Added to the addresses in the file to give those in memory.
    pub bias: u64,
    segments: Vec<Segment>,
}

struct Segment {
    role: Role,
    range: Range<u64>,
}

#[derive(PartialEq)]
enum Role {
    Code,
    Data,
    Dynamic,
    UnwindIndex,
}

pub struct Exports {
    bias: u64,
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Image {
    /// The one that has code at `address`.
    pub fn around(address: u64, mappings: &[Mapping], memory: &Memory) -> Option<Self> {
        let position = mappings.iter().position(|mapping| mapping.range.contains(&address))?;
        let path = Some(&mappings[position].path).filter(|path| path.starts_with('/'))?;
        let starts =
            mappings[..=position].iter().rev().filter(|mapping| mapping.path == *path && mapping.offset == 0);
        starts.filter_map(|start| Self::at(start, memory)).find(|image| image.has_code_at(address))
    }

    fn at(mapping: &Mapping, memory: &Memory) -> Option<Self> {
        let page = memory.bytes(mapping.range.start..mapping.range.start + PAGE_BYTES)?;
        let header =
            Header::parse(&*page).ok().filter(|header| header.e_machine(Little) == elf::EM_X86_64)?;
        let headers = header.program_headers(Little, &*page).ok()?;
        let first = headers.iter().find(|segment| segment.p_type(Little) == elf::PT_LOAD)?.p_vaddr(Little);
        let bias = mapping.range.start.wrapping_sub(first - first % PAGE_BYTES);
        let segments = headers.iter().filter_map(|segment| {
            let role = match segment.p_type(Little) {
                elf::PT_LOAD if segment.p_flags(Little).contains(elf::PF_X) => Role::Code,
                elf::PT_LOAD => Role::Data,
                elf::PT_DYNAMIC => Role::Dynamic,
                elf::PT_GNU_EH_FRAME => Role::UnwindIndex,
                _ => return None,
            };
            let start = bias.wrapping_add(segment.p_vaddr(Little));
            Some(Segment { role, range: start..start.checked_add(segment.p_memsz(Little))? })
        });
        Some(Self { mapping: mapping.clone(), bias, segments: segments.collect() })
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.ranges(Role::Code).any(|range| range.contains(&address))
    }

    /// From the end of each code segment to the end of its page, which is mapped and never used.
    pub fn padding(&self) -> impl Iterator<Item = Range<u64>> {
        let padding = self.ranges(Role::Code).map(|code| code.end..code.end.next_multiple_of(PAGE_BYTES));
        padding.filter(|padding| {
            self.segments
                .iter()
                .all(|other| other.range.start >= padding.end || other.range.end <= padding.start)
        })
    }

    pub fn exports(&self, memory: &Memory) -> Option<Exports> {
        let entries = memory.bytes(self.ranges(Role::Dynamic).next()?)?;
        let entries: &[Dyn64<Little>] = object::pod::slice_from_all_bytes(&entries).ok()?;
        let value =
            |tag| Some(entries.iter().find(|entry| entry.d_tag.get(Little) == tag)?.d_val.get(Little));
        // glibc adds the bias to these entries in place, unless the section is read-only.
        let table = |tag| value(tag).map(|value| if value < self.bias { value + self.bias } else { value });
        let hashes = |tag| self.rest_of_segment(table(tag)?, MAX_HASH_BYTES, memory);
        let by_gnu_hash = || {
            let bytes = hashes(elf::DT_GNU_HASH)?;
            // A table without symbols has no length.
            Some(GnuHashTable::<Header>::parse(Little, &bytes).ok()?.symbol_table_length(Little).unwrap_or(0))
        };
        let by_hash =
            || Some(HashTable::<Header>::parse(Little, &hashes(elf::DT_HASH)?).ok()?.symbol_table_length());
        let symbol_bytes = u64::from(by_gnu_hash().or_else(by_hash)?) * size_of::<Sym64<Little>>() as u64;
        let read = |start: u64, length| memory.bytes(start..start.checked_add(length)?);
        Some(Exports {
            bias: self.bias,
            symbols: read(table(elf::DT_SYMTAB)?, symbol_bytes)?,
            names: read(table(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?,
        })
    }

    pub fn unwind_tables(&self, memory: &Memory) -> Option<Module<Vec<u8>>> {
        const PC_RELATIVE_I32: u8 = 0x1b;
        let index_range = self.ranges(Role::UnwindIndex).next()?;
        let index = memory.bytes(index_range.clone())?;
        let [1, PC_RELATIVE_I32, _, _, distance @ ..] = *index.first_chunk::<8>()? else { return None };
        let start = (index_range.start + 4).checked_add_signed(i32::from_le_bytes(distance).into())?;
        // Its length is recorded nowhere.
        let frames = self.rest_of_segment(start, u64::MAX, memory)?;
        let in_file =
            |start: u64, bytes: &[u8]| Some(start - self.bias..start - self.bias + bytes.len() as u64);
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: in_file(index_range.start, &index),
            eh_frame_hdr: Some(index),
            eh_frame_svma: in_file(start, &frames),
            eh_frame: Some(frames),
            ..Default::default()
        };
        let end = self.ranges(Role::Code).map(|range| range.end).max()?;
        Some(Module::new(String::new(), self.mapping.range.start..end, self.bias, sections))
    }

    fn rest_of_segment(&self, start: u64, most: u64, memory: &Memory) -> Option<Vec<u8>> {
        let segment =
            self.ranges(Role::Code).chain(self.ranges(Role::Data)).find(|range| range.contains(&start))?;
        memory.bytes(start..segment.end.min(start.saturating_add(most)))
    }

    fn ranges(&self, role: Role) -> impl Iterator<Item = Range<u64>> {
        self.segments.iter().filter(move |segment| segment.role == role).map(|segment| segment.range.clone())
    }
}

impl Exports {
    pub fn find(&self, name: &str) -> Option<u64> {
        let symbols: &[Sym64<Little>] = object::pod::slice_from_all_bytes(&self.symbols).ok()?;
        let is_it = |symbol: &&Sym64<Little>| {
            let rest = self
                .names
                .get(symbol.st_name.get(Little) as usize..)
                .and_then(|from| from.strip_prefix(name.as_bytes()));
            symbol.st_shndx.get(Little) != elf::SHN_UNDEF && rest.is_some_and(|rest| rest.starts_with(&[0]))
        };
        symbols.iter().find(is_it).map(|symbol| self.bias.wrapping_add(symbol.st_value.get(Little)))
    }
}
