//! An estimate beside a GPU's peak, by component, with the lines that make up the excess.

mod excess;
mod lifetimes;
mod overhead;
mod partition;

use serde::Serialize;
use vramtrace_estimate::{Component, Expectation};
use vramtrace_format::{Bytes, DeviceIndex, Tag};
use vramtrace_text::words::{bytes, count, percent, signed_bytes};

pub use excess::Line;

use crate::diff::difference;
use crate::site_index::SiteIndex;
use crate::{Flaw, Held, MemoryReport, OwnershipRules, Recording, Report, Site};
use partition::Group;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Against {
    pub index: DeviceIndex,
    /// They add up to `requested`.
    pub components: Vec<Row>,
    pub requested: Row,
    /// What the process took beside its allocations. With `requested`, they add up to `total`.
    pub ledger: Vec<Row>,
    pub total: Row,
    /// The request that the program did not get past.
    pub refused: Option<Refusal>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    pub name: String,
    pub component: Option<Component>,
    pub estimate_bytes: Option<Bytes>,
    pub actual_bytes: Option<Bytes>,
    /// The actual less the estimate. `None` if that would say nothing.
    pub error_bytes: Option<i64>,
    pub meaning: Meaning,
    pub basis: Option<Basis>,
    /// Where the excess is, if there is one.
    pub lines: Vec<Line>,
    pub remark: Option<String>,
}

/// What a row's actual figure is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    #[default]
    Demand,
    /// The run ended before it had all that it wanted.
    LowerBound,
    /// What an engine set aside, whatever it went on to need.
    Budget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Tags,
    Lifetimes,
    Ledger,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Refusal {
    #[serde(flatten)]
    pub site: Site,
    pub bytes: Bytes,
}

impl Against {
    /// `None` for a place that is no GPU, or whose peak is unknown.
    pub fn new(
        recording: &Recording,
        report: &Report,
        rules: &OwnershipRules,
        memory: &MemoryReport,
        expectation: &Expectation,
    ) -> Option<Self> {
        let (index, held, needed) = (memory.index?, memory.held.as_ref()?, memory.needed_bytes()?);
        let place = recording.summary.places.iter().find(|place| place.place == memory.place)?;
        let sites = SiteIndex::new(&recording.catalog, rules);
        let refused = memory
            .fatal_shortage()
            .map(|shortage| Refusal { site: shortage.site.clone(), bytes: shortage.bytes });
        let is_cut_off = |flaw: &Flaw| {
            matches!(flaw, Flaw::CutShort | Flaw::EventsAfterGapIgnored | Flaw::Unserved { .. })
        };
        let is_lower_bound =
            refused.is_some() || report.exit_code.is_some() || report.flaws.iter().any(is_cut_off);
        let meaning = if is_lower_bound { Meaning::LowerBound } else { Meaning::Demand };
        let table = Table { report, held, expectation, sites: &sites, meaning };

        let groups = partition::groups(&recording.summary.tags, place, held, expectation, &sites);
        let mut components: Vec<_> = groups.iter().flat_map(|group| table.rows(group)).collect();
        components.extend((needed > held.peak.bytes).then(|| Row {
            name: "refused, above the peak".to_owned(),
            actual_bytes: Some(needed - held.peak.bytes),
            ..Row::default()
        }));
        // A budget is no miss, so the totals' errors leave out what it has beyond the demand.
        let budgets = components.iter().filter(|row| row.meaning == Meaning::Budget);
        let spare = budgets
            .map(|row| {
                difference(row.estimate_bytes.unwrap_or_default(), row.actual_bytes.unwrap_or_default())
            })
            .fold(0, i64::saturating_add);
        let ledger = overhead::rows(&sites, place, held, expectation);
        let taken = ledger.iter().try_fold(needed, |sum, row| Some(sum + row.actual_bytes?));
        let mut against = Self {
            index,
            requested: Row::new("requested", expectation.requested(), Some(needed), meaning, spare),
            total: Row::new("the whole process", expectation.total(), taken, meaning, spare),
            components,
            ledger,
            refused,
            notes: Vec::new(),
        };
        if expectation.total.is_some() && against.total.error_bytes > Some(0) {
            let beside = bytes(against.ledger.iter().filter_map(|row| row.actual_bytes).sum());
            against.total.remark =
                Some(format!("{beside} of the whole is not allocations. The rest is at these lines."));
            against.total.lines = held.peak_sites.iter().map(|share| Line::new(share, None)).collect();
        }
        against.notes = against.notes(report, memory, &groups);
        Some(against)
    }

