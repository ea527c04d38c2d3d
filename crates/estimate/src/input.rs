//! Finds out what a path is, and reads it with the files that belong to it.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::config::Config;
use crate::headers::{Header, gguf, safetensors};
use crate::{Error, Expectation, Model, Problem, own, text};
use vramtrace_text::words::excerpt;

const CONFIG: &str = "config.json";
/// Quantisers that leave the config as it was describe their work in one of these, beside it.
const QUANTISERS_FILES: [&str; 4] =
    ["hf_quant_config.json", "quantize_config.json", "quant_config.json", "quantization_config.json"];
const INDEX: &str = "model.safetensors.index.json";
const USUAL_WEIGHTS: &str = "model.safetensors";
const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// A JSON file with any of these is a model's config.
const CONFIG_KEYS: [&str; 6] =
    ["model_type", "architectures", "text_config", "hidden_size", "n_embd", "vocab_size"];

pub enum Input {
    Model(Box<Model>),
    /// The user's own estimate.
    Own(Expectation),
}

enum Kind {
    Gguf,
    Safetensors,
    Text,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let model = match path.is_dir() {
            true => folder(path)?,
            false => match kind_of(path).map_err(|problem| problem.at(path))? {
                Kind::Gguf | Kind::Safetensors => weights(path, &shards_of(path))?,
                Kind::Text => return text_file(path),
            },
        };
        Ok(Self::Model(Box::new(model)))
    }
}

fn kind_of(path: &Path) -> Result<Kind, Problem> {
    let mut start = Vec::new();
    // Whatever is read from a pipe is gone, and only text can come through one.
    if fs::metadata(path)?.is_file() {
        File::open(path)?.take(LFS_POINTER.len() as u64).read_to_end(&mut start)?;
    }
    match (&*start, path.extension().and_then(|end| end.to_str())) {
        (LFS_POINTER, _) => Err(Problem::LfsPointer),
        ([], Some("gguf" | "safetensors")) => Err(Problem::Empty),
        (start, _) if start.starts_with(gguf::MAGIC) => Ok(Kind::Gguf),
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) | (_, Some("safetensors")) => Ok(Kind::Safetensors),
        (_, Some("gguf")) => Ok(Kind::Gguf),
        (_, Some("bin" | "pt" | "pth" | "onnx")) => Err(Problem::NotText),
        _ => Ok(Kind::Text),
    }
}

fn keys_in(path: &Path) -> Result<Map<String, Value>, Error> {
    let keys = text::read(path).and_then(|text| match text.trim_start().chars().next() {
        None => Err(Problem::Empty),
        Some(first) if first == '{' || path.extension().is_some_and(|end| end == "json") => text::json(&text),
        Some(_) => own::from_toml(&text),
    });
    keys.map_err(|problem| problem.at(path))
}

/// With what a quantiser left beside it. Beside `NAME_config.json`, that starts with `NAME_` too.
fn config_of(path: &Path, mut keys: Map<String, Value>) -> Result<Config, Error> {
    let start = path.file_name().and_then(|name| name.to_str()?.strip_suffix(CONFIG));
    let mut beside = start
        .into_iter()
        .flat_map(|start| QUANTISERS_FILES.map(|name| path.with_file_name(format!("{start}{name}"))));
    if keys.get("quantization_config").is_none_or(Value::is_null)
        && let Some(file) = beside.find(|file| file.exists())
    {
        let mut found = keys_in(&file)?;
        let quantisation = found.remove("quantization").filter(Value::is_object).unwrap_or(found.into());
        keys.insert("quantization_config".to_owned(), quantisation);
    }
    Ok(Config::new(keys, String::new()))
}

fn text_file(path: &Path) -> Result<Input, Error> {
    let keys = keys_in(path)?;
    let model = if keys.contains_key("weight_map") {
        weights(path, &indexed(path, &keys)?)?
    } else if CONFIG_KEYS.iter().any(|key| keys.contains_key(*key)) || path.ends_with(CONFIG) {
        Model::from_config(path, &config_of(path, keys)?)?
    } else {
        return own::expectation(&keys).map(Input::Own).map_err(|problem| problem.at(path));
    };
    Ok(Input::Model(Box::new(model)))
}

