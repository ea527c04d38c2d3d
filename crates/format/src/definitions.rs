//! What events refer to: the process, its modules, stacks, threads and devices.

use serde::{Deserialize, Serialize};

use crate::{Bytes, DeviceIndex, Hook, ModuleId, NamedAddress, StackId, SubAllocator, ThreadId};

/// What produced the figures. Every chunk carries it, so damage cannot strip the label.
/// Of several, the greatest stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[serde(rename = "nvidia-smi")]
    NvidiaSmi,
    PyTorch,
    Driver,
    Simulator,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::NvidiaSmi => "nvidia-smi",
            Self::PyTorch => "pytorch",
            Self::Driver => "driver",
            Self::Simulator => "simulator",
        }
    }

    /// `None` for other tools, whose files are never stored as snapshots.
    pub(crate) fn code(self) -> Option<u8> {
        match self {
            Self::Driver => Some(1),
            Self::Simulator => Some(2),
            Self::NvidiaSmi | Self::PyTorch => None,
        }
    }

    pub(crate) fn from_code(code: u8) -> Option<Self> {
        [Self::Driver, Self::Simulator].into_iter().find(|source| source.code() == Some(code))
    }
}

/// The recorded process. Its arguments and environment may hold secrets and are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Zero if it is unknown, as is the start.
    pub pid: u32,
    pub program: Option<String>,
    /// The wall-clock time at which event times are zero.
    pub started_unix_ns: u64,
    pub recorder_version: String,
    /// The cap on the disk used. Only a file that has one is ever trimmed or deleted to meet one.
    pub max_size: Option<Bytes>,
}

/// The definitions that are new since the previous such chunk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Definitions {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<Module>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<Stack>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Thread>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sub_allocators: Vec<SubAllocator>,
    /// Of frames that have no binary to look them up in, such as Python's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NamedAddress>,
    /// When the process that loaded the Python code was started. A source file that is any newer may not
    /// be the one that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_started_unix_ns: Option<u64>,
    /// The version of a Python whose frames the recorder could not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_python: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// CUDA was in use before the recording began, so calls may have gone around the hooks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub started_late: bool,
    /// CUDA was in use before the recording began, and every call since was seen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub joined: bool,
    /// The recorder was asked for each block's uses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_uses: bool,
    /// The recorder's memory budget has no room for more stacks, so calls from new ones have no stack.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stacks_left_out: bool,
    /// Functions that the program looked up in a variant that has no hook.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unhooked_functions: Vec<String>,
    /// Functions that the program called and the simulator could not serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unserved_functions: Vec<String>,
    /// What the command under `record` exited with, if that was not zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The signal that killed it, unless that was one that asks a program to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fatal_signal: Option<i32>,
    /// Why NVML gives no readings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nvml_error: Option<String>,
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// An executable or shared library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub id: ModuleId,
    pub path: String,
    /// `None` if nothing ties a file to the code that ran. Such a module gets no names.
    pub identity: Option<BinaryIdentity>,
    #[serde(default)]
    pub is_program: bool,
}

impl Module {
    /// The paths of the modules whose frames come with their names. Their offsets are only numbers.
    pub const PYTHON: &str = "<python>";
    pub const NATIVE: &str = "<native>";
    /// Its frames are no code: each has the name of a tensor as its function.
    pub const TENSORS: &str = "<tensors>";

    pub fn has_no_binary(&self) -> bool {
        [Self::PYTHON, Self::NATIVE, Self::TENSORS].contains(&&*self.path)
    }
}

/// Tells the binary that ran from one rebuilt since.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BinaryIdentity {
    /// The GNU build ID, in hexadecimal.
    BuildId(String),
    /// For a binary linked without a build ID.
    FileStamp { size: Bytes, modified_unix_ns: u64 },
}

impl BinaryIdentity {
    pub fn from_build_id(build_id: &[u8]) -> Self {
        Self::BuildId(build_id.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn from_metadata(metadata: &std::fs::Metadata) -> Option<Self> {
        let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(Self::FileStamp {
            size: Bytes(metadata.len()),
            modified_unix_ns: modified.as_nanos().try_into().ok()?,
        })
    }
}

/// Return addresses, innermost first. The first is in the caller of the driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub id: StackId,
    pub frames: Vec<Frame>,
    /// The outermost frames were beyond the recorder's depth limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// In place of frames of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
}

/// The two earlier stacks that a stack is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parts {
    /// The Python frames belong among the native ones, where the interpreter ran them. In `python`, a frame
    /// at [`Frame::INTERPRETER_ENTRY`] follows the frames of each call into the interpreter.
    Interpreted { native: StackId, python: StackId },
    /// `inner` was working for `outer`, as an autograd thread does for the thread that called `backward`.
    Nested { inner: StackId, outer: StackId },
}

impl Parts {
    pub fn both(self) -> [StackId; 2] {
        match self {
            Self::Interpreted { native, python } => [native, python],
            Self::Nested { inner, outer } => [inner, outer],
        }
    }
}

/// The line that called the library, which the compiler supplies even to a stripped binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub file: String,
    pub line: u32,
    /// The earlier stack that has the frames.
    pub frames_of: StackId,
}

/// A return address, in the terms of its module's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(ModuleId, u64)", into = "(ModuleId, u64)")]
pub struct Frame {
    pub module: ModuleId,
    pub offset: u64,
}

impl Frame {
    /// The offset of a marker among Python frames. See [`Parts::Interpreted`].
    pub const INTERPRETER_ENTRY: u64 = u64::MAX;
}

impl From<(ModuleId, u64)> for Frame {
    fn from((module, offset): (ModuleId, u64)) -> Self {
        Self { module, offset }
    }
}

impl From<Frame> for (ModuleId, u64) {
    fn from(frame: Frame) -> Self {
        (frame.module, frame.offset)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub index: DeviceIndex,
    /// As NVML spells it: `GPU-` and 32 hexadecimal digits in five groups.
    pub uuid: Option<String>,
    pub name: Option<String>,
    pub capacity: Option<Bytes>,
}
