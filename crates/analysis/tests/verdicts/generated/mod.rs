//! Servers and training loops drawn from a model of their behaviour. Every other one has a leak.
//!
//! `VRAMTRACE_TEST_PROGRAMS=1000..3000` draws those seeds, and `--nocapture` shows the totals.

mod leaks;
mod parts;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use vramtrace_analysis::FindingKind::{Leak, NoLeaks};

use self::world::{Cycle, World};
use crate::support::Judged;

const DEFAULT_SEEDS: Range<u32> = 0..312;
const FULL_DRAW: usize = 1000;
const LEAKS_PER_WRONG_LINE: u32 = 160;
const MIN_DECIDED_SHARE: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Right,
    Undecided,
    /// A leaking program was not cleared, but a healthy line was accused or the leaking one was not named.
    WrongLine,
    Wrong,
}

struct Drawn {
    /// The kind of leak, or `healthy`.
    truth: &'static str,
    description: String,
    judged: Judged,
}

fn draw(seed: u32, hides_launches: bool) -> Drawn {
    let mut world = World::draw(seed);
    world.run.hides_launches = hides_launches;
    let choices = if world.outline.cycle == Cycle::Training { parts::OF_TRAINING } else { parts::OF_SERVERS };
    let mut chosen: Vec<_> = choices.iter().filter(|_| world.random.chance(0.3)).collect();
    let leak = (seed % 2 == 1).then(|| &leaks::ALL[seed as usize / 2 % leaks::ALL.len()]);
    if leak.is_some_and(|(name, _)| *name == "first_kind_of_work") {
        world.outline.turns_at = Some(world.random.real(0.25, 0.8));
    }
    chosen.extend(leak);
    let names: Vec<_> = chosen.iter().map(|(name, _)| name).collect();
    let description = format!("{} requests, {names:?}, {:?}", world.requests, world.outline);
    let parts = chosen.iter().map(|(_, make)| make(&world)).collect();
    Drawn { truth: leak.map_or("healthy", |(name, _)| name), description, judged: world.play(parts) }
}

impl Drawn {
    fn outcome(&self) -> Outcome {
        let (judged, leaks) = (&self.judged, self.truth != "healthy");
        match () {
            _ if judged.has(if leaks { NoLeaks } else { Leak }) => Outcome::Wrong,
            _ if judged.growing().iter().any(|(line, _)| *line != "leak") => Outcome::WrongLine,
            _ if leaks && !judged.suspects().iter().any(|(line, _)| *line == "leak") => Outcome::WrongLine,
            _ if judged.has(if leaks { Leak } else { NoLeaks }) => Outcome::Right,
            _ => Outcome::Undecided,
        }
    }
}

/// The share of the healthy programs that were decided, and of the leaking ones.
fn judge_all(seeds: impl Iterator<Item = u32>, hides_launches: bool) -> [f64; 2] {
    let (mut counts, mut mistakes) = (BTreeMap::<&str, [u32; 4]>::new(), Vec::new());
    for seed in seeds {
        let drawn = draw(seed, hides_launches);
        let (outcome, judged) = (drawn.outcome(), &drawn.judged);
        counts.entry(drawn.truth).or_default()[outcome as usize] += 1;
        let line = format!(
            "seed {seed}, {}: {:?} {:?}\n    {}",
            drawn.truth,
            judged.suspects(),
            judged.kinds(),
            drawn.description
        );
        match outcome {
            Outcome::Right => {}
            Outcome::Undecided => println!("undecided: {line}"),
            Outcome::WrongLine => println!("wrong line: {line}"),
            Outcome::Wrong => mistakes.push(line),
        }
    }
    let mut leaking = [0; 4];
    for (_, of_kind) in counts.iter().filter(|(truth, _)| **truth != "healthy") {
        leaking = std::array::from_fn(|outcome| leaking[outcome] + of_kind[outcome]);
    }
    for (truth, [right, undecided, wrong_line, wrong]) in counts.iter().chain([(&"all leaking", &leaking)]) {
        println!(
            "{truth:>20}: {right:>4} right, {undecided:>4} undecided, {wrong_line:>2} at a wrong line, {wrong:>2} wrong"
        );
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
    assert!(leaking[Outcome::WrongLine as usize] <= leaking.iter().sum::<u32>() / LEAKS_PER_WRONG_LINE);
    [counts["healthy"], leaking].map(|counts| f64::from(counts[0]) / f64::from(counts.iter().sum::<u32>()))
}

fn seeds() -> Range<u32> {
    let Ok(range) = std::env::var("VRAMTRACE_TEST_PROGRAMS") else { return DEFAULT_SEEDS };
    let (from, to) = range.split_once("..").expect("VRAMTRACE_TEST_PROGRAMS is a range, such as 0..500");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn none_is_misjudged_and_most_are_decided() {
    let decided = judge_all(seeds(), false);
    // A small draw falls short by chance, so it is allowed one standard error.
    let each = seeds().len() as f64 / 2.0;
    let allowance = if seeds().len() < FULL_DRAW {
        (MIN_DECIDED_SHARE * (1.0 - MIN_DECIDED_SHARE) / each).sqrt()
    } else {
        0.0
    };
    assert!(decided.iter().all(|share| *share >= MIN_DECIDED_SHARE - allowance), "{decided:?}");
}

/// In each, a leak begins or ends together with a reload or a turn to other work.
#[test]
fn leaks_that_coincide_with_new_work_are_no_warm_up() {
    for seed in [6455, 600_833, 600_893, 603_571, 700_135] {
        assert_eq!(draw(seed, false).outcome(), Outcome::Undecided, "seed {seed}");
    }
}

#[test]
fn a_buffer_whose_doublings_share_windows_is_not_cleared() {
    for seed in [1_200_279, 1_200_617] {
        assert_eq!(draw(seed, false).outcome(), Outcome::Undecided, "seed {seed}");
    }
}

#[test]
fn a_free_list_whose_traffic_rose_and_then_ended_is_no_leak() {
    assert_eq!(draw(900_138, false).outcome(), Outcome::Undecided);
}

#[test]
fn none_is_misjudged_where_launches_are_not_counted() {
    let decided = judge_all(seeds().filter(|seed| seed % 6 < 2), true);
    assert!(decided.iter().all(|share| *share >= 0.5), "{decided:?}");
}

/// Each keeps a block for every layer, as a KV cache does, and a training step keeps more.
#[test]
fn one_step_is_neither_accused_nor_cleared() {
    let mut mistakes = Vec::new();
    for seed in seeds() {
        let mut world = World::draw(seed);
        (world.requests, world.layers) = (1, world.random.between(12, 126));
        (world.outline.reloads, world.outline.keeps_keys) = (0, true);
        if !matches!(world.outline.cycle, Cycle::Training | Cycle::Inference) {
            continue;
        }
        let description = format!("seed {seed}, {} layers, {:?}", world.layers, world.outline);
        let judged = world.play(Vec::new());
        if judged.has(Leak) || judged.has(NoLeaks) {
            mistakes.push(format!("{:?} {:?}: {description}", judged.kinds(), judged.suspects()));
        }
    }
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}
