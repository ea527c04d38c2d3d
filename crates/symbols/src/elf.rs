//! The facts about an ELF file that decide whether, and how, it can name addresses.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};

use addr2line::gimli;
use memmap2::Mmap;
use object::{Object, ObjectSection};
use vramtrace_format::BinaryIdentity;

/// How much a file knows about an address, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    ExportedNames,
    AllNames,
    Lines,
}

pub struct ElfFile {
    pub path: PathBuf,
    pub metadata: Metadata,
    map: Mmap,
}

impl ElfFile {
    pub fn open(path: &Path) -> Option<Self> {
        // Paths come from snapshots, and opening a pipe or a device could block.
        std::fs::metadata(path).ok().filter(Metadata::is_file)?;
        let file = File::open(path).ok()?;
        #[allow(unsafe_code)]
        // SAFETY: The map is only read. Linkers replace their output instead of rewriting it,
        // and a running program's code cannot be rewritten without crashing it anyway.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        let elf = Self { path: path.to_owned(), metadata: file.metadata().ok()?, map };
        elf.parse().is_some().then_some(elf)
    }

    pub fn has_identity(&self, identity: &BinaryIdentity) -> bool {
        let own = match identity {
            BinaryIdentity::BuildId(_) => {
                self.parse().and_then(|elf| elf.build_id().ok()?).map(BinaryIdentity::from_build_id)
            }
            BinaryIdentity::FileStamp { .. } => BinaryIdentity::from_metadata(&self.metadata),
        };
        own.as_ref() == Some(identity)
    }

    /// Whether the path still leads to the file that was opened.
    pub fn is_unchanged(&self) -> bool {
        let stamp = BinaryIdentity::from_metadata;
        std::fs::metadata(&self.path).is_ok_and(|now| stamp(&now) == stamp(&self.metadata))
    }

    pub fn detail(&self) -> Detail {
        match self.parse() {
            Some(elf) if elf.has_debug_symbols() => Detail::Lines,
            Some(elf) if elf.symbol_table().is_some() => Detail::AllNames,
            _ => Detail::ExportedNames,
        }
    }

    /// The name and checksum of the file that this one's debug information was moved to.
    pub fn debug_link(&self) -> Option<(PathBuf, u32)> {
        let (name, checksum) = self.parse()?.gnu_debuglink().ok()??;
        Some((str::from_utf8(name).ok()?.into(), checksum))
    }

    /// The file that holds what `dwz` found this one to share with others.
    pub fn supplement(&self) -> Option<PathBuf> {
        let elf = self.parse()?;
        let (name, build_id) = elf.gnu_debugaltlink().ok()??;
        let supplement = Self::open(&self.path.parent()?.join(str::from_utf8(name).ok()?))?;
        supplement.has_identity(&BinaryIdentity::from_build_id(build_id)).then_some(supplement.path)
    }

    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.map)
    }

    /// The folders that the compiler ran in.
    pub fn build_dirs(&self) -> Option<BTreeSet<String>> {
        let elf = self.parse()?;
        let sections = gimli::DwarfSections::load(|id| {
            let section = elf.section_by_name(id.name());
            section.map_or(Ok(Cow::Borrowed(&[][..])), |section| section.uncompressed_data())
        });
        let sections = sections.ok()?;
        let dwarf = sections.borrow(|bytes| gimli::EndianSlice::new(bytes, gimli::LittleEndian));
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok());
        Some(units.filter_map(|unit| Some(unit.comp_dir?.to_string_lossy().into_owned())).collect())
    }

    fn parse(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.map).ok()
    }
}
