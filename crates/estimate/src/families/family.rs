//! What an entry in the table of families says.

use crate::Problem;
use crate::config::Config;
use crate::shape::Shape;

pub struct Family {
    pub name: &'static str,
    /// As `model_type`, the start of a class's name or GGUF's `general.architecture` has them.
    pub model_types: &'static [&'static str],
    /// The usual name of a key, and this family's.
    pub aliases: &'static [(&'static str, &'static str)],
    /// The values that its configs leave out.
    pub defaults: &'static [(&'static str, u64)],
    /// The defaults of transformers' class, which a `text_config` leaves out too.
    pub class_defaults: &'static [(&'static str, u64)],
    /// Keys whose usual default would be wrong for its models.
    pub required: &'static [&'static str],
    /// Keys of its configs that change no tensor, whatever their names suggest.
    pub ignored: &'static [&'static str],
    /// How it differs from Llama.
    pub adjust: fn(&mut Shape, &Config) -> Result<(), Problem>,
}

pub const PLAIN: Family = Family {
    name: "",
    model_types: &[],
    aliases: &[],
    defaults: &[],
    class_defaults: &[],
    required: &[],
    ignored: &[],
    adjust: |_, _| Ok(()),
};

pub const GROUPED: Family = Family { required: &["num_key_value_heads"], ..PLAIN };
