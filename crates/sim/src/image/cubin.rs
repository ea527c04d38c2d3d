//! The attributes that a cubin has for each kernel, in a section called `.nv.info.NAME`.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use super::{Layouts, Parameter};

pub const MAGIC: [u8; 5] = *b"\x7fELF\x02";
/// The format of an attribute whose value follows its header. The others have theirs in it.
const SIZED: u8 = 4;
const PARAMETER: u8 = 0x17;
/// For kernels with over 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;

pub fn layouts(cubin: &[u8]) -> Layouts {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(cubin) else { return Layouts::new() };
    let kernels = file.sections().filter_map(|section| {
        Some((
            section.name_bytes().ok()?.strip_prefix(b".nv.info.")?.to_vec(),
            parameters(section.data().ok()?)?,
        ))
    });
    kernels.collect()
}

fn parameters(mut attributes: &[u8]) -> Option<Vec<Parameter>> {
    let mut found = Vec::new();
    while let Some((&[format, attribute, low, high], rest)) = attributes.split_first_chunk() {
        let value;
        (value, attributes) =
            rest.split_at_checked(if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 })?;
        // An index comes first, then the ordinal, the offset, and the size among some flags.
        let short = |at: usize| Some(usize::from(u16::from_le_bytes(*value.get(at..)?.first_chunk()?)));
        let size = match attribute {
            PARAMETER => short(10)? >> 2,
            LARGE_PARAMETER => short(8)?,
            _ => continue,
        };
        found.push((short(4)?, Parameter { offset: short(6)?, size }));
    }
    found.sort_by_key(|(ordinal, _)| *ordinal);
    Some(found.into_iter().map(|(_, parameter)| parameter).collect())
}
