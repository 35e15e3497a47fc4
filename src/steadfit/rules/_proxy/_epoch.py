"""One compiled epoch. Rates, step counts and K are data, so changing them compiles nothing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from steadfit.rules._proxy._network import Array, Arrays, proxy_coefficients
from steadfit.rules._proxy._objective import fit_and_alignment

_ADAM = optax.scale_by_adam()


class Learner(NamedTuple):
    """Parameters and Adam's moments for them."""

    parameters: Any
    moments: Any


class Batches(NamedTuple):
    """The leading axis counts steps. Padding rows have a share of zero."""

    design: Array
    target: Array
    shares: Array
    seed: Array
    proxy_rate: Array
    codebook_rate: Array


class Controls(NamedTuple):
    n_steps: Array
    n_rules: Array
    """Zero while the proxy warms up without a codebook."""
    alignment: Array
    dropout: Array
    weight_decay: Array
    huber_width: Array


@jax.jit
def new_learner(parameters: Any) -> Learner:
    return Learner(parameters, _ADAM.init(parameters))


def _dropout(hidden: Array, rate: Array, seed: Array) -> Array:
    """Masks come from MurmurHash3's finaliser: jax.random costs as much as the layer on a CPU."""
    bits = jnp.arange(hidden.size, dtype=jnp.uint32).reshape(hidden.shape) + seed
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    keep = (bits >> 8).astype(jnp.int32) >= (rate * 2**24).astype(jnp.int32)
    return jnp.where(keep, hidden * (1 / (1 - rate)), 0)


def _loss(
    network: Arrays, codebook: Array, encoding: Arrays, batch: Batches, controls: Controls
) -> Array:
    def drop(hidden: Array, layer: int) -> Array:
        return _dropout(hidden, controls.dropout, batch.seed + jnp.uint32(layer << 24))

    coefficients = proxy_coefficients(jnp, network, encoding, batch.design, drop)
    fit, alignment = fit_and_alignment(
        coefficients, codebook, controls.n_rules, batch.design, batch.target, batch.shares
    )
    values = (batch.design * coefficients).sum(axis=1)
    warm_up = 2 * batch.shares @ optax.huber_loss(values, batch.target, delta=controls.huber_width)
    return jnp.where(controls.n_rules > 0, fit + (1 + controls.alignment) * alignment, warm_up)


def _adam_step(learner: Learner, gradient: Any, rate: Array, decay: Array) -> Learner:
    directions, moments = _ADAM.update(gradient, learner.moments)
    parameters = jax.tree.map(
        lambda value, direction: value - rate * (direction + decay * value),
        learner.parameters,
        directions,
    )
    return Learner(parameters, moments)


@jax.jit
def run_epoch(
    proxy: Learner, codebook: Learner, encoding: Arrays, batches: Batches, controls: Controls
) -> tuple[Learner, Learner, Array]:
    """One joint AdamW step a batch. Returns the mean loss too."""

    def step(index: Array, state: tuple[Learner, Learner, Array]) -> tuple[Learner, Learner, Array]:
        proxy, codebook, total = state
        batch = jax.tree.map(lambda values: values[index], batches)
        loss, (to_proxy, to_codebook) = jax.value_and_grad(_loss, argnums=(0, 1))(
            proxy.parameters, codebook.parameters, encoding, batch, controls
        )
        return (
            _adam_step(proxy, to_proxy, batch.proxy_rate, controls.weight_decay),
            _adam_step(codebook, to_codebook, batch.codebook_rate, 0),
            total + loss / controls.n_steps.astype(loss.dtype),
        )

    return jax.lax.fori_loop(0, controls.n_steps, step, (proxy, codebook, jnp.float32(0)))
