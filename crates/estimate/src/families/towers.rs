//! Vision towers, each with its projection into the decoder.

use crate::config::Config;
use crate::tensor::Tensors;
use crate::{Count, Problem};

/// Keys of a tower's config, or of the one around it, that change no tensor.
pub const IGNORED: &[&str] = &[
    "num_heads",
    "num_attention_heads",
    "attention_heads",
    "num_key_value_heads",
    "head_dim",
    "global_head_dim",
    "max_position_embeddings",
    "tie_word_embeddings",
    "image_size",
    "window_size",
    "spatial_patch_size",
    "pooling_kernel_size",
    "projection_dim",
    "vocab_size",
    "vision_feature_layer",
    "intermediate_layers_indices",
];

/// `None` if the tower is not known. `decoder` is the decoder's hidden size.
pub fn of(outer: &Config, vision: Config, decoder: Count) -> Result<Option<Tensors>, Problem> {
    let mut tower = Tower { list: Tensors::default(), config: vision, decoder };
    match (outer.text("model_type").unwrap_or_default(), tower.config.text("model_type")) {
        ("gemma3", _) => {
            let hidden = tower.siglip()?;
            tower.list.vectors(1, hidden);
            tower.list.matrices(1, decoder, hidden);
        }
        ("llava", None | Some("clip_vision_model")) => {
            tower.clip().and_then(|hidden| tower.llava(outer, hidden, true))?
        }
        ("llava", Some("siglip_vision_model")) => {
            tower.siglip().and_then(|hidden| tower.llava(outer, hidden, true))?
        }
        ("llava", Some("pixtral")) => tower.pixtral().and_then(|hidden| tower.llava(outer, hidden, true))?,
        ("mistral3", None | Some("pixtral")) => {
            let hidden = tower.pixtral()?;
            tower.list.vectors(1, hidden);
            tower.list.matrices(1, hidden, hidden * outer.size_or("spatial_merge_size", 2)?.pow(2));
            tower.llava(outer, hidden, false)?;
        }
        ("qwen2_vl", _) => tower.qwen2()?,
        ("qwen2_5_vl", _) => tower.qwen2_5()?,
        ("qwen3_vl" | "qwen3_vl_moe", _) => {
            let taps = tower.config.get("deepstack_visual_indexes").and_then(|list| list.as_array());
            tower.qwen3(taps.map_or(3, Vec::len) as Count)?;
        }
        ("qwen3_5" | "qwen3_5_moe", _) => tower.qwen3(0)?,
        ("llama4", _) => tower.llama4()?,
        ("mllama", _) => tower.mllama()?,
        ("gemma4", _) => tower.gemma4()?,
        _ => return Ok(None),
    }
    Ok(Some(tower.list))
}

/// The sizes that a config leaves out are the defaults of transformers' class.
struct Tower {
    list: Tensors,
    config: Config,
    decoder: Count,
}

#[derive(Clone, Copy)]
struct Block {
    has_attention_bias: bool,
    has_mlp_bias: bool,
    is_gated: bool,
    /// A norm's bias counts as another.
    norms: Count,
}

const VIT: Block = Block { has_attention_bias: true, has_mlp_bias: true, is_gated: false, norms: 4 };
const LLAMA: Block = Block { has_attention_bias: false, has_mlp_bias: false, is_gated: true, norms: 2 };

impl Tower {
    fn blocks(&mut self, block: Block, layers: Count, hidden: Count, width: Count) {
        self.list.linears(4 * layers, hidden, hidden, block.has_attention_bias);
        self.list.linears((1 + Count::from(block.is_gated)) * layers, width, hidden, block.has_mlp_bias);
        self.list.linears(layers, hidden, width, block.has_mlp_bias);
        self.list.vectors(block.norms * layers, hidden);
    }

    /// The blocks and the embedding of a patch, given the usual layers, hidden size, MLP width and patch size.
    /// Returns the hidden size and the patch size.
    fn trunk(&mut self, block: Block, usual: [Count; 4]) -> Result<(Count, Count), Problem> {
        let keys = ["num_hidden_layers", "hidden_size", "intermediate_size", "patch_size"];
        let [layers, hidden, width, patch] =
            [0, 1, 2, 3].map(|index| self.config.size_or(keys[index], usual[index]));
        let (hidden, patch) = (hidden?, patch?);
        self.blocks(block, layers?, hidden, width?);
        self.list.matrices(1, hidden, self.config.size_or("num_channels", 3)? * patch * patch);
        Ok((hidden, patch))
    }

    fn patches(&self, usual_image: Count, patch: Count) -> Result<Count, Problem> {
        Ok((self.config.size_or("image_size", usual_image)? / patch).pow(2))
    }

    fn siglip(&mut self) -> Result<Count, Problem> {
        let (hidden, patch) = self.trunk(VIT, [12, 768, 3072, 16])?;
        self.list.matrices(1, self.patches(224, patch)?, hidden);
        // The patches' bias, and the last norm.
        self.list.vectors(3, hidden);
        if self.config.flag("vision_use_head")? != Some(false) {
            // It has a probe, and one norm.
            self.blocks(
                Block { norms: 3, ..VIT },
                1,
                hidden,
                self.config.size_or("intermediate_size", 3072)?,
            );
        }
        Ok(hidden)
    }

    /// A class token, its position and the patches', and a norm before and after the blocks.
    fn class_and_positions(&mut self, hidden: Count, patches: Count) {
        self.list.matrices(1, patches + 1, hidden);
        self.list.vectors(5, hidden);
    }

