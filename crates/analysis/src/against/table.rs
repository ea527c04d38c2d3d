//! Builds the table for one GPU.

use vramtrace_estimate::{Component, Expectation};
use vramtrace_format::{Bytes, DeviceIndex};

use super::partition::{self, Group};
use super::{Basis, Line, Meaning, Remark, Row, RowName, excess, overhead};
use crate::diff::difference;
use crate::site_index::SiteIndex;
use crate::{Flaw, HeapName, HeapReport, Held, OwnershipRules, Recording, Report, Site};

#[derive(Clone, Debug, PartialEq)]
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
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub site: Site,
    pub bytes: Bytes,
}

/// What has to be known to read the table.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Died(Refusal),
    /// The recording is not of a whole run.
    CutOff,
    Survived(Refusal),
    /// For a row that has no excess to show them under.
    OnRow(RowName, Vec<Remark>),
    /// Components were told apart by their lifetimes.
    Inferred,
    Budget,
    /// Blocks have the tags of several rows.
    SharedTags,
    NoReadings,
    SeveralGpus,
}

impl Against {
    /// One for each GPU that was used, and whose peak is known.
    pub fn each_gpu(
        recording: &Recording,
        report: &Report,
        rules: &OwnershipRules,
        expectation: &Expectation,
    ) -> Vec<Self> {
        report.gpus().filter_map(|gpu| Self::new(recording, report, rules, gpu, expectation)).collect()
    }