    /// The rows that are above their estimate, by most first.
    pub fn excess(&self) -> Vec<&Row> {
        let whole = Some(&self.total).filter(|total| !total.lines.is_empty());
        let mut rows: Vec<_> = self
            .components
            .iter()
            .chain(&self.ledger)
            .chain(whole)
            .filter(|row| row.error_bytes > Some(0))
            .collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.error_bytes));
        rows
    }

    /// In the order in which they are shown, each with whether it is a sum.
    pub fn rows(&self) -> impl Iterator<Item = (&Row, bool)> {
        let [components, ledger] =
            [&self.components, &self.ledger].map(|rows| rows.iter().map(|row| (row, false)));
        components.chain([(&self.requested, true)]).chain(ledger).chain([(&self.total, true)])
    }

    fn notes(&self, report: &Report, memory: &MemoryReport, groups: &[Group<'_>]) -> Vec<String> {
        let died = self.refused.as_ref().map(|Refusal { site, bytes: size }| {
            format!(
                "The run died out of memory: {} asked for {} more. So its figures are lower bounds, and one that is \
                 below its estimate shows nothing.",
                site.label(),
                bytes(*size)
            )
        });
        let cut_off = (self.requested.meaning == Meaning::LowerBound)
            .then(|| "The recording is not of a whole run, so its figures are lower bounds.".to_owned());
        let has = |is_so: fn(&Row) -> bool| self.components.iter().any(is_so);
        let others = [
            (
                has(|row| row.basis == Some(Basis::Lifetimes)),
                "Where there are no tags, components are inferred from when blocks came and went, and may be mixed up. \
                 Tag them as weights, kv and activations to be sure.",
            ),
            (
                has(|row| row.meaning == Meaning::Budget),
                "A paged or preallocated KV cache is a budget and not a demand, so the errors leave out its spare room.",
            ),
            (
                groups.iter().any(|group| group.has_lent_blocks),
                "A block with the tags of several rows counts in the first.",
            ),
            (
                self.total.actual_bytes.is_none(),
                "Without readings, what the process took beside its allocations is unknown.",
            ),
            (
                report.devices.iter().filter(|device| device.has_had_blocks()).count() > 1,
                "The program used several GPUs, and the whole estimate is set beside each.",
            ),
        ];
        let others = others.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        let within_estimate = self.components.iter().filter(|row| row.error_bytes <= Some(0));
        let remarks =
            within_estimate.filter_map(|row| Some(format!("{}: {}", row.name, row.remark.as_ref()?)));
        let survived = memory.out_of_memory.iter().filter(|shortage| shortage.recovered).map(|shortage| {
            format!(
                "{} was refused {}, and the program went on. That is in no figure.",
                shortage.site.label(),
                bytes(shortage.bytes)
            )
        });
        died.or(cut_off).into_iter().chain(survived).chain(remarks).chain(others).collect()
    }
}

impl Row {
    /// `spare` is the part of `actual` that is no miss.
    fn new(name: &str, estimate: Option<Bytes>, actual: Option<Bytes>, meaning: Meaning, spare: i64) -> Self {
        let error =
            estimate.zip(actual).map(|(estimate, actual)| difference(estimate, actual).saturating_sub(spare));
        let error_bytes = error.filter(|error| match meaning {
            Meaning::Demand => true,
            Meaning::LowerBound => *error > 0,
            Meaning::Budget => false,
        });
        Self {
            name: name.to_owned(),
            estimate_bytes: estimate,
            actual_bytes: actual,
            error_bytes,
            meaning,
            ..Self::default()
        }
    }

    /// For something that `expectation` may not name.
    fn beside(
        expectation: &Expectation,
        name: &str,
        estimate: Option<Bytes>,
        actual: Option<Bytes>,
        meaning: Meaning,
    ) -> Self {
        let implied = estimate.or(expectation.lists_everything().then_some(Bytes(0)));
        Self { estimate_bytes: estimate, ..Self::new(name, implied, actual, meaning, 0) }
    }

