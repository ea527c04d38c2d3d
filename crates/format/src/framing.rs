//! The file header, and the header in front of each chunk.

/// Raised only by a change that an older reader would misread.
pub const FORMAT_VERSION: u32 = 2;

pub const FILE_MAGIC: [u8; 8] = *b"\x89VRAM\r\n\x1a";
pub const FILE_HEADER_BYTES: usize = 16;

/// A process holds a lock on the byte here for as long as it records to the file.
pub const IN_USE_LOCK_OFFSET: i64 = 1 << 60;

pub const CHUNK_MAGIC: [u8; 4] = *b"\xc7VCK";
pub const CHUNK_HEADER_BYTES: usize = 24;

/// Bounds both sizes of a chunk, and with them what a file can make a reader allocate.
pub const MAX_CHUNK_BYTES: usize = 256 << 20;

/// The bytes that every snapshot starts with.
pub fn file_header() -> [u8; FILE_HEADER_BYTES] {
    header_of_version(FORMAT_VERSION)
}

pub fn header_of_version(version: u32) -> [u8; FILE_HEADER_BYTES] {
    let mut header = [0; FILE_HEADER_BYTES];
    header[..8].copy_from_slice(&FILE_MAGIC);
    header[8..12].copy_from_slice(&version.to_le_bytes());
    seal(&mut header);
    header
}

/// The version in a file header, if the header is intact.
pub fn file_version(header: &[u8; FILE_HEADER_BYTES]) -> Option<u32> {
    (header.starts_with(&FILE_MAGIC) && is_sealed(header)).then(|| word(header, 8))
}

/// How a chunk stores its events or blocks. The discriminants are the codes in the file.
#[derive(Clone, Copy)]
pub enum Encoding {
    Plain,
    Packed,
}

pub struct ChunkHeader {
    pub kind: u8,
    pub source: u8,
    pub encoding: u8,
    pub stored_bytes: usize,
    pub raw_bytes: usize,
    pub stored_checksum: u32,
}

impl ChunkHeader {
    pub fn encode(&self) -> [u8; CHUNK_HEADER_BYTES] {
        let mut header = [0; CHUNK_HEADER_BYTES];
        header[..4].copy_from_slice(&CHUNK_MAGIC);
        header[4] = self.kind;
        header[5] = self.source;
        header[6] = self.encoding;
        header[8..12].copy_from_slice(&(self.stored_bytes as u32).to_le_bytes());
        header[12..16].copy_from_slice(&(self.raw_bytes as u32).to_le_bytes());
        header[16..20].copy_from_slice(&self.stored_checksum.to_le_bytes());
        seal(&mut header);
        header
    }

    pub fn decode(header: &[u8; CHUNK_HEADER_BYTES]) -> Option<Self> {
        let (stored_bytes, raw_bytes) = (word(header, 8) as usize, word(header, 12) as usize);
        let intact = header.starts_with(&CHUNK_MAGIC) && is_sealed(header);
        (intact && stored_bytes.max(raw_bytes) <= MAX_CHUNK_BYTES).then(|| Self {
            kind: header[4],
            source: header[5],
            encoding: header[6],
            stored_bytes,
            raw_bytes,
            stored_checksum: word(header, 16),
        })
    }
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

/// Sets a header's last four bytes to the checksum of the others.
fn seal(header: &mut [u8]) {
    let (body, checksum) = header.split_at_mut(header.len() - 4);
    checksum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

fn is_sealed(header: &[u8]) -> bool {
    let end = header.len() - 4;
    crc32fast::hash(&header[..end]) == word(header, end)
}
