//! A model and a workload in, bytes by component out.

use std::path::{Path, PathBuf};

use vramtrace_format::Bytes;
use vramtrace_text::words;

use crate::activations::Prefill;
use crate::assumptions::Settled;
use crate::config::Config;
use crate::headers::{Header, gguf};
use crate::shape::{Length, Shape};
use crate::stored::Stored;
use crate::tensor::Tensor;
use crate::{
    Component, Count, Error, Expectation, Format, Part, Problem, Quantisation, Subject, card, families, kv,
    saturated, tensors,
};

const DEFAULT_TOKENS: u64 = 4096;
/// Fifty times the largest model's.
const MAX_PARAMETERS: Count = 100_000_000_000_000;
const MAX_BYTES: Bytes = Bytes(1 << 60);

#[derive(Clone, Debug)]
pub struct Workload {
    /// In each sequence: the prompt and the answer together.
    pub tokens: Option<u64>,
    pub batch: u64,
    pub dtype: Option<Format>,
    pub kv_dtype: Option<Format>,
    pub quantisation: Option<Quantisation>,
    /// The tensor-parallel size.
    pub gpus: u16,
    pub attention: Attention,
    pub prefill_chunk: Option<u64>,
    /// For every token, and not only the last of each sequence.
    pub keeps_all_logits: bool,
    /// Sliding layers keep what has left their window.
    pub keeps_all_kv: bool,
    /// Latent attention caches each head's keys and values, and not the latent.
    pub expands_latents: bool,
    pub context: Option<Bytes>,
}

impl Workload {
    pub const MAX_TOKENS: u64 = 1 << 27;
    pub const MAX_BATCH: u64 = 1 << 20;
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            tokens: None,
            batch: 1,
            dtype: None,
            kv_dtype: None,
            quantisation: None,
            gpus: 1,
            attention: Attention::Eager,
            prefill_chunk: None,
            keeps_all_logits: false,
            keeps_all_kv: false,
            expands_latents: false,
            context: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attention {
    /// The scores are a tensor.
    Eager,
    /// As FlashAttention does it.
    Fused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub bytes: Bytes,
    pub certainty: Certainty,
}

/// The surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Exact,
    Approximate,
    /// A part of the model is left out.
    AtLeast,
}

/// The sizes are for one GPU. They are `None` if nothing is known of the architecture.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    pub family: Option<&'static str>,
    /// Of the whole model.
    pub parameters: Option<u64>,
    pub tokens: u64,
    pub gpus: u16,
    pub dtype: Format,
    pub kv_dtype: Format,
    pub weights: Figure,
    /// What the weight files hold, loaded or not.
    pub stored_bytes: Option<Bytes>,
    pub kv: Option<Figure>,
    /// In all layers, sliding or not.
    pub kv_bytes_per_token: Option<Bytes>,
    pub activations: Option<Figure>,
    pub buffers: Option<Figure>,
    pub context: Figure,
    pub assumptions: Vec<String>,
    /// What reading the files showed.
    pub notes: Vec<String>,
}

pub struct Model {
    path: PathBuf,
    pub(crate) shape: Option<Shape>,
    pub(crate) stored: Option<Stored>,
    config: Config,
    notes: Vec<String>,
}

impl Model {
    pub(crate) fn from_config(path: &Path, config: &Config) -> Result<Self, Error> {
        let shape = checked_shape(config).map_err(|problem| problem.at(path))?;
        let notes = doubt_note(&shape).into_iter().collect();
        Ok(Self { path: path.to_owned(), shape: Some(shape), stored: None, config: config.clone(), notes })
    }

    /// The weights are known even if the config, which comes with its path, is of no use.
    pub(crate) fn from_headers(
        path: &Path,
        header: &Header,
        files: usize,
        is_gguf: bool,
        config: Option<(&Path, Config)>,
    ) -> Result<Self, Error> {
        let shape = match config.as_ref().map(|(path, config)| ((path, config), checked_shape(config))) {
            None => Err("there is no config.json beside the weights".to_owned()),
            // A config that is made from metadata has keys that the family does not need.
            Some(((_, config), Ok(shape))) if is_gguf => Ok(Shape { doubt: gguf::doubt(config), ..shape }),
            Some((_, Ok(shape))) => Ok(shape),
            Some(((_, config), Err(Problem::UnknownArchitecture(name)))) => families::guess(config, &name)
                .filter(|shape| tensors::parameters(shape) <= MAX_PARAMETERS)
                .ok_or_else(|| format!("the architecture {name:?} is not known")),
            Some((_, Err(problem))) if is_gguf => {
                Err(format!("in the metadata, taken as a config, {problem}"))
            }
            Some(((path, _), Err(problem))) => return Err(problem.at(path)),
        };
        let known = shape.as_ref().ok().filter(|shape| shape.family.is_some());
        let stored = Stored::new(&header.tensors, files, is_gguf, known);
        if let Some(parameters) = stored.parameters.filter(|parameters| *parameters > MAX_PARAMETERS) {
            return Err(absurd(parameters).at(path));
        }
        let mut notes = stored.notes(known);
        notes.extend(match &shape {
            Ok(shape) => doubt_note(shape),
            Err(why) => Some(format!("Only the weights are known, since {why}.")),
        });
        notes.extend(
            header
                .is_alone
                .then(|| "A file ends after its header, so no weights bear the header out.".to_owned()),
        );
        let config = config.map(|(_, config)| config).unwrap_or_default();
        Ok(Self { path: path.to_owned(), shape: shape.ok(), stored: Some(stored), config, notes })
    }

