//! A Llama for one sequence. Unlike candle's, it gives the logits of several positions, and can go back, as speculation needs.

use anyhow::{Result, ensure};
use candle_core::{D, DType, Module, Tensor};
use candle_nn::rotary_emb::rope;
use candle_nn::{Embedding, Linear, RmsNorm, VarBuilder, linear_no_bias, rms_norm};
use candle_transformers::models::llama::Config;
use cumat_candle::{CumatOps, lend};

pub struct Llama {
    embedding: Embedding,
    layers: Vec<Layer>,
    norm: RmsNorm,
    head: Linear,
    heads: usize,
    head_len: usize,
    kv_len: usize,
    /// Of the rotation of each pair of a head's elements.
    frequencies: Tensor,
}

struct Layer {
    attention_norm: RmsNorm,
    /// Queries, keys and values.
    projections: [Linear; 3],
    output: Linear,
    mlp_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

/// For each layer, a row of keys and one of values for each position.
pub struct Cache(Vec<[Tensor; 2]>);

impl Llama {
    pub fn load(weights: &VarBuilder, config: &Config) -> Result<Self> {
        ensure!(
            config.rope_scaling.is_none(),
            "this example cannot run a model with `rope_scaling`"
        );
        let (hidden, inner, heads) =
            (config.hidden_size, config.intermediate_size, config.num_attention_heads);
        let (head_len, vocabulary) = (hidden / heads, config.vocab_size);
        let kv_len = config.num_key_value_heads * head_len;
        let norm = |weights| rms_norm(hidden, config.rms_norm_eps, weights);
        let layer = |number: usize| {
            let own = weights.pp(format!("model.layers.{number}"));
            let attention = |name, len| linear_no_bias(hidden, len, own.pp("self_attn").pp(name));
            Ok(Layer {
                attention_norm: norm(own.pp("input_layernorm"))?,
                projections: [
                    attention("q_proj", hidden)?,
                    attention("k_proj", kv_len)?,
                    attention("v_proj", kv_len)?,
                ],
                output: attention("o_proj", hidden)?,
                mlp_norm: norm(own.pp("post_attention_layernorm"))?,
                gate: linear_no_bias(hidden, inner, own.pp("mlp.gate_proj"))?,
                up: linear_no_bias(hidden, inner, own.pp("mlp.up_proj"))?,
                down: linear_no_bias(inner, hidden, own.pp("mlp.down_proj"))?,
            })
        };
        let embedding = candle_nn::embedding(vocabulary, hidden, weights.pp("model.embed_tokens"))?;
        let frequency =
            |pair: usize| config.rope_theta.powf((2 * pair) as f32 / head_len as f32).recip();
        Ok(Self {
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: norm(weights.pp("model.norm"))?,
            head: match config.tie_word_embeddings {
                true => Linear::new(embedding.embeddings().clone(), None),
                false => linear_no_bias(hidden, vocabulary, weights.pp("lm_head"))?,
            },
            frequencies: Tensor::from_iter((0..head_len / 2).map(frequency), weights.device())?,
            embedding,
            heads,
            head_len,
            kv_len,
        })
    }

    pub fn cache(&self, positions: usize) -> Result<Cache> {
        let rows =
            || Tensor::zeros((positions, self.kv_len), DType::F32, self.frequencies.device());
        Ok(Cache(self.layers.iter().map(|_| Ok([rows()?, rows()?])).collect::<Result<_>>()?))
    }

    /// The logits after each of the last `wanted` of `tokens`, the first of which is at `position`. They replace whatever
    /// the cache has from there on.
    pub fn forward(
        &self,
        tokens: &[u32],
        position: usize,
        wanted: usize,
        cache: &Cache,
    ) -> Result<Tensor> {
        let (device, len, end) = (self.frequencies.device(), tokens.len(), position + tokens.len());
        let slots = Tensor::arange(position as u32, end as u32, device)?;
        let angles = slots.to_dtype(DType::F32)?.unsqueeze(1)?.broadcast_mul(&self.frequencies)?;
        let (cos, sin) = (angles.cos()?, angles.sin()?);
        let is_seen = Tensor::arange(0, end as u32, device)?.broadcast_le(&slots.unsqueeze(1)?)?;
        let mask = is_seen.to_dtype(DType::F32)?.log()?;
        let by_head = |rows: &Tensor| {
            rows.reshape((1, rows.dim(0)?, (), self.head_len))?.transpose(1, 2)?.contiguous()
        };
        let by_position = |heads: Tensor| heads.transpose(1, 2)?.reshape((len, ()));

        let mut x = self.embedding.forward(&Tensor::new(tokens, device)?)?;
        for (layer, cached) in self.layers.iter().zip(&cache.0) {
            let normed = layer.attention_norm.forward(&x)?;
            let [queries, keys, values] =
                layer.projections.each_ref().map(|it| it.forward(&normed));
            let (queries, keys) =
                (rope(&by_head(&queries?)?, &cos, &sin)?, rope(&by_head(&keys?)?, &cos, &sin)?);
            let store = |cache: &Tensor, rows: Tensor| {
                let operands = (cache.lent_mut::<f32>(), slots.lent::<u32>(), rows.lent::<f32>());
                lend(operands, |(mut cache, slots, rows)| cache.scatter_rows(&slots, &rows))?;
                let all = by_head(&cache.narrow(0, 0, end)?)?;
                candle_transformers::utils::repeat_kv(all, self.heads * self.head_len / self.kv_len)
            };
            let (keys, values) =
                (store(&cached[0], by_position(keys)?)?, store(&cached[1], values?)?);
            let scores = (queries.matmul(&keys.t()?)? / (self.head_len as f64).sqrt())?
                .broadcast_add(&mask)?;
            let attended = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&values)?;
            x = (x + layer.output.forward(&by_position(attended)?)?)?;
            let normed = layer.mlp_norm.forward(&x)?;
            x = (x + layer
                .down
                .forward(&(layer.gate.forward(&normed)?.silu()? * layer.up.forward(&normed)?)?)?)?;
        }
        Ok(self.head.forward(&self.norm.forward(&x.narrow(
            D::Minus2,
            len - wanted,
            wanted,
        )?)?)?)
    }
}
