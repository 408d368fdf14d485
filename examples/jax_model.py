"""A small transformer with random weights, for jax_runner.py.

As in a TPU runner, a step is one flat array with the tokens of all its requests, so `jax.jit`
compiles once for each length of that array. Attention looks back over a short window, which keeps
the KV cache small.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

VOCABULARY = 512
HEADS = 4
WINDOW = 8


class Layer(NamedTuple):
    attention_in: jax.Array
    attention_out: jax.Array
    up: jax.Array
    down: jax.Array


class Weights(NamedTuple):
    embedding: jax.Array
    layers: list[Layer]


def random_weights(width: int, layers: int) -> Weights:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> jax.Array:
        values = random.normal(scale=rows**-0.5, size=(rows, columns))
        placed: jax.Array = jax.device_put(values.astype(np.float32))
        return placed

    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return Weights(
        matrix(VOCABULARY, width),
        [Layer(*(matrix(*shape) for shape in shapes)) for _ in range(layers)],
    )


def empty_cache(weights: Weights, requests: int) -> list[jax.Array]:
    """For each layer, the keys and values of the last WINDOW tokens of each request."""
    shape = (requests * WINDOW, 2 * weights.embedding.shape[1])
    return [jax.device_put(np.zeros(shape, np.float32)) for _ in weights.layers]


def normalised(hidden: jax.Array) -> jax.Array:
    return hidden * jax.lax.rsqrt(jnp.mean(hidden**2, axis=-1, keepdims=True) + 1e-6)


def attend(queries: jax.Array, keys_and_values: jax.Array, visible: jax.Array) -> jax.Array:
    count = len(queries)
    keys, values = jnp.split(keys_and_values.reshape(count, WINDOW, 2 * HEADS, -1), 2, axis=2)
    scores = jnp.sum(queries.reshape(count, 1, HEADS, -1) * keys, axis=-1) / keys.shape[-1] ** 0.5
    # The penalty for distance is all that the model knows of positions.
    scores -= 0.1 * jnp.arange(WINDOW)[:, None]
    shares = jax.nn.softmax(scores, axis=1, where=visible[..., None])
    return jnp.sum(shares[..., None] * values, axis=1).reshape(count, -1)


def forward(
    weights: Weights,
    cache: list[jax.Array],
    tokens: ArrayLike,
    lengths: ArrayLike,
    computed: ArrayLike,
) -> tuple[jax.Array, list[jax.Array]]:
    """Give the next-token logits of each request, and the new cache.

    Request r has `lengths[r]` of the `tokens`, and `computed[r]` in earlier steps. Tokens past the
    last request are padding, and so are requests of length 0.
    """
    tokens, lengths, computed = jnp.asarray(tokens), jnp.asarray(lengths), jnp.asarray(computed)
    index, ends, cached = jnp.arange(len(tokens)), jnp.cumsum(lengths), len(cache[0])
    request = jnp.minimum(jnp.sum(index[:, None] >= ends, axis=1), len(ends) - 1)
    offset = index - (ends - lengths)[request]
    position = computed[request] + offset

    # A token finds each predecessor in this step or else in the cache, which is a ring.
    back = jnp.arange(WINDOW)
    in_cache = request[:, None] * WINDOW + (position[:, None] - back) % WINDOW
    source = jnp.where(back <= offset[:, None], cached + index[:, None] - back, in_cache)
    visible = back <= position[:, None]
    kept = (index < ends[request]) & (index >= ends[request] - WINDOW)
    target = jnp.where(kept, in_cache[:, 0], cached)

    hidden, new_cache = weights.embedding[tokens], []
    for layer, past in zip(weights.layers, cache, strict=True):
        projected = normalised(hidden) @ layer.attention_in
        queries, present = jnp.split(projected, [hidden.shape[1]], axis=1)
        attended = attend(queries, jnp.concatenate([past, present])[source], visible)
        hidden += attended @ layer.attention_out
        hidden += jax.nn.gelu(normalised(hidden) @ layer.up) @ layer.down
        new_cache.append(past.at[target].set(present, mode="drop"))
    return normalised(hidden[ends - 1]) @ weights.embedding.T, new_cache
