//! What a model, or a user's own estimate, comes to.

use crate::{Card, Error, Estimate, Expectation, Fit, Model, Workload};

pub struct Estimated {
    /// `None` for the user's own.
    pub estimate: Option<Estimate>,
    pub fit: Option<Fit>,
    pub expectation: Expectation,
}

impl Estimated {
    pub fn of_model(model: &Model, workload: &Workload, card: Option<Card>) -> Result<Self, Error> {
        let estimate = model.estimate(workload)?;
        Ok(Self {
            fit: card.map(|card| Fit::new(model, workload, &estimate, card)),
            expectation: model.expectation(&estimate),
            estimate: Some(estimate),
        })
    }
}

impl From<Expectation> for Estimated {
    fn from(expectation: Expectation) -> Self {
        Self { estimate: None, fit: None, expectation }
    }
}