fn folder(path: &Path) -> Result<Model, Error> {
    let entries = fs::read_dir(path).map_err(|error| Problem::from(error).at(path))?;
    let files: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).collect();
    let sets_of = |extension: &str| -> BTreeSet<_> {
        let of_type = files.iter().filter(|file| file.extension().is_some_and(|end| end == extension));
        let is_adapter = |file: &&PathBuf| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"adapter_"))
        };
        of_type.filter(|file| !is_adapter(file)).map(|file| shards_of(file)).collect()
    };
    let (index, config) = (path.join(INDEX), path.join(CONFIG));
    let mut sets = sets_of("safetensors");
    if index.exists() && !sets.is_empty() {
        sets = [indexed(&index, &keys_in(&index)?)?].into();
    } else if files.contains(&path.join(USUAL_WEIGHTS)) {
        sets = [vec![path.join(USUAL_WEIGHTS)]].into();
    } else if sets.is_empty() {
        sets = sets_of("gguf");
    }
    // A clone without its large files has pointers in their place.
    sets.retain(|set| {
        !config.exists() || !set.iter().all(|file| matches!(kind_of(file), Err(Problem::LfsPointer)))
    });
    match &*Vec::from_iter(sets) {
        [] if config.exists() => Model::from_config(&config, &config_of(&config, keys_in(&config)?)?),
        [] => Err(Problem::NoModel.at(path)),
        [only] => weights(path, only),
        several => {
            let names = several.iter().filter_map(|set| Some(set.first()?.file_name()?.to_string_lossy()));
            Err(Problem::SeveralModels(names.collect::<Vec<_>>().join(", ")).at(path))
        }
    }
}

/// The files that an index names. They must lie beside it.
fn indexed(path: &Path, index: &Map<String, Value>) -> Result<Vec<PathBuf>, Error> {
    let map = index.get("weight_map").and_then(Value::as_object).filter(|map| !map.is_empty());
    let file = |name: &Value| match name
        .as_str()
        .filter(|name| Path::new(name).file_name() == Some(name.as_ref()))
    {
        Some(name) => Ok(path.with_file_name(name)),
        None => {
            Err(Problem::bad_value("an entry of weight_map", name, "the name of a file beside it").at(path))
        }
    };
    let names = map.ok_or_else(|| Problem::MissingKey("weight_map".to_owned()).at(path))?.values();
    Ok(names.map(file).collect::<Result<BTreeSet<_>, _>>()?.into_iter().collect())
}

/// All of the set that `NAME-00002-of-00004.EXTENSION` is from.
fn shards_of(path: &Path) -> Vec<PathBuf> {
    let shards = || {
        let (stem, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
        let (start, total) = stem.rsplit_once("-of-")?;
        let (name, own) = start.rsplit_once('-')?;
        let (number, last): (u16, u16) = (own.parse().ok()?, total.parse().ok()?);
        let shard = |number: u16| {
            path.with_file_name(format!("{name}-{number:0width$}-of-{total}.{extension}", width = own.len()))
        };
        // A few sets are counted from zero, and end at their total or just before it.
        let first = u16::from(!shard(0).exists());
        let last = if first == 0 && !shard(last).exists() { last.checked_sub(1)? } else { last };
        (first..=last).contains(&number).then(|| (first..=last).map(shard).collect())
    };
    shards().unwrap_or_else(|| vec![path.to_owned()])
}

fn weights(path: &Path, files: &[PathBuf]) -> Result<Model, Error> {
    let (mut all, mut metadata, mut names) = (Header::default(), None, HashSet::new());
    for file in files {
        let (header, own_metadata) = header_of(file).map_err(|problem| problem.at(file))?;
        if let Some(repeated) = header.tensors.iter().find(|tensor| !names.insert(tensor.name.clone())) {
            return Err(Problem::BadHeader(format!(
                "the tensor {:?} is there twice",
                excerpt(&repeated.name)
            ))
            .at(file));
        }
        all.tensors.extend(header.tensors);
        all.is_alone |= header.is_alone;
        metadata = metadata.or(own_metadata);
    }
    if all.tensors.is_empty() {
        return Err(Problem::BadHeader("it lists no tensor".to_owned()).at(path));
    }
    let beside = files[0].with_file_name(CONFIG);
    let config = match &metadata {
        Some(metadata) => Some((path, gguf::config(metadata, &all.tensors))),
        None if beside.exists() => Some((&*beside, config_of(&beside, keys_in(&beside)?)?)),
        None => None,
    };
    Model::from_headers(path, &all, files.len(), metadata.is_some(), config)
}

fn header_of(path: &Path) -> Result<(Header, Option<gguf::Metadata>), Problem> {
    let about = fs::metadata(path)?;
    if !about.is_file() {
        return Err(Problem::NotAFile);
    }
    match kind_of(path)? {
        Kind::Gguf => {
            gguf::read(File::open(path)?, about.len()).map(|(header, metadata)| (header, Some(metadata)))
        }
        Kind::Safetensors | Kind::Text => Ok((safetensors::read(File::open(path)?, about.len())?, None)),
    }
}