    /// The config has something that is not understood.
    pub(crate) fn is_doubted(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.doubt.is_some())
    }

    /// Unless it is only a guess.
    fn known_shape(&self) -> Option<&Shape> {
        self.shape.as_ref().filter(|shape| shape.family.is_some())
    }

    pub(crate) fn max_positions(&self) -> Option<u64> {
        let shape = self.shape.as_ref()?;
        let usable = shape.max_positions?.saturating_sub(shape.reserved_positions).max(1);
        Some((usable as u64).min(Workload::MAX_TOKENS))
    }

    pub fn estimate(&self, workload: &Workload) -> Result<Estimate, Error> {
        self.settle(workload)
            .and_then(|settled| self.figures(&settled))
            .map_err(|problem| problem.at(&self.path))
    }

    /// `estimate`, to be set beside a recording.
    pub fn expectation(&self, estimate: &Estimate) -> Expectation {
        let shape = self.shape.as_ref();
        let tensors =
            shape.map(|shape| tensors::of(shape).iter().map(|tensor| tensor.count).sum::<Count>() as u64);
        let blocks = |component| match component {
            Component::Weights => self.stored.as_ref().map(|stored| stored.loaded_tensors).or(tensors),
            Component::Kv => shape.map(|shape| 2 * shape.cached_layers as u64),
            _ => None,
        };
        let part = |(component, figure): (Component, Option<Figure>)| {
            Some(Part {
                subject: Subject::Component(component),
                bytes: figure?.bytes,
                blocks: blocks(component),
            })
        };
        Expectation {
            parts: estimate.components().into_iter().filter_map(part).collect(),
            total: None,
            kv_bytes_per_token: estimate
                .kv_bytes_per_token
                .filter(|bytes| bytes.0 > 0 && shape.is_some_and(grows_evenly)),
            is_from_model: true,
        }
    }

    /// Fills in what the workload leaves open.
    fn settle<'a>(&'a self, workload: &'a Workload) -> Result<Settled<'a>, Problem> {
        let gpus = Count::from(workload.gpus);
        if let Some(shape) = self.shape.as_ref().filter(|shape| !shape.heads.is_multiple_of(gpus)) {
            return Err(Problem::UnevenSplit { heads: shape.heads, gpus });
        }
        let quantisation = match (&workload.quantisation, &self.stored) {
            (Some(_), Some(stored)) if stored.is_quantised() => {
                return Err(Problem::CannotConvert(
                    "its weights are quantised already: leave out --quant, or give config.json",
                ));
            }
            (Some(_), _) if self.known_shape().is_none() => {
                return Err(Problem::CannotConvert("--quant needs the config.json of a known architecture"));
            }
            (Some(chosen), _) => Some(chosen.clone()),
            (None, Some(_)) => None,
            (None, None) => Quantisation::of(&self.config)?,
        };
        let (dtype, dtype_origin) = match (workload.dtype, &self.stored) {
            (Some(dtype), _) => (dtype, ""),
            (None, Some(stored)) if stored.is_gguf => (Format::F16, ", as is usual for GGUF"),
            (None, stored) => match (
                stored.as_ref().filter(|stored| !stored.is_quantised()).and_then(Stored::dtype),
                self.config_dtype()?,
            ) {
                (Some(dtype), _) => (dtype, ", as stored"),
                (None, Some(dtype)) => (dtype, ", as the config says"),
                (None, None) => (Format::F32, ", since the config names no type"),
            },
        };
        Ok(Settled {
            model: self,
            workload,
            tokens: workload.tokens.unwrap_or(self.max_positions().unwrap_or(u64::MAX).min(DEFAULT_TOKENS)),
            dtype,
            dtype_origin,
            kv_dtype: workload.kv_dtype.or(Quantisation::of_kv_cache(&self.config)).unwrap_or(dtype),
            quantisation,
        })
    }

    fn config_dtype(&self) -> Result<Option<Format>, Problem> {
        for config in [Some(self.config.clone()), self.config.section("text_config")].iter().flatten() {
            if let Some((key, value)) =
                ["dtype", "torch_dtype"].into_iter().find_map(|key| Some((key, config.get(key)?)))
            {
                let dtype = value.as_str().and_then(|name| Format::float(name).ok());
                return dtype.map(Some).ok_or_else(|| {
                    config.bad(key, value, "float32, float16 or bfloat16, unless --dtype is given")
                });
            }
        }
        Ok(None)
    }

    fn figures(&self, settled: &Settled<'_>) -> Result<Estimate, Problem> {
        let Settled { workload, tokens, dtype, kv_dtype, .. } = *settled;
        let shape = self.shape.as_ref();
        let figure = |bytes, certainty| Figure { bytes: saturated(bytes), certainty };
        let prefill = shape.map(|shape| Prefill::new(shape, workload, tokens.into(), dtype));
        let peak = prefill.as_ref().map(Prefill::peak);
        let by_config =
            shape.filter(|shape| !shape.has_unknown_tower && !self.is_doubted()).map(tensors::parameters);
        let kv_certainty = if self.is_doubted() { Certainty::Approximate } else { Certainty::Exact };
        let estimate = Estimate {
            family: self.shape.as_ref().and_then(|shape| shape.family),
            parameters: self
                .stored
                .as_ref()
                .and_then(|stored| stored.parameters)
                .or(by_config)
                .map(|count| count as u64),
            tokens,
            gpus: workload.gpus,
            dtype,
            kv_dtype,
            weights: self.weights(settled),
            stored_bytes: self.stored.as_ref().map(|stored| saturated(stored.file_bytes)),
            kv: shape.map(|shape| {
                figure(kv::bytes(shape, workload, tokens.into(), kv_dtype, dtype), kv_certainty)
            }),
            kv_bytes_per_token: shape.map(|shape| saturated(kv::bytes_per_token(shape, workload, kv_dtype))),
            activations: peak.map(|(_, bytes)| figure(bytes, Certainty::Approximate)),
            buffers: prefill.map(|prefill| figure(prefill.buffers(), Certainty::Approximate)),
            context: Figure {
                bytes: workload.context.unwrap_or(card::USUAL_CONTEXT),
                certainty: Certainty::Approximate,
            },
            assumptions: settled.assumptions(peak.map(|(stage, _)| stage)),
            notes: self.notes.clone(),
        };
        if estimate.total().is_some_and(|total| total.bytes > MAX_BYTES) {
            Err(Problem::AbsurdWorkload)
        } else {
            Ok(estimate)
        }
    }

    fn weights(&self, settled: &Settled<'_>) -> Figure {
        let gpus = Count::from(settled.workload.gpus);
        // Engines pad what they split.
        let is_exact = gpus == 1 && settled.quantisation.is_none();
        let certainty = if is_exact { Certainty::Exact } else { Certainty::Approximate };
        let Some(shape) = self.shape.as_ref().filter(|_| settled.stored().is_none()) else {
            let bytes = settled.stored().map_or(0, |stored| stored.bytes(settled.conversion(), gpus));
            let found =
                settled.stored().filter(|stored| !stored.is_gguf).and_then(|stored| stored.parameters);
            let is_partial = found
                .zip(self.known_shape())
                .is_some_and(|(found, shape)| found < tensors::parameters(shape));
            return Figure {
                bytes: saturated(bytes),
                certainty: if is_partial { Certainty::AtLeast } else { certainty },
            };
        };
        let size = |tensor: &Tensor| {
            let whole = match &settled.quantisation {
                Some(quantisation) => quantisation.bytes(tensor, settled.dtype),
                None => settled.dtype.bytes(tensor.values()),
            };
            tensor.split.share(whole, gpus)
        };
        Figure {
            bytes: saturated(tensors::of(shape).iter().map(size).sum()),
            certainty: match shape {
                Shape { has_unknown_tower: true, .. } => Certainty::AtLeast,
                Shape { doubt: Some(_), .. } => Certainty::Approximate,
                _ => certainty,
            },
        }
    }
}

