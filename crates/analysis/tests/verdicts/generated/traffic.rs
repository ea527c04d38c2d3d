//! When requests come, and how long they are.

use std::f64::consts::TAU;

use crate::support::Random;

#[derive(Clone, Copy, Debug)]
pub enum Traffic {
    Steady,
    /// From the trough, `days` times up to `swing` times as much and back.
    Daily {
        days: f64,
        swing: f64,
    },
    Rising {
        factor: f64,
    },
    /// `count` spells, each a fifth of the time until the next, of up to `factor` times the usual rate.
    Bursty {
        count: f64,
        factor: f64,
        salt: u32,
    },
}

impl Traffic {
    pub fn draw(random: &Random) -> Self {
        random.pick(&[
            Self::Steady,
            Self::Daily { days: random.real(2.0, 7.0), swing: random.real(2.0, 8.0) },
            Self::Rising { factor: random.magnitude(2.0, 10.0) },
            Self::Bursty {
                count: random.real(4.0, 30.0),
                factor: random.real(3.0, 12.0),
                salt: random.between(0, 1 << 20) as u32,
            },
        ])
    }

    /// Requests per unit of time, at `progress` through the requests.
    pub fn rate(self, progress: f64) -> f64 {
        match self {
            Self::Steady => 1.0,
            Self::Daily { days, swing } => 1.0 + (swing - 1.0) * (1.0 - (TAU * days * progress).cos()) / 2.0,
            Self::Rising { factor } => 1.0 + (factor - 1.0) * progress,
            Self::Bursty { count, factor, salt } => match progress * count {
                spell if spell.fract() < 0.6 => 1.0,
                spell => Random::new(salt + spell as u32).real(1.5, factor),
            },
        }
    }
}

/// Of prompts, and of sessions. Each has a median of about one.
#[derive(Clone, Copy, Debug)]
pub enum Lengths {
    Uniform,
    LogNormal,
    /// The tail falls with this power.
    Pareto(f64),
}

impl Lengths {
    pub fn draw(random: &Random) -> Self {
        random.pick(&[Self::Uniform, Self::LogNormal, Self::Pareto(random.real(1.1, 2.5))])
    }

    pub fn sample(self, random: &Random) -> f64 {
        match self {
            Self::Uniform => random.real(0.1, 2.0),
            Self::LogNormal => {
                ((-2.0 * random.fraction().ln()).sqrt() * (TAU * random.fraction()).cos()).exp()
            }
            Self::Pareto(power) => (2.0 * random.fraction()).powf(-1.0 / power),
        }
    }
}
