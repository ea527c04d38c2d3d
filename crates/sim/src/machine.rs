//! The simulated GPUs, and their memory as several processes share it.
//!
//! A machine is a folder. Each process keeps its usage of each card in a file there, and holds a lock
//! on that file for as long as it lives. A file that nobody has locked is a dead process's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::cancel::NoCancel;
use crate::conditions::Conditions;
use crate::shares::{ShareList, Shares};

const CAPACITIES_VARIABLE: &str = "VRAMTRACE_SIM_GPUS";
const FOLDER_VARIABLE: &str = "VRAMTRACE_SIM_MACHINE";
const DEFAULT_CAPACITIES: [u64; 2] = [80 << 30; 2];
const MAX_GPUS: usize = 16;

/// A GPU's position in the machine, which `CUDA_VISIBLE_DEVICES` does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Card(pub usize);

impl Card {
    pub fn pci_bus(self) -> u32 {
        self.0 as u32 + 0x10
    }

    pub fn uuid(self) -> [u8; 16] {
        let mut uuid = *b"vramtrace-sim-\0\0";
        uuid[15] = self.0 as u8;
        uuid
    }

    pub fn uuid_text(self) -> String {
        let hex = format!("{:032x}", u128::from_be_bytes(self.uuid()));
        format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

#[derive(Clone, Copy)]
struct Size {
    total: u64,
    /// What the driver keeps for itself.
    reserved: u64,
}

/// One process's bytes on one card.
#[derive(Clone, Copy, Default)]
struct Held {
    fixed: u64,
    /// Managed memory that has been used on the card. It has only the room that nothing else needs.
    managed: u64,
}

impl Size {
    /// The driver keeps 256 MiB, as on a T4, and less of a tiny card.
    fn usual(total: u64) -> Self {
        Self { total, reserved: (total >> 26).min(256) << 20 }
    }

    /// `TOTAL` or `TOTAL:RESERVED`.
    fn parse(text: &str) -> Option<Self> {
        let number = |text: &str| text.trim().parse().ok();
        let size = match text.split_once(':') {
            Some((total, reserved)) => Self { total: number(total)?, reserved: number(reserved)? },
            None => Self::usual(number(text)?),
        };
        (size.reserved <= size.total).then_some(size)
    }
}

pub struct Machine {
    capacities: Vec<Size>,
    /// This process's, on each card.
    own: Vec<Held>,
    /// `None` if the process has the machine to itself.
    shared: Option<Shared>,
    shares: ShareList,
}

struct Shared {
    folder: PathBuf,
    usages: Vec<Usage>,
}

/// This process's files for one card.
struct Usage {
    card: Card,
    path: PathBuf,
    file: File,
    /// Stands for `/dev/nvidiaN`, which a process keeps open and its children inherit.
    _device_file: File,
}

impl Machine {
    pub fn from_environment() -> io::Result<Self> {
        let capacities = match std::env::var(CAPACITIES_VARIABLE) {
            Ok(text) => parse_sizes(&text).filter(|list| list.len() <= MAX_GPUS).ok_or_else(|| {
                io::Error::other(format!(
                    "{CAPACITIES_VARIABLE} must be up to {MAX_GPUS} sizes in bytes, with commas"
                ))
            })?,
            Err(_) => DEFAULT_CAPACITIES.map(Size::usual).to_vec(),
        };
        Self::open(capacities, std::env::var_os(FOLDER_VARIABLE).as_deref().map(Path::new))
    }

    /// The first process on a machine decides its `capacities`.
    fn open(mut capacities: Vec<Size>, folder: Option<&Path>) -> io::Result<Self> {
        let shared = folder.map(|folder| {
            let _no_cancel = NoCancel::new();
            fs::create_dir_all(folder)?;
            let _turn = take_turn(folder)?;
            let cards = folder.join("gpus");
            match fs::read_to_string(&cards).ok().and_then(|text| parse_sizes(&text)) {
                Some(existing) => capacities = existing,
                None => {
                    let sizes = capacities.iter().map(|size| format!("{}:{}", size.total, size.reserved));
                    fs::write(cards, sizes.collect::<Vec<_>>().join(","))?
                }
            }
            io::Result::Ok(Shared { folder: folder.to_owned(), usages: Vec::new() })
        });
        let shared = shared.transpose()?;
        Ok(Self {
            own: vec![Held::default(); capacities.len()],
            capacities,
            shared,
            shares: ShareList::default(),
        })
    }

    /// The cards that `CUDA_VISIBLE_DEVICES` leaves, in its order, up to its first bad entry.
    pub fn visible_cards(&self, filter: Option<&str>) -> Vec<Card> {
        let cards = (0..self.capacities.len()).map(Card);
        let Some(filter) = filter else { return cards.collect() };
        let named = |entry: &str| {
            let by_uuid = |card: &Card| entry.starts_with("GPU-") && card.uuid_text().starts_with(entry);
            cards.clone().find(|card| entry.parse() == Ok(card.0) || by_uuid(card))
        };
        filter.split(',').map(str::trim).map_while(named).collect()
    }

    pub fn driver_reserved(&self, card: Card) -> u64 {
        self.capacities[card.0].reserved
    }

    /// What programs can use.
    pub fn capacity(&self, card: Card) -> u64 {
        self.capacities[card.0].total - self.driver_reserved(card)
    }

    pub fn conditions(&self, card: Card) -> Conditions {
        let _no_cancel = NoCancel::new();
        let path = self.shared.as_ref().map(|shared| shared.folder.join(format!("gpu{}.json", card.0)));
        let json = path.and_then(|path| fs::read(path).ok()).filter(|json| !json.is_empty());
        let parsed = json.map(|json| {
            serde_json::from_slice(&json)
                .inspect_err(|error| eprintln!("vramtrace simulator: gpu{}.json: {error}", card.0))
        });
        parsed.and_then(Result::ok).unwrap_or_default()
    }

    /// The ID and the bytes of each process that has any on the card.
    pub fn processes(&self, card: Card) -> Vec<(u32, u64)> {
        let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
        let mut processes =
            self.shared.as_ref().map_or(Vec::new(), |shared| shared.others(card, &shared.files()));
        processes.push((std::process::id(), self.own[card.0]));
        let mut processes: Vec<_> = processes.into_iter().map(|(pid, held)| (pid, held.fixed)).collect();
        processes.retain(|(_, bytes)| *bytes > 0);
        processes.sort();
        processes
    }

    pub fn free_bytes(&self, card: Card) -> u64 {
        let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
        let all = self.held_in_turn(card);
        self.capacity(card).saturating_sub(all.fixed).saturating_sub(all.managed)
    }

    /// False if the card has no room.
    #[must_use]
    pub fn reserve(&mut self, card: Card, bytes: u64) -> bool {
        if bytes == 0 {
            return true;
        }
        let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
        let fits = bytes <= self.capacity(card).saturating_sub(self.held_in_turn(card).fixed);
        if fits {
            self.change_own(card, |own| own.fixed += bytes);
        }
        fits
    }

    pub fn release(&mut self, card: Card, bytes: u64) {
        if bytes > 0 {
            let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
            self.change_own(card, |own| own.fixed -= bytes);
        }
    }

    pub fn change_managed(&mut self, card: Card, change: impl FnOnce(u64) -> u64) {
        let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
        self.change_own(card, |own| own.managed = change(own.managed));
    }

    /// Makes or removes a file that stands for one in `/dev`.
    pub fn set_device_file(&self, name: &str, exists: bool) {
        let _no_cancel = NoCancel::new();
        if let Some(path) = self.shared.as_ref().map(|shared| shared.folder.join(name)) {
            let _ = if exists { File::create(path).map(drop) } else { fs::remove_file(path) };
        }
    }

    /// Changes the list of the blocks that this process exports and imports.
    pub fn share(&mut self, change: impl FnOnce(&mut Shares)) {
        change(&mut self.shares.own);
        if let Some(Shared { folder, .. }) = &self.shared {
            let _turn = take_turn(folder);
            let _ = self.shares.publish(folder);
        }
    }

    /// What is on the card only because it is imported. It counts for no process.
    pub fn stranded_bytes(&self, card: Card) -> u64 {
        let _turn = self.shared.as_ref().map(|shared| take_turn(&shared.folder));
        self.shares.stranded(card.0, &self.shared.as_ref().map_or(Vec::new(), Shared::files))
    }

    /// By all processes, and by none.
    fn held_in_turn(&self, card: Card) -> Held {
        let files = self.shared.as_ref().map_or(Vec::new(), Shared::files);
        let others = self.shared.iter().flat_map(|shared| shared.others(card, &files));
        let stranded = Held { fixed: self.shares.stranded(card.0, &files), managed: 0 };
        others.map(|(_, held)| held).chain([stranded]).fold(self.own[card.0], |sum, held| Held {
            fixed: sum.fixed.saturating_add(held.fixed),
            managed: sum.managed.saturating_add(held.managed),
        })
    }

    fn change_own(&mut self, card: Card, change: impl FnOnce(&mut Held)) {
        change(&mut self.own[card.0]);
        // A machine whose folder has gone goes on as a private one.
        let _ = self.shared.as_mut().map(|shared| shared.publish(card, self.own[card.0]));
    }
}

impl Shared {
    fn publish(&mut self, card: Card, held: Held) -> io::Result<()> {
        if self.usage(card).is_none() {
            self.usages.push(Usage::create(&self.folder, card)?);
        }
        let bytes = [held.fixed, held.managed].map(u64::to_le_bytes);
        self.usage(card).map_or(Ok(()), |usage| usage.file.write_all_at(bytes.as_flattened(), 0))
    }

    fn usage(&self, card: Card) -> Option<&Usage> {
        self.usages.iter().find(|usage| usage.card == card)
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    fn others(&self, card: Card, files: &[PathBuf]) -> Vec<(u32, Held)> {
        let (ending, own) = (Usage::ending(card), self.usage(card).map(|usage| &usage.path));
        let used = |path: &PathBuf| {
            let pid = path.file_name()?.to_str()?.strip_suffix(&ending)?.split('-').next()?.parse().ok()?;
            let file = File::open(path).ok()?;
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                let _ = fs::remove_file(path);
                return None;
            }
            let mut bytes = [[0; 8]; 2];
            file.read_exact_at(bytes.as_flattened_mut(), 0).ok()?;
            let [fixed, managed] = bytes.map(u64::from_le_bytes);
            Some((pid, Held { fixed, managed }))
        };
        files.iter().filter(|path| Some(*path) != own).filter_map(used).collect()
    }
}

impl Usage {
    fn ending(card: Card) -> String {
        format!(".usage{}", card.0)
    }

    fn create(folder: &Path, card: Card) -> io::Result<Self> {
        let _device_file = File::create(folder.join(format!("nvidia{}", card.0)))?;
        for attempt in 0.. {
            let path = folder.join(format!("{}-{attempt}{}", std::process::id(), Self::ending(card)));
            match File::create_new(&path) {
                Ok(file) => return file.lock().map(|()| Self { card, path, file, _device_file }),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

/// Keeps other processes out of the machine until it is dropped.
struct Turn {
    folder: File,
    _no_cancel: NoCancel,
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not do: a child forked meanwhile shares the lock.
        let _ = self.folder.unlock();
    }
}

fn take_turn(folder: &Path) -> io::Result<Turn> {
    let _no_cancel = NoCancel::new();
    let folder = File::open(folder)?;
    folder.lock().map(|()| Turn { folder, _no_cancel })
}

fn parse_sizes(text: &str) -> Option<Vec<Size>> {
    text.split(',').map(Size::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbour_holds_its_memory_until_it_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let mut first = Machine::open(parse_sizes("100,60:10").unwrap(), Some(folder.path())).unwrap();
        let mut second = Machine::open(vec![Size::usual(7)], Some(folder.path())).unwrap();
        assert!(first.reserve(Card(1), 30));
        assert!(!second.reserve(Card(1), 21));
        assert!(second.reserve(Card(1), 20));
        assert_eq!((first.free_bytes(Card(0)), first.free_bytes(Card(1))), (100, 0));
        drop(first);
        assert_eq!(second.free_bytes(Card(1)), 30);
    }

    #[test]
    fn visible_devices_are_named_by_index_or_uuid() {
        let machine = Machine::open(vec![Size::usual(1); 3], None).unwrap();
        let filter = format!("2, {},9,1", Card(0).uuid_text());
        assert_eq!(machine.visible_cards(Some(&filter)), [Card(2), Card(0)]);
        assert_eq!(machine.visible_cards(Some("")), []);
    }
}