    /// The estimate, the actual figure and the error, as every front end spells them.
    pub fn cells(&self) -> [String; 3] {
        let at_least = if self.meaning == Meaning::LowerBound { "≥ " } else { "" };
        let error = match (self.error_bytes, self.estimate_bytes.filter(|estimate| estimate.0 > 0)) {
            (None, _) if self.meaning == Meaning::Budget => "a budget".to_owned(),
            (None, Some(_)) => "unknown".to_owned(),
            (None, None) => String::new(),
            (Some(0), _) => "none".to_owned(),
            (Some(error), None) => format!("{at_least}{}", signed_bytes(error)),
            (Some(error), Some(estimate)) => {
                format!(
                    "{at_least}{} ({})",
                    signed_bytes(error),
                    percent(Bytes(error.unsigned_abs()), estimate)
                )
            }
        };
        let actual =
            self.actual_bytes.map_or("unknown".to_owned(), |actual| format!("{at_least}{}", bytes(actual)));
        [self.estimate_bytes.map_or("-".to_owned(), bytes), actual, error]
    }

    pub fn excess_title(&self) -> String {
        let [_, _, error] = self.cells();
        format!("Excess in {}: {error}", self.name)
    }

    pub fn basis_label(&self) -> &'static str {
        match self.basis {
            Some(Basis::Tags) => "tagged",
            Some(Basis::Lifetimes) => "inferred",
            Some(Basis::Ledger) | None => "",
        }
    }
}

struct Table<'a> {
    report: &'a Report,
    held: &'a Held,
    expectation: &'a Expectation,
    sites: &'a SiteIndex<'a>,
    meaning: Meaning,
}

impl Table<'_> {
    /// One, and another for the unused part of a paged cache.
    fn rows(&self, group: &Group<'_>) -> Vec<Row> {
        let (estimate, actual) = (group.part.map(|part| part.bytes), group.bytes());
        let row = |actual, meaning| Row {
            component: group.component,
            basis: group.basis,
            ..Row::beside(self.expectation, &group.name, estimate, actual, meaning)
        };
        if group.basis.is_none() && group.component.is_none() {
            return vec![Row {
                remark: Some("No block has this tag.".to_owned()),
                ..row(None, self.meaning)
            }];
        }
        let room = |size: Bytes| {
            let tokens = size.0.checked_div(self.expectation.kv_bytes_per_token?.0)?;
            Some(format!("Its {} have room for {} tokens.", bytes(size), count(tokens)))
        };
        if let Some(in_use) = self.demand(group) {
            let unused = Row::beside(
                self.expectation,
                "KV budget, unused",
                None,
                Some(actual - in_use),
                Meaning::Budget,
            );
            return vec![row(Some(in_use), self.meaning), Row { remark: room(actual), ..unused }];
        }
        if self.is_budget(group) {
            return vec![Row { remark: room(actual), ..row(Some(actual), Meaning::Budget) }];
        }
        let mut row = row(Some(actual), self.meaning);
        if row.error_bytes > Some(0) {
            (row.lines, row.remark) = excess::lines(group, self.sites);
        }
        let tags =
            self.held.tags.iter().filter(|tag| group.part.is_some_and(|part| part.subject.covers(&tag.tag)));
        let higher = tags.filter(|tag| tag.peak_bytes > tag.at_peak_bytes).max_by_key(|tag| tag.peak_bytes);
        let elsewhere =
            higher.map(|tag| format!("At another time, {} held {}.", tag.tag, bytes(tag.peak_bytes)));
        row.remark =
            row.remark.into_iter().chain(elsewhere).reduce(|first, second| format!("{first} {second}"));
        vec![row]
    }

    /// What a paged cache had in use at most, if its sub-allocators report that for this GPU alone.
    fn demand(&self, group: &Group<'_>) -> Option<Bytes> {
        if group.component != Some(Component::Kv) || group.slabs.is_empty() {
            return None;
        }
        group.slabs.iter().try_fold(group.bytes(), |total, (name, size)| {
            let has_slab = |held: &&Held| held.tags.iter().any(|tag| tag.tag == Tag::new(Tag::SLAB, name));
            let gpus = self.report.devices.iter().flat_map(|device| &device.held).filter(has_slab).count();
            let inner = self
                .report
                .sub_allocators
                .iter()
                .find(|inner| gpus == 1 && inner.name.as_ref() == Some(name))?;
            Some(total - *size + inner.held.as_ref()?.peak.bytes.min(*size))
        })
    }

    /// Without slabs to go by: it was there before the work, and is larger than a wider type explains.
    fn is_budget(&self, group: &Group<'_>) -> bool {
        let is_roomy =
            group.part.is_some_and(|part| group.bytes() > part.bytes) && excess::multiple(group).is_none();
        let is_set_aside = self.expectation.is_from_model && group.is_loaded && is_roomy;
        group.component == Some(Component::Kv) && (!group.slabs.is_empty() || is_set_aside)
    }
}
