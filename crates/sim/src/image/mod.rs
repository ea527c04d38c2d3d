//! Reads the parameters of a module's kernels from its PTX, cubin or fatbin.

mod cubin;
mod fatbin;
mod ptx;

use std::collections::HashMap;

pub use cubin::MAGIC as CUBIN_MAGIC;
pub use fatbin::MAGIC as FATBIN_MAGIC;

/// Where a parameter lies in the buffer that has them all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
}

/// By the kernel's name.
pub type Layouts = HashMap<Vec<u8>, Vec<Parameter>>;

/// A kernel that cannot be made out is left out.
pub fn layouts(image: &[u8]) -> Layouts {
    if image.starts_with(&FATBIN_MAGIC) {
        fatbin::best_code(image).map(|code| of_code(&code)).unwrap_or_default()
    } else {
        of_code(image)
    }
}

fn of_code(code: &[u8]) -> Layouts {
    if code.starts_with(&CUBIN_MAGIC) {
        cubin::layouts(code)
    } else {
        ptx::layouts(&String::from_utf8_lossy(code))
    }
}