    /// `None` for a place that is no GPU, or whose peak is unknown.
    pub fn new(
        recording: &Recording,
        report: &Report,
        rules: &OwnershipRules,
        memory: &HeapReport,
        expectation: &Expectation,
    ) -> Option<Self> {
        let index = memory.heap.gpu_or_tensors()?;
        let gpu = report.heap_named(&HeapName::Gpu(index))?;
        let memory = if memory.gpu().is_some() { report.leading(gpu) } else { memory };
        let (held, needed) = (memory.held.as_ref()?, memory.needed_bytes()?);
        let place = recording.place(memory.place())?;
        let sites = SiteIndex::new(&recording.catalog, rules);
        let refused = memory
            .fatal_shortage()
            .map(|shortage| Refusal { site: shortage.site.clone(), bytes: shortage.bytes });
        let is_cut_off = |flaw: &Flaw| {
            matches!(
                flaw,
                Flaw::CutShort | Flaw::Joined | Flaw::EventsAfterGapIgnored | Flaw::Unserved { .. }
            )
        };
        let is_lower_bound =
            refused.is_some() || report.exit_code.is_some() || report.flaws.iter().any(is_cut_off);
        let meaning = if is_lower_bound { Meaning::LowerBound } else { Meaning::Demand };
        let table = Table { report, held, expectation, sites: &sites, meaning };

        let groups = partition::groups(&recording.summary.tags, place, held, expectation, &sites);
        let mut components: Vec<_> = groups.iter().flat_map(|group| table.rows(group)).collect();
        components.extend(
            (needed > held.peak.bytes).then(|| {
                Row::new(RowName::Refused, None, Some(needed - held.peak.bytes), Meaning::Demand, 0)
            }),
        );
        // A budget is no miss, so the totals' errors leave out what it has beyond the demand.
        let budgets = components.iter().filter(|row| row.meaning == Meaning::Budget);
        let spare = budgets
            .map(|row| {
                difference(row.estimate_bytes.unwrap_or_default(), row.actual_bytes.unwrap_or_default())
            })
            .fold(0, i64::saturating_add);
        let of_gpu = gpu.held.as_ref()?;
        let mut ledger = overhead::rows(&sites, recording.place(gpu.place())?, of_gpu, expectation);
        if memory.heap.has_tensors_in_slabs() {
            let beside = Row::beside(
                expectation,
                RowName::BesideTensors,
                None,
                Some(of_gpu.peak.bytes - held.peak.bytes),
                Meaning::Demand,
            );
            ledger.insert(0, Row { basis: Some(Basis::Ledger), ..beside });
        }
        let taken = ledger.iter().try_fold(needed, |sum, row| Some(sum + row.actual_bytes?));
        let mut against = Self {
            index,
            requested: Row::new(RowName::Requested, expectation.requested(), Some(needed), meaning, spare),
            total: Row::new(RowName::WholeProcess, expectation.total(), taken, meaning, spare),
            components,
            ledger,
            refused,
            notes: Vec::new(),
        };
        if expectation.total.is_some() && against.total.error_bytes > Some(0) {
            let beside = against.ledger.iter().filter_map(|row| row.actual_bytes).sum();
            against.total.remarks.push(Remark::NotAllocations(beside));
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

    fn notes(&self, report: &Report, memory: &HeapReport, groups: &[Group<'_>]) -> Vec<Note> {
        let cut_off = (self.requested.meaning == Meaning::LowerBound).then_some(Note::CutOff);
        let survived = memory.out_of_memory.iter().filter(|shortage| shortage.recovered);
        let survived = survived
            .map(|shortage| Note::Survived(Refusal { site: shortage.site.clone(), bytes: shortage.bytes }));
        let within_estimate =
            self.components.iter().filter(|row| row.error_bytes <= Some(0) && !row.remarks.is_empty());
        let remarks = within_estimate.map(|row| Note::OnRow(row.name.clone(), row.remarks.clone()));
        let has = |is_so: fn(&Row) -> bool| self.components.iter().any(is_so);
        let others = [
            has(|row| row.basis == Some(Basis::Lifetimes)).then_some(Note::Inferred),
            has(|row| row.meaning == Meaning::Budget).then_some(Note::Budget),
            groups.iter().any(|group| group.has_lent_blocks).then_some(Note::SharedTags),
            self.total.actual_bytes.is_none().then_some(Note::NoReadings),
            (report.devices.iter().filter(|device| device.has_had_blocks()).count() > 1)
                .then_some(Note::SeveralGpus),
        ];
        let ending = self.refused.clone().map(Note::Died).or(cut_off);
        ending.into_iter().chain(survived).chain(remarks).chain(others.into_iter().flatten()).collect()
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
            ..Row::beside(self.expectation, group.name.clone(), estimate, actual, meaning)
        };
        if group.basis.is_none() && group.component.is_none() {
            return vec![Row { remarks: vec![Remark::NoBlockHasTheTag], ..row(None, self.meaning) }];
        }
        let room = |size: Bytes| {
            let tokens = self.expectation.kv_bytes_per_token.and_then(|each| size.0.checked_div(each.0));
            Vec::from_iter(tokens.map(|tokens| Remark::RoomForTokens { bytes: size, tokens }))
        };
        if let Some(in_use) = self.demand(group) {
            let unused = Row::beside(
                self.expectation,
                RowName::UnusedKvBudget,
                None,
                Some(actual - in_use),
                Meaning::Budget,
            );
            return vec![row(Some(in_use), self.meaning), Row { remarks: room(actual), ..unused }];
        }
        if self.is_budget(group) {
            return vec![Row { remarks: room(actual), ..row(Some(actual), Meaning::Budget) }];
        }
        let mut row = row(Some(actual), self.meaning);
        if row.error_bytes > Some(0) {
            let (lines, remark) = excess::lines(group, self.sites);
            (row.lines, row.remarks) = (lines, Vec::from_iter(remark));
        }
        let tags =
            self.held.tags.iter().filter(|tag| group.part.is_some_and(|part| part.subject.covers(&tag.tag)));
        let higher = tags.filter(|tag| tag.peak_bytes > tag.at_peak_bytes).max_by_key(|tag| tag.peak_bytes);
        row.remarks.extend(
            higher.map(|tag| Remark::HigherAtAnotherTime { tag: tag.tag.clone(), bytes: tag.peak_bytes }),
        );
        vec![row]
    }

    /// What a paged cache had in use at most, if its sub-allocators report that for this GPU alone.
    fn demand(&self, group: &Group<'_>) -> Option<Bytes> {
        if group.component != Some(Component::Kv) || group.slabs.is_empty() {
            return None;
        }
        group.slabs.iter().try_fold(group.bytes(), |total, (name, size)| {
            let inner = self.report.heap_named(&HeapName::SubAllocator(Some(name.clone())));
            let inner = inner.filter(|inner| inner.heap.device.is_some())?;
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
