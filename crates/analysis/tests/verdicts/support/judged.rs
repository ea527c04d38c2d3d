//! Replays a run, and answers questions about its report. Only this file knows the report's layout.

use vramtrace_analysis::finding::Fact;
use vramtrace_analysis::{
    Doubt, FindingKind, HeapReport, Held, Leak, OutOfMemoryReport, OwnershipRules, Replay, Report, Site,
    Verdict,
};
use vramtrace_format::{Chunk, Item, Place, Source, SubAllocator, SubAllocatorId};

use super::Line;

pub struct Judged(Report);

impl Judged {
    pub fn new(chunks: impl IntoIterator<Item = Chunk>) -> Self {
        let mut replay = Replay::default();
        chunks.into_iter().for_each(|chunk| replay.feed(Item::Chunk(Source::Simulator, chunk)));
        Self(Report::new(&replay.recording().unwrap(), &OwnershipRules::default()))
    }

    pub fn is_complete(&self) -> bool {
        self.0.complete
    }

    /// Most urgent first.
    pub fn kinds(&self) -> Vec<FindingKind> {
        self.0.findings.iter().map(|finding| finding.kind()).collect()
    }

    /// As the JSON has them.
    pub fn kinds_for_scripts(&self) -> Vec<FindingKind> {
        self.0.findings_for_scripts().into_iter().map(|finding| finding.kind()).collect()
    }

    /// The findings that others cover, and that `check` still goes by.
    pub fn folded_kinds(&self) -> Vec<FindingKind> {
        self.0.folded_findings.iter().map(|finding| finding.kind()).collect()
    }

    /// The findings that call for attention: all but the peak and the all-clear.
    pub fn warnings(&self) -> Vec<FindingKind> {
        let is_routine = |kind: &FindingKind| matches!(kind, FindingKind::Peak | FindingKind::NoLeaks);
        self.kinds().into_iter().filter(|kind| !is_routine(kind)).collect()
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.0.findings.iter().map(|finding| &finding.fact)
    }

    pub fn has(&self, kind: FindingKind) -> bool {
        self.kinds().contains(&kind)
    }

    /// The lines that the findings of one kind point at.
    pub fn lines_in(&self, kind: FindingKind) -> Vec<&str> {
        let of_kind = self.0.findings.iter().filter(|finding| finding.kind() == kind);
        of_kind.filter_map(|finding| finding.site()).map(line_of).collect()
    }

    /// Every line that is said to leak, with where its blocks are, sorted by line.
    pub fn growing(&self) -> Vec<(&str, Place)> {
        let in_each = self.0.own_heaps().flat_map(|memory| {
            held(memory).verdicts.growing().map(|leak| (line_of(&leak.site), memory.place()))
        });
        let mut growing: Vec<_> = in_each.collect();
        growing.sort();
        growing
    }

    /// Every line that grows or may, with the doubt about it.
    pub fn suspects(&self) -> Vec<(&str, Option<Doubt>)> {
        let leaks = self.0.own_heaps().flat_map(|memory| &held(memory).verdicts.leaks);
        leaks.map(|leak| (line_of(&leak.site), leak.doubt)).collect()
    }

    /// `None` for a line whose blocks only come and go.
    #[track_caller]
    pub fn verdict(&self, line: Line) -> Option<Verdict> {
        let found = self.0.own_heaps().find_map(|memory| {
            let share = memory.allocating_sites.iter().find(|share| line_of(&share.site) == line)?;
            Some(held(memory).verdicts.of(&share.site))
        });
        found.unwrap_or_else(|| panic!("`{line}` never allocated"))
    }

    /// The evidence for a line that grows, or may.
    #[track_caller]
    pub fn leak(&self, line: Line) -> &Leak {
        let mut leaks = self.0.own_heaps().flat_map(|memory| &held(memory).verdicts.leaks);
        match leaks.find(|leak| line_of(&leak.site) == line) {
            Some(leak) => leak,
            None => panic!("the verdict on `{line}` is {:?}", self.verdict(line)),
        }
    }

    /// The line is neither accused nor cleared, for this reason.
    #[track_caller]
    pub fn assert_in_doubt(&self, line: Line, doubt: Doubt) {
        let leak = self.leak(line);
        assert_eq!((leak.verdict, leak.doubt), (Verdict::Inconclusive, Some(doubt)));
        assert_eq!(leak.seconds_until_full, None);
        assert_eq!(self.growing(), []);
        // Running out of memory takes in the doubt about its cause.
        assert!(
            self.has(FindingKind::Inconclusive) || self.has(FindingKind::OutOfMemory),
            "{:?}",
            self.kinds()
        );
        assert!(!self.has(FindingKind::Leak) && !self.has(FindingKind::NoLeaks), "{:?}", self.kinds());
    }

    /// The line is accused, and no other is.
    #[track_caller]
    pub fn assert_leaks_at(&self, line: Line) {
        let leak = self.leak(line);
        assert_eq!((leak.verdict, leak.doubt), (Verdict::Growing, None));
        assert_eq!(self.growing().len(), 1, "{:?}", self.growing());
        assert_eq!(self.lines_in(FindingKind::Leak), [line]);
        assert!(!self.has(FindingKind::NoLeaks));
    }

    /// The report says that there are no leaks, and warns of nothing else.
    #[track_caller]
    pub fn assert_all_clear(&self) {
        assert_eq!(self.kinds(), [FindingKind::NoLeaks, FindingKind::Peak]);
    }

    pub fn shortages(&self) -> Vec<&OutOfMemoryReport> {
        self.0.own_heaps().flat_map(|memory| &memory.out_of_memory).collect()
    }
}

pub fn line_of(site: &Site) -> &str {
    site.source_text.as_deref().unwrap()
}

pub(super) fn sub_allocator(id: SubAllocatorId, name: &str) -> SubAllocator {
    SubAllocator { id, name: name.to_owned(), ..SubAllocator::default() }
}

fn held(memory: &HeapReport) -> &Held {
    memory.held.as_ref().unwrap()
}
