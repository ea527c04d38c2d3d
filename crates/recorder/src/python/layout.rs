//! Where each version of CPython keeps what a stack needs. Offsets are in bytes, for 64-bit builds with the GIL.

use super::line_table::Format;

pub struct Layout {
    minor_version: u32,
    /// The pointers to follow from a thread's state to its innermost frame.
    pub to_frame: &'static [usize],
    pub previous: usize,
    pub code: usize,
    pub position: Position,
    pub entries: Entries,
    pub file: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub line_format: Format,
    /// The fixed part of a code object, which its type states too. From 3.11 on, the bytecode follows it.
    pub code_bytes: usize,
    /// Where the characters start in a string that is all ASCII, and in any other.
    pub characters: [usize; 2],
    /// Pairs of a position in `_PyRuntime` and the offset that Python publishes there, from 3.13 on.
    pub published: &'static [(usize, usize)],
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum Position {
    /// An `int` at this offset, in units of so many bytes.
    Index { at: usize, unit_bytes: i64 },
    /// A pointer into the code object. Before its first traceable instruction, a frame is still being set
    /// up, unless its owner is a generator.
    Pointer { at: usize, owner: usize, first_traceable: usize },
}

/// How to tell where a call into the interpreter began.
#[derive(Clone, Copy)]
pub enum Entries {
    EveryFrame,
    /// The byte at this offset is set in the call's first frame.
    Flag(usize),
    /// The call begins with a frame that runs no code, and whose owner is the C stack.
    OwnFrame,
}

const PYTHON_3_9: Layout = Layout {
    minor_version: 9,
    to_frame: &[24],
    previous: 24,
    code: 32,
    position: Position::Index { at: 104, unit_bytes: 1 },
    entries: Entries::EveryFrame,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    line_format: Format::Starts,
    code_bytes: 176,
    characters: [48, 72],
    published: &[],
};

const PYTHON_3_10: Layout = Layout {
    minor_version: 10,
    position: Position::Index { at: 96, unit_bytes: 2 },
    line_format: Format::Ranges,
    ..PYTHON_3_9
};

const PYTHON_3_11: Layout = Layout {
    minor_version: 11,
    to_frame: &[56, 8],
    previous: 48,
    position: Position::Pointer { at: 56, owner: 69, first_traceable: 168 },
    entries: Entries::Flag(68),
    file: 112,
    name: 120,
    first_line: 72,
    line_table: 136,
    line_format: Format::Locations,
    code_bytes: 184,
    ..PYTHON_3_9
};

const PYTHON_3_12: Layout = Layout {
    minor_version: 12,
    to_frame: &[56, 0],
    previous: 8,
    code: 0,
    position: Position::Pointer { at: 56, owner: 70, first_traceable: 176 },
    entries: Entries::OwnFrame,
    first_line: 68,
    code_bytes: 192,
    characters: [40, 56],
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    minor_version: 13,
    to_frame: &[72],
    position: Position::Pointer { at: 56, owner: 70, first_traceable: 184 },
    code_bytes: 200,
    published: &[(184, 72), (232, 8), (240, 0), (248, 56), (264, 70)],
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    minor_version: 14,
    position: Position::Pointer { at: 56, owner: 74, first_traceable: 192 },
    code_bytes: 208,
    published: &[(208, 72), (256, 8), (264, 0), (272, 56), (288, 74)],
    ..PYTHON_3_13
};

static LAYOUTS: [Layout; 6] = [PYTHON_3_9, PYTHON_3_10, PYTHON_3_11, PYTHON_3_12, PYTHON_3_13, PYTHON_3_14];

impl Layout {
    /// `description` is `sys.version`. Alphas, betas, free-threaded builds and other Pythons get no layout.
    pub fn of(description: &str) -> Option<&'static Self> {
        let (version, build) = description.split_once(' ')?;
        let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
        let is_odd = patch.contains(['a', 'b'])
            || ["free-threading", "PyPy", "Graal"].iter().any(|mark| build.contains(mark));
        LAYOUTS.iter().find(|layout| !is_odd && minor.parse() == Ok(layout.minor_version))
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn only_releases_with_a_known_layout_are_read() {
        let minor = |description| Layout::of(description).map(|layout| layout.minor_version);
        assert_eq!(minor("3.9.18 (main, Jan  1 2025) [GCC 12.2.0]"), Some(9));
        assert_eq!(minor("3.14.0rc2 | packaged by conda-forge | (main)"), Some(14));
        for unknown in [
            "3.8.20 (default)",
            "3.15.0 (main)",
            "3.14.0a3 (main)",
            "3.14.1 free-threading build (main)",
            "4.9.0 ()",
            "",
        ] {
            assert_eq!(minor(unknown), None, "{unknown}");
        }
    }
}
