//! Resolved symbols, stored so that a snapshot opens without its binaries.

use serde::{Deserialize, Serialize};

use crate::Frame;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    pub addresses: Vec<NamedAddress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedAddress {
    pub frame: Frame,
    /// The inlined functions, innermost first, then the function that holds them. Empty if the
    /// right binary was read and says nothing about this address.
    pub locations: Vec<Location>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    /// Demangled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The source file, as the debug information spells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The folder that the compiler ran in, where `path` lies inside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_dir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The text of that line, if the file was there and no newer than the binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}
