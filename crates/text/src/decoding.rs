//! Bytes as text, for every reader of people's files.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// `input` as valid UTF-8, without its byte order mark. It is taken for UTF-16 if that mark says so.
pub fn utf8<R: Read>(input: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(input)
}
