//! The parts of a prediction, and why there is none.

use vramtrace_analysis::plan::{Refusal, Sizes, Variable};
use vramtrace_text::words::{count, counted};

use super::phrases::arrows;

/// `batch=8, tokens=4,096`.
pub fn sizes(sizes: &Sizes) -> String {
    Vec::from_iter(sizes.iter().map(|(name, value)| format!("{name}={}", count(*value)))).join(", ")
}

/// `batch × tokens²`.
pub fn powers(powers: [u8; 2], variables: &[Variable]) -> String {
    let factors = variables.iter().zip(powers).filter(|(_, power)| *power > 0);
    Vec::from_iter(
        factors.map(|(variable, power)| format!("{}{}", variable.name, if power == 2 { "²" } else { "" })),
    )
    .join(" × ")
}

pub fn refusal(refusal: &Refusal) -> String {
    const HOW: &str = "Tag each request's step, as in vramtrace::tag(\"tokens\", n).step(\"request\"). Or record one \
                       run for each size, and give them as tokens=256:a.vram tokens=512:b.vram and so on";
    match refusal {
        Refusal::NoSizes { has_steps: false } => format!("no step has ended in the recording, so it has no sizes. {HOW}"),
        Refusal::NoSizes { has_steps: true } => format!("no step has a tag whose value is a whole number. {HOW}"),
        Refusal::NoSuchSize { name, known } => format!("there is no size called {name}. There are: {}", known.join(", ")),
        Refusal::NoSuchStep { name, known } if known.is_empty() => format!("there is no step called {name}, nor any other"),
        Refusal::NoSuchStep { name, known } => format!("there is no step called {name}. There are: {}", known.join(", ")),
        Refusal::TooManyVariables => "at most two sizes can vary. Keep the others the same in every request".to_owned(),
        Refusal::TooFewSizes { variable, needed } => format!(
            "{} has {}, and a prediction that can be tested takes at least {needed}. Record requests of more sizes",
            variable.name,
            counted(variable.values as u64, "recorded value"),
        ),
        Refusal::TooNarrow(Variable { name, least, most, .. }) => format!(
            "{name} goes only from {} to {}, which is too narrow to extrapolate from. Record a size that is at most a \
             third of the largest",
            count(*least),
            count(*most)
        ),
        Refusal::NoGrid([first, second]) => format!(
            "the samples do not tell the effects of {first} and {second} apart. Record each of four values of \
             {first} with each of three of {second}"
        ),
        Refusal::BadFit { names, error, site, steps } => format!(
            "the memory does not follow {} closely enough to extrapolate: at {}, the fit is off by {:.0}% of what \
             grows. It may depend on another size, or grow in jumps or faster than a square. Tag that size too, or \
             record larger requests",
            names.join(" and "),
            arrows(site, steps),
            100.0 * error
        ),
        Refusal::NewPath { site, steps } => format!(
            "{} allocates a large block only at the largest sizes, too few to show how it grows. Record at least four \
             sizes that take that path",
            arrows(site, steps)
        ),
        Refusal::Incomplete => {
            "the recording began mid-run or lacks some of its calls, or the program did not finish its work, so its peaks may be too low".to_owned()
        }
        Refusal::NoAllocations => "the recording has no allocation on a GPU".to_owned(),
    }
}
