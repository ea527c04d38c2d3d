//! Puts recordings that overlap in time on one clock.

use vramtrace_format::Nanos;

use crate::replay::Extent;
use crate::{MissingMoment, Recording, When};

pub struct Rank {
    pub recording: Recording,
    /// How long after the start of the job it began. `None` if it is not part of the job.
    pub offset: Option<Nanos>,
}

/// Replays `count` recordings, with the state of each at `moment`. `replay` gets a position and the
/// moments to look out for. It is called again for a rank that began late, as a time is on the job's clock.
pub fn ranks<E>(
    count: usize,
    moment: Option<&When>,
    mut replay: impl FnMut(usize, Option<When>) -> Result<Recording, E>,
) -> Result<Vec<Rank>, E> {
    let recordings: Vec<_> =
        (0..count).map(|rank| replay(rank, moment.cloned())).collect::<Result<_, E>>()?;
    let offsets = offsets(&recordings.iter().map(Recording::extent).collect::<Vec<_>>());
    let align = |(rank, (mut recording, offset)): (usize, (Recording, Option<Nanos>))| {
        if let (Some(asked @ &When::Time { at, has_unit }), Some(offset @ Nanos(1..))) = (moment, offset) {
            recording = replay(rank, (at >= offset).then_some(When::Time { at: at - offset, has_unit }))?;
            recording.moments.iter_mut().for_each(|(when, _)| when.clone_from(asked));
        }
        recording.align(offset);
        Ok(Rank { recording, offset })
    };
    recordings.into_iter().zip(offsets).enumerate().map(align).collect()
}

/// A moment has to be in at least one of the job's recordings, and in each of the others. The error has
/// the position of the first that lacks it.
pub fn require(ranks: &[Rank], when: &When) -> Result<(), (usize, MissingMoment)> {
    let is_in_job = ranks.iter().any(|rank| rank.offset.is_some() && !rank.recording.moments.is_empty());
    let mut needed = ranks.iter().enumerate().filter(|(_, rank)| rank.offset.is_none() || !is_in_job);
    needed
        .try_for_each(|(position, rank)| rank.recording.require(when).map_err(|missing| (position, missing)))
}

/// How long after the start of the job each began. The job is the largest group that overlaps in
/// time, and the others have `None`.
pub fn offsets(extents: &[Option<Extent>]) -> Vec<Option<Nanos>> {
    let mut sorted: Vec<_> =
        extents.iter().flatten().map(|(start, length)| (*start, start.saturating_add(length.0))).collect();
    sorted.sort_unstable();
    let mut groups = Vec::<(usize, u64, u64)>::new();
    for (start, end) in sorted {
        match groups.last_mut().filter(|(_, _, until)| start <= *until) {
            Some((count, _, until)) => (*count, *until) = (*count + 1, end.max(*until)),
            None => groups.push((1, start, end)),
        }
    }
    let job = groups.into_iter().filter(|(count, ..)| *count > 1).max();
    let offset = |(start, _): Extent| {
        job.filter(|(_, from, until)| (*from..=*until).contains(&start))
            .map(|(_, from, _)| Nanos(start - from))
    };
    extents.iter().map(|extent| extent.and_then(offset)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_recordings_that_overlap_share_a_clock() {
        let extents = [Some((105, Nanos(10))), Some((100, Nanos(6))), None, Some((50, Nanos(10)))];
        assert_eq!(offsets(&extents), [Some(Nanos(5)), Some(Nanos(0)), None, None]);
        let two_runs = [0, 1, 2, 100, 101].map(|start| Some((start, Nanos(10))));
        assert_eq!(offsets(&two_runs), [Some(Nanos(0)), Some(Nanos(1)), Some(Nanos(2)), None, None]);
    }
}