impl Estimate {
    pub fn components(&self) -> [(Component, Option<Figure>); 5] {
        [
            (Component::Weights, Some(self.weights)),
            (Component::Kv, self.kv),
            (Component::Activations, self.activations),
            (Component::Buffers, self.buffers),
            (Component::Context, Some(self.context)),
        ]
    }

    /// All but the context, which is what a recording's peak counts.
    pub fn requested(&self) -> Option<Figure> {
        Some([self.kv?, self.activations?, self.buffers?].into_iter().fold(self.weights, Figure::plus))
    }

    pub fn total(&self) -> Option<Figure> {
        Some(self.requested()?.plus(self.context))
    }
}

impl Figure {
    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, certainty: self.certainty.max(other.certainty) }
    }
}

fn doubt_note(shape: &Shape) -> Option<String> {
    let doubt = shape.doubt.as_ref()?;
    Some(format!(
        "{doubt} `vramtrace plan` predicts the peak of any model from a recording of small requests."
    ))
}

/// Whether the cache is in proportion to the tokens.
fn grows_evenly(shape: &Shape) -> bool {
    shape.state.layers == 0
        && kv::caches(shape, &Workload::default()).iter().all(|cache| cache.length == Length::EveryToken)
}

fn checked_shape(config: &Config) -> Result<Shape, Problem> {
    let shape = families::shape_of(config)?;
    match tensors::parameters(&shape) {
        ..=MAX_PARAMETERS => Ok(shape),
        parameters => Err(absurd(parameters)),
    }
}

fn absurd(parameters: Count) -> Problem {
    Problem::AbsurdModel(parameters.try_into().map_or_else(|_| parameters.to_string(), words::count))
}
