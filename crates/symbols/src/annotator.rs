//! Follows a snapshot while it is written, and appends the names of its new addresses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use vramtrace_format::{
    Chunk, ChunkKind, Encoder, Frame, Item, Module, ModuleId, NamedAddress, Names, OpenError, Process,
    Reader, Source, Trimmed,
};

use crate::Resolver;

/// Enough for the chunks that say whose the file is, and whether it was trimmed.
const FRONT_BYTES: u64 = 16 << 10;

pub struct Annotator {
    path: PathBuf,
    resolver: Resolver,
    /// Tells this recording from a later one at the same path.
    recording: Option<(Source, Process)>,
    /// A file that has been trimmed since has to be read from its start.
    trimmed: Option<Trimmed>,
    /// How far the file has been read.
    offset: u64,
    modules: HashMap<ModuleId, Module>,
    seen: HashSet<Frame>,
    python_started: Option<SystemTime>,
    /// The frames that came with their names, and are yet to get the text of their lines.
    lacking_text: BTreeMap<Frame, NamedAddress>,
    /// Encoded names that a full disk has not yet taken.
    unwritten: Vec<u8>,
}

impl Annotator {
    pub fn new(path: PathBuf, resolver: Resolver) -> Self {
        Self {
            path,
            resolver,
            recording: None,
            trimmed: None,
            offset: 0,
            modules: HashMap::new(),
            seen: HashSet::new(),
            python_started: None,
            lacking_text: BTreeMap::new(),
            unwritten: Vec::new(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Follows the same recording under another name.
    pub fn move_to(&mut self, path: PathBuf) {
        self.path = path;
    }

    /// What was recorded, once the file says so.
    pub fn recording(&self) -> Option<&(Source, Process)> {
        self.recording.as_ref()
    }

    /// Names what has been added since the last call, and says whether there was anything.
    pub fn catch_up(&mut self) -> io::Result<bool> {
        // No descriptor is kept between calls: a host program may close those it does not know.
        let Some(mut file) = self.open()? else { return Ok(false) };
        file.seek(SeekFrom::Start(self.offset))?;
        let frames = self.read_new_frames(&file)?;
        drop(file);

        let named = frames
            .iter()
            .filter_map(|frame| self.resolver.resolve(self.modules.get(&frame.module)?, frame.offset).ok());
        let mut names = Names { addresses: named.collect() };
        if let Some(started) = self.python_started {
            let lacking = std::mem::take(&mut self.lacking_text).into_values();
            names
                .addresses
                .extend(lacking.filter_map(|named| self.resolver.with_source_text(named, started)));
        }
        if let Some((source, _)) = self.recording.as_ref().filter(|_| !names.addresses.is_empty()) {
            let chunk = Chunk::Names(names);
            Encoder::default().encode(*source, &chunk, &mut self.unwritten).map_err(io::Error::other)?;
        }
        if !self.unwritten.is_empty()
            && let Some(file) = self.open()?
        {
            vramtrace_store::write::append(&file, &self.unwritten)?;
            self.unwritten = Vec::new();
        }
        Ok(!frames.is_empty())
    }

    /// See [`Resolver::release`].
    pub fn release(&mut self) {
        self.resolver.release();
    }

    /// `None` if the path does not hold this recording, or not yet.
    fn open(&mut self) -> io::Result<Option<File>> {
        if !self.path.is_file() {
            return Ok(None);
        }
        let file = File::options().read(true).append(true).open(&self.path)?;
        let mut reader = match Reader::new((&file).take(FRONT_BYTES)) {
            Ok(reader) => reader.only(&[ChunkKind::Process, ChunkKind::Trimmed]),
            Err(OpenError::Io(error)) => return Err(error),
            Err(_) => return Ok(None),
        };
        let Some(Item::Chunk(source, Chunk::Process(process))) = reader.next().transpose()? else {
            return Ok(None);
        };
        let after_process = reader.offset();
        if self.recording.is_none() {
            self.offset = after_process;
            // Reaches the program's binary while it runs, even after a rebuild took its path.
            self.resolver.search_paths.push(format!("/proc/{}/exe", process.pid).into());
        }
        let (_, known) = self.recording.get_or_insert_with(|| (source, process.clone()));
        if *known != process {
            return Ok(None);
        }
        let trimmed = match reader.next().transpose()? {
            Some(Item::Chunk(_, Chunk::Trimmed(trimmed))) => Some(trimmed),
            _ => None,
        };
        // A file that is trimmed in place says so before it has become shorter.
        if std::mem::replace(&mut self.trimmed, trimmed) != trimmed || file.metadata()?.len() < self.offset {
            // Names that were added while it was being rewritten went to the old file.
            (self.offset, self.seen) = (after_process, HashSet::new());
        }
        Ok(Some(file))
    }

    fn read_new_frames(&mut self, file: &File) -> io::Result<BTreeSet<Frame>> {
        let mut frames = BTreeSet::new();
        let mut reader = Reader::resume(file, self.offset)?.only(&[ChunkKind::Definitions, ChunkKind::Names]);
        self.offset = loop {
            match reader.next().transpose()? {
                Some(Item::Chunk(_, Chunk::Definitions(definitions))) => {
                    self.modules.extend(definitions.modules.into_iter().map(|module| (module.id, module)));
                    let started = definitions
                        .python_started_unix_ns
                        .map(|nanos| UNIX_EPOCH + Duration::from_nanos(nanos));
                    self.python_started = started.or(self.python_started);
                    self.lacking_text.extend(definitions.names.into_iter().map(|named| (named.frame, named)));
                    let all = definitions.stacks.into_iter().flat_map(|stack| stack.frames);
                    frames.extend(all.filter(|frame| self.seen.insert(*frame)));
                }
                Some(Item::Chunk(_, Chunk::Names(names))) => {
                    for named in names.addresses {
                        frames.remove(&named.frame);
                        self.lacking_text.remove(&named.frame);
                        self.seen.insert(named.frame);
                    }
                }
                Some(Item::Damage(damage)) if damage.is_tail => break damage.offset,
                Some(_) => {}
                None => break reader.offset(),
            }
        };
        Ok(frames)
    }
}
