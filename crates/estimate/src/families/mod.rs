//! From a config to a shape. To add a family, add an entry to one of the three `FAMILIES`.

mod decoders;
mod encoders;
mod family;
mod hybrids;
mod parts;
mod towers;
mod unread;

use vramtrace_text::words::excerpt;

use crate::config::Config;
use crate::shape::{Head, Layer, Shape, Window};
use crate::{Count, Problem};
use family::Family;

fn all() -> impl Iterator<Item = &'static Family> {
    [decoders::FAMILIES, hybrids::FAMILIES, encoders::FAMILIES].into_iter().flatten()
}

pub fn names() -> String {
    all().map(|family| family.name).collect::<Vec<_>>().join(", ")
}

pub fn shape_of(outer: &Config) -> Result<Shape, Problem> {
    let class = outer.list("architectures")?.first().and_then(|class| class.as_str());
    let (stem, head) = class.map(|class| head_of(class, outer)).transpose()?.unzip();
    let nested = outer.section("text_config");
    let family = match &nested {
        Some(text) if text.get("model_type").is_some() => family_of(text, None)?,
        Some(_) => family_of(outer, None)?,
        None => family_of(outer, stem.zip(class))?,
    };
    let omitted = family.class_defaults.iter().map(|(key, value)| (*key, (*value).into()));
    let config = nested.clone().map_or_else(|| outer.clone(), |text| text.with_omitted(omitted));
    let config = config.completed(family.aliases, family.defaults);
    // transformers saves every key of an outer config that its class has.
    if nested.is_some() || outer.get("transformers_version").is_none() {
        family.required.iter().try_for_each(|key| config.require_mention(key))?;
    }
    let head = head.filter(|_| {
        nested.is_none() || outer.get("vision_config").is_some() || family_of(outer, None).is_ok()
    });
    let mut shape = Shape { head: head.unwrap_or_default(), ..Shape::dense(Some(family.name), &config)? };
    (family.adjust)(&mut shape, &config)?;
    let is_tied = outer.flag("tie_word_embeddings")?.or(config.flag("tie_word_embeddings")?);
    shape.ties_embeddings = is_tied.unwrap_or(shape.ties_embeddings);
    shape.finish(&config)?;
    let vision = outer.section("vision_config");
    let tower = vision.clone().map(|vision| towers::of(outer, vision, shape.hidden)).transpose()?;
    shape.has_unknown_tower = matches!(tower, Some(None)) || outer.get("audio_config").is_some();
    // Around a known decoder, a model that is not known may have anything.
    shape.has_unknown_tower |= nested.is_some() && tower.is_none() && family_of(outer, None).is_err();
    shape.towers = tower.flatten().unwrap_or_default();
    let mut unread = unread::keys(&config, family.ignored);
    if !shape.has_unknown_tower {
        unread.extend(vision.iter().flat_map(|vision| unread::keys(vision, towers::IGNORED)));
        // An outer config may repeat its decoder's keys.
        let own = unread::keys(outer, towers::IGNORED).into_iter().filter(|key| config.get(key).is_none());
        unread.extend(own.filter(|_| nested.is_some()));
    }
    shape.doubt = unread::doubt(&unread);
    Ok(shape)
}

/// The decoder that the usual keys would make of an architecture that is not known.
pub fn guess(outer: &Config, architecture: &str) -> Option<Shape> {
    let config = outer.section("text_config").unwrap_or_else(|| outer.clone());
    let says_encoder = |class: &serde_json::Value| {
        class.as_str().is_some_and(|class| {
            !["ForCausalLM", "ForConditionalGeneration"].iter().any(|end| class.ends_with(end))
        })
    };
    if outer.list("architectures").ok()?.iter().any(says_encoder)
        || outer.is_set("is_encoder_decoder").ok()?
    {
        return None;
    }
    // Without this key, the number of KV heads may have any name.
    config.get("num_key_value_heads")?;
    let mut shape = Shape::dense(None, &config).ok()?;
    if config.get("kv_lora_rank").is_some() {
        parts::latent(&mut shape, &config).ok()?;
    }
    let kinds = shape.kinds(&config, &[Layer::Full, Layer::Sliding, Layer::Linear], |_| Layer::Full).ok()?;
    let layers = Layer::Sliding.count(&kinds);
    shape.attend_in(Layer::Full.count(&kinds) + layers);
    shape.window = config
        .optional_size("sliding_window")
        .ok()?
        .filter(|_| layers > 0)
        .map(|tokens| Window { tokens, layers });
    shape.finish(&config).ok()?;
    shape.doubt = Some(format!(
        "The architecture {architecture:?} is not known, so all but the weights are those of a usual decoder of its sizes."
    ));
    Some(shape)
}

/// The start of a class's name, and the head that its end stands for.
fn head_of<'a>(class: &'a str, config: &Config) -> Result<(&'a str, Head), Problem> {
    let named =
        config.get("id2label").and_then(|labels| labels.as_object()).map(|labels| labels.len() as Count);
    let count = named.or(config.optional_count("num_labels")?).unwrap_or(2);
    let heads = [
        ("ForCausalLM", Head::Language),
        ("LMHeadModel", Head::Language),
        ("WithLMHeadModel", Head::Language),
        ("ForConditionalGeneration", Head::Language),
        ("ForMaskedLM", Head::Language),
        ("ForPreTraining", Head::Language),
        ("ForSequenceClassification", Head::Labels { count, is_per_token: false }),
        ("ForTokenClassification", Head::Labels { count, is_per_token: true }),
        ("ForQuestionAnswering", Head::Labels { count: 2, is_per_token: true }),
        ("ForMultipleChoice", Head::Labels { count: 1, is_per_token: false }),
        ("EncoderModel", Head::EncoderAlone),
        ("Model", Head::None),
    ];
    let found = heads.into_iter().filter_map(|(end, head)| Some((class.strip_suffix(end)?, head)));
    Ok(found.min_by_key(|(stem, _)| stem.len()).unwrap_or((class, Head::Language)))
}

/// Refuses a class whose name does not start with a known family's, since it may have other tensors.
fn family_of(config: &Config, class: Option<(&str, &str)>) -> Result<&'static Family, Problem> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let named = |name: &str, shown: &str| {
        let name = plain(name);
        let found = all().find(|family| family.model_types.iter().any(|own| plain(own) == name));
        found.ok_or_else(|| Problem::UnknownArchitecture(excerpt(shown)))
    };
    let by_type = config.text("model_type").map(|name| named(name, name)).transpose()?;
    let by_class = class.map(|(stem, class)| named(stem, class)).transpose()?;
    by_type.or(by_class).ok_or_else(|| config.missing("model_type"))
}
