//! The part of an instrumented allocator that is the same for every version of cudarc: it labels
//! allocations and checks budgets. The hooks count its blocks as they count all others.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use vramtrace_format::{Bytes, DeviceIndex, Holding, Place, StackId, Tag};
use vramtrace_recorder::labels::in_force::CalledFrom;
use vramtrace_recorder::labels::tags;
use vramtrace_recorder::{NoFigures, linked, say};
use vramtrace_tally::Tally;
use vramtrace_text::words;

use crate::errors::Unavailable;
use crate::holder::{self, Holder};
use crate::scope::{Entered, Scope};

/// One lock for each device. It is held from the check of a budget until the driver has answered, so
/// that two threads cannot both take the budget's last bytes.
static TURNS: [Mutex<()>; 16] = [const { Mutex::new(()) }; _];

/// The tags and budgets of one allocator.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    tags: Vec<(String, String)>,
    budgets: Vec<(Tag, Bytes)>,
}

/// Permission for one allocation, to be held while calling the driver.
pub(crate) struct Permit {
    _site: CalledFrom,
    _scope: Entered,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Policy {
    pub fn add_tag(&mut self, key: &str, value: impl Display) {
        self.tags.push((key.to_owned(), tags::bounded(value)));
    }

    pub fn set_budget(&mut self, key: &str, value: impl Display, limit: Bytes) {
        let tag = tags::pin(key, value);
        self.budgets.retain(|(other, _)| *other != tag);
        self.budgets.push((tag, limit));
    }

    /// Checks the budgets, and puts the tags, the name and the caller's line in force.
    #[track_caller]
    pub fn permit(&self, name: &str, device: DeviceIndex, size: Bytes) -> Result<Permit, Box<OverBudget>> {
        let with_own_tags =
            self.tags.iter().fold(Scope::current(), |scope, (key, value)| scope.tag(key, value));
        let mut scope = with_own_tags.tag(Tag::NAME, name);
        if let Scope(Some(state)) = &mut scope {
            state.restore_budgeted_tags(|tag| self.budgets.iter().any(|(own, _)| own == tag));
        }
        let budgets = self.budgets_for(&scope);
        let turn = (!budgets.is_empty())
            .then(|| TURNS[device.0 as usize % TURNS.len()].lock().unwrap_or_else(PoisonError::into_inner));
        for (tag, limit) in budgets {
            check(device, tag, *limit, size)?;
        }
        Ok(Permit { _scope: scope.enter(), _site: CalledFrom::new(Location::caller()), _turn: turn })
    }

    fn budgets_for(&self, scope: &Scope) -> Vec<&(Tag, Bytes)> {
        if self.budgets.is_empty() {
            return Vec::new();
        }
        if !linked::is_on() {
            say_budgets_are_off(NoFigures::Off);
            return Vec::new();
        }
        let tags = tags::describe(scope.labels().tags);
        self.budgets.iter().filter(|(tag, _)| tags.contains(tag)).collect()
    }
}

fn check(device: DeviceIndex, tag: &Tag, limit: Bytes, requested: Bytes) -> Result<(), Box<OverBudget>> {
    let place = Place::Device(device);
    let parts_if_over = linked::read_tally(|tally| {
        let figures = tally.tags().find(tag).and_then(|id| tally.find_place(place)?.tag(id));
        let held = figures.map_or(Bytes(0), |figures| figures.live.bytes);
        (requested.0 > 0 && held + requested > limit).then(|| parts_with_tag(tally, place, tag))
    });
    let Ok(Some(parts)) = parts_if_over.map_err(say_budgets_are_off) else { return Ok(()) };
    let lines = linked::lines_from_compiler(&Vec::from_iter(parts.iter().map(|(stack, ..)| *stack)));
    let holders =
        Holder::group(lines.into_iter().zip(parts).map(|(line, (_, name, holding))| (line, name, holding)));
    Err(Box::new(OverBudget {
        key: tag.key.clone(),
        value: tag.value.clone(),
        device: device.0,
        limit_bytes: limit.0,
        held_bytes: holders.iter().map(|holder| holder.bytes).sum(),
        requested_bytes: requested.0,
        holders,
    }))
}

/// The live blocks with `tag`, added up by stack and by the blocks' name.
fn parts_with_tag(tally: &Tally, place: Place, tag: &Tag) -> Vec<(StackId, Option<String>, Holding)> {
    let (tags, id) = (tally.tags(), tally.tags().find(tag));
    let mut parts = HashMap::<_, Holding>::new();
    for block in tally.blocks().filter(|block| block.place == place) {
        if tags.members(block.tags).zip(id).is_some_and(|(members, id)| members.contains(&id)) {
            *parts.entry((block.stack, block.tags)).or_default() += Holding::block(block.size);
        }
    }
    let name = |set| tags.of(set).find(|tag| tag.key == Tag::NAME).map(|tag| tag.value.clone());
    parts.into_iter().map(|((stack, set), holding)| (stack, name(set), holding)).collect()
}

fn say_budgets_are_off(reason: NoFigures) {
    static SAID: [Once; 2] = [const { Once::new() }; _];
    let is_temporary = reason == NoFigures::Busy;
    let what = if is_temporary {
        "an allocation went ahead without a budget check, and later ones may too"
    } else {
        "budgets are not enforced"
    };
    SAID[usize::from(is_temporary)].call_once(|| say(format_args!("{what}: {}", Unavailable::new(reason))));
}

/// An allocation that would have exceeded a tag's budget.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverBudget {
    /// The tag's key.
    pub key: String,
    /// The tag's value.
    pub value: String,
    /// The CUDA ordinal.
    pub device: u32,
    /// The budget.
    pub limit_bytes: u64,
    /// The bytes that the tag's live blocks already held.
    pub held_bytes: u64,
    /// The size of the allocation.
    pub requested_bytes: u64,
    /// Who held those bytes. Blocks that no `Allocator` made have no location, because reading debug
    /// information would stall the caller.
    pub holders: Vec<Holder>,
}

impl std::error::Error for OverBudget {}

impl Display for OverBudget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tag = words::inert(format_args!("{}={}", self.key, self.value));
        let [requested, limit, held] =
            [self.requested_bytes, self.limit_bytes, self.held_bytes].map(holder::exactly);
        write!(
            formatter,
            "{requested} more would exceed the budget of {limit} for {tag} on GPU {}, which holds {held}",
            self.device
        )?;
        formatter.write_str(&holder::list(&self.holders))
    }
}
