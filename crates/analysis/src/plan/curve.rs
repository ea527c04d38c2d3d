//! Fits a size to one or two variables, as a sum of as few of their powers as will do.

use super::Term;

/// A sample's variables. The second is 1 if there is only one.
pub type Point = [f64; 2];

/// Simplest first. Attention's scores, the steepest in any usual model, go with batch × tokens².
const POWERS: [[u8; 2]; 7] = [[1, 0], [0, 1], [1, 1], [2, 0], [0, 2], [2, 1], [1, 2]];
/// Sizes are whole bytes, so a fit that is off by less is exact.
const EXACT: f64 = 0.5;
/// A column that the others explain to within this share adds nothing.
const DEPENDENT: f64 = 1e-7;

#[derive(Clone, Debug, Default)]
pub struct Curve {
    pub constant: f64,
    pub terms: Vec<Term>,
}

impl Term {
    pub(super) fn at(&self, point: Point) -> f64 {
        self.bytes * monomial(self.powers, point)
    }
}

impl Curve {
    pub fn at(&self, point: Point) -> f64 {
        self.constant + self.growth_at(point)
    }

    pub fn growth_at(&self, point: Point) -> f64 {
        self.terms.iter().map(|term| term.at(point)).sum()
    }
}

/// Fits any number of series that were measured at the same points.
pub struct Fitter {
    /// One for each choice of terms that the points can tell apart, simplest first.
    bases: Vec<Basis>,
    /// Whether they can tell all the terms apart.
    pub is_determined: bool,
}

/// The QR decomposition of a constant column and one for each term.
struct Basis {
    powers: Vec<[u8; 2]>,
    q: Vec<Vec<f64>>,
    /// By column.
    r: Vec<Vec<f64>>,
}

impl Fitter {
    pub fn new(points: &[Point], variables: usize) -> Self {
        let all: Vec<_> = POWERS.into_iter().filter(|[_, second]| variables > 1 || *second == 0).collect();
        let mut choices: Vec<u32> = (0..1 << all.len()).collect();
        choices.sort_by_key(|choice| choice.count_ones());
        let chosen = |choice: u32| {
            all.iter().zip(0..).filter(|(_, bit)| choice >> bit & 1 == 1).map(|(powers, _)| *powers).collect()
        };
        let bases: Vec<_> =
            choices.into_iter().filter_map(|choice| Basis::new(chosen(choice), points)).collect();
        Self { is_determined: bases.last().is_some_and(|basis| basis.powers.len() == all.len()), bases }
    }

    /// A further term has to halve the error. Memory does not shrink as a request grows, so a negative term is
    /// believed only in an exact fit, as of tokens × (tokens − 1).
    pub fn fit(&self, values: &[f64]) -> Curve {
        let (mut best, mut least_error) = (Curve::default(), f64::MAX);
        for basis in &self.bases {
            let (curve, error) = basis.fit(values);
            let is_proven = error < EXACT
                && values.len() > basis.q.len()
                && curve.terms.last().is_some_and(|last| last.bytes > 0.0);
            if error < least_error / 2.0 && (is_proven || curve.terms.iter().all(|term| term.bytes > 0.0)) {
                (best, least_error) = (curve, error);
            }
            if least_error < EXACT {
                break;
            }
        }
        best
    }
}

impl Basis {
    fn new(powers: Vec<[u8; 2]>, points: &[Point]) -> Option<Self> {
        let mut basis = Self { powers: Vec::new(), q: Vec::new(), r: Vec::new() };
        for powers in [&[0, 0]].into_iter().chain(&powers) {
            let mut column: Vec<_> = points.iter().map(|point| monomial(*powers, *point)).collect();
            let whole = norm(&column);
            let mut shares = basis.project(&mut column);
            let rest = Some(norm(&column)).filter(|rest| *rest > DEPENDENT * whole)?;
            shares.push(rest);
            basis.r.push(shares);
            basis.q.push(column.into_iter().map(|value| value / rest).collect());
        }
        Some(Self { powers, ..basis })
    }

    /// Takes from `vector` its share of each column, and returns those.
    fn project(&self, vector: &mut [f64]) -> Vec<f64> {
        let take = |column: &Vec<f64>| {
            let share: f64 = column.iter().zip(&*vector).map(|(a, b)| a * b).sum();
            vector.iter_mut().zip(column).for_each(|(value, unit)| *value -= share * unit);
            share
        };
        self.q.iter().map(take).collect()
    }

    /// By least squares, with the length of what is left.
    fn fit(&self, values: &[f64]) -> (Curve, f64) {
        let mut rest = values.to_vec();
        let mut factors = self.project(&mut rest);
        for column in (0..factors.len()).rev() {
            factors[column] /= self.r[column][column];
            (0..column).for_each(|row| factors[row] -= factors[column] * self.r[column][row]);
        }
        let terms = self
            .powers
            .iter()
            .zip(&factors[1..])
            .map(|(powers, bytes)| Term { bytes: *bytes, powers: *powers });
        (Curve { constant: factors[0], terms: terms.collect() }, norm(&rest))
    }
}

fn monomial([first, second]: [u8; 2], [x, y]: Point) -> f64 {
    x.powi(first.into()) * y.powi(second.into())
}

fn norm(vector: &[f64]) -> f64 {
    vector.iter().map(|value| value * value).sum::<f64>().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn predict(points: &[Point], variables: usize, size: fn(Point) -> f64, at: Point) -> f64 {
        Fitter::new(points, variables).fit(&Vec::from_iter(points.iter().copied().map(size))).at(at)
    }

    #[test]
    fn sizes_are_predicted_to_the_byte_beside_gigabytes_of_weights() {
        let line = [128.0, 256.0, 512.0, 1024.0].map(|tokens| [tokens, 1.0]);
        let grid: Vec<_> =
            line.iter().flat_map(|[tokens, _]| [1.0, 2.0, 4.0].map(|batch| [*tokens, batch])).collect();
        let sizes: [fn(Point) -> f64; 3] = [
            |[tokens, batch]| 16e9 + 131_072.0 * batch * tokens + 384.0 * batch * tokens * tokens,
            |[tokens, _]| 16e9 + tokens * (tokens - 1.0),
            |_| 16e9,
        ];
        for size in sizes {
            assert_eq!(predict(&line, 1, size, [8192.0, 1.0]).round(), size([8192.0, 1.0]));
            assert_eq!(predict(&grid, 2, size, [8192.0, 32.0]).round(), size([8192.0, 32.0]));
        }
    }

    #[test]
    fn two_variables_need_a_grid() {
        let cross =
            [[1.0, 1.0], [2.0, 1.0], [3.0, 1.0], [4.0, 1.0], [1.0, 2.0], [1.0, 3.0], [1.0, 4.0], [1.0, 5.0]];
        let grid: Vec<_> = (0..9).map(|index| [f64::from(index / 3 + 1), f64::from(index % 3 + 1)]).collect();
        assert_eq!([&cross[..], &grid].map(|points| Fitter::new(points, 2).is_determined), [false, true]);
    }
}