    fn clip(&mut self) -> Result<Count, Problem> {
        let (hidden, patch) = self.trunk(VIT, [12, 768, 3072, 32])?;
        self.class_and_positions(hidden, self.patches(224, patch)?);
        Ok(hidden)
    }

    fn pixtral(&mut self) -> Result<Count, Problem> {
        let (hidden, _) = self.trunk(LLAMA, [24, 1024, 4096, 16])?;
        self.list.vectors(1, hidden);
        Ok(hidden)
    }

    fn llava(&mut self, outer: &Config, hidden: Count, usually_has_bias: bool) -> Result<(), Problem> {
        let taps =
            outer.get("vision_feature_layer").and_then(|list| list.as_array()).map_or(1, Vec::len) as Count;
        let has_bias = outer.flag("multimodal_projector_bias")?.unwrap_or(usually_has_bias);
        self.list.linears(1, self.decoder, taps * hidden, has_bias);
        self.list.linears(1, self.decoder, self.decoder, has_bias);
        Ok(())
    }

    /// The patches of a video, and `mergers` MLPs that each make one token of several. Returns their inputs.
    fn qwen_ends(
        &mut self,
        hidden: Count,
        usual_patch: Count,
        mergers: Count,
        output_key: &str,
    ) -> Result<Count, Problem> {
        let size = |key, usual| self.config.size_or(key, usual);
        let pixels = size("temporal_patch_size", 2)?
            * size("patch_size", usual_patch)?.pow(2)
            * size("in_channels", 3)?;
        let (merged, output) = (hidden * size("spatial_merge_size", 2)?.pow(2), size(output_key, 3584)?);
        self.list.matrices(1, hidden, pixels);
        self.list.linears(mergers, merged, merged, true);
        self.list.linears(mergers, output, merged, true);
        Ok(merged)
    }

    fn qwen2(&mut self) -> Result<(), Problem> {
        let hidden = self.config.size_or("embed_dim", 1280)?;
        self.blocks(
            VIT,
            self.config.size_or("depth", 32)?,
            hidden,
            hidden * self.config.size_or("mlp_ratio", 4)?,
        );
        self.list.vectors(2, hidden);
        self.qwen_ends(hidden, 14, 1, "hidden_size").map(drop)
    }

    fn qwen2_5(&mut self) -> Result<(), Problem> {
        let (hidden, width) =
            (self.config.size_or("hidden_size", 3584)?, self.config.size_or("intermediate_size", 3420)?);
        self.blocks(
            Block { is_gated: true, norms: 2, ..VIT },
            self.config.size_or("depth", 32)?,
            hidden,
            width,
        );
        self.list.vectors(1, hidden);
        self.qwen_ends(hidden, 14, 1, "out_hidden_size").map(drop)
    }

    /// `taps` inner layers have a merger of their own.
    fn qwen3(&mut self, taps: Count) -> Result<(), Problem> {
        let (hidden, width) =
            (self.config.size_or("hidden_size", 1152)?, self.config.size_or("intermediate_size", 4304)?);
        self.blocks(VIT, self.config.size_or("depth", 27)?, hidden, width);
        self.list.matrices(1, self.config.size_or("num_position_embeddings", 2304)?, hidden);
        self.list.vectors(3, hidden);
        let merged = self.qwen_ends(hidden, 16, 1 + taps, "out_hidden_size")?;
        self.list.vectors(2 * taps, merged);
        Ok(())
    }

    fn llama4(&mut self) -> Result<(), Problem> {
        let (hidden, patch) = self.trunk(VIT, [34, 768, 5632, 14])?;
        self.class_and_positions(hidden, self.patches(448, patch)?);
        let size = |key, usual| self.config.size_or(key, usual);
        let output = size("projector_output_dim", 4096)?;
        self.list.matrices(1, size("projector_input_dim", 4096)?, size("intermediate_size", 5632)?);
        self.list.matrices(1, output, output);
        self.list.matrices(1, self.decoder, size("vision_output_dim", 7680)?);
        Ok(())
    }

    fn mllama(&mut self) -> Result<(), Problem> {
        let block = Block { has_attention_bias: false, ..VIT };
        let (hidden, patch) = self.trunk(block, [32, 1280, 5120, 14])?;
        let (patches, global) = (self.patches(448, patch)?, self.config.size_or("num_global_layers", 8)?);
        self.blocks(block, global, hidden, self.config.size_or("intermediate_size", 5120)?);
        self.class_and_positions(hidden, patches);
        // For each tile of each aspect ratio: its positions, and an embedding before and after the blocks.
        let ratios =
            Some(self.config.list("supported_aspect_ratios")?.len()).filter(|count| *count > 0).unwrap_or(8);
        self.list.matrices(
            (ratios as Count + 1) * self.config.size_or("max_num_tiles", 4)?,
            patches + 3,
            hidden,
        );
        // Gates.
        self.list.vectors(2 * global + 3, 1);
        self.list.linears(1, self.decoder, self.config.size_or("vision_output_dim", 7680)?, true);
        Ok(())
    }

    fn gemma4(&mut self) -> Result<(), Problem> {
        let (hidden, _) = self.trunk(Block { norms: 4, ..LLAMA }, [16, 768, 3072, 16])?;
        self.list
            .vectors(2 * self.config.size_or("num_hidden_layers", 16)?, self.config.size_or("head_dim", 64)?);
        self.list.matrices(2, self.config.size_or("position_embedding_size", 10_240)?, hidden);
        self.list.matrices(1, self.decoder, hidden);
        Ok(())
    }
}
