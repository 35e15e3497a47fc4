"""All the epochs of one member as one compiled program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from steadfit.subgroups._dpe._objective import Member, member_loss
from steadfit.subgroups._dpe._settings import DpeSettings


def descend(
    loss: Callable[..., jax.Array],
    start: Any,
    rows: jax.Array,
    codes: jax.Array,
    batches: jax.Array,
    settings: DpeSettings,
) -> tuple[Any, jax.Array]:
    """SGD with momentum. Returns the parameters after each epoch, and the loss at each step."""
    optimiser = optax.sgd(settings.learning_rate, settings.momentum)

    def step(carry: Any, batch: jax.Array) -> tuple[Any, jax.Array]:
        parameters, velocity = carry
        value, gradient = jax.value_and_grad(loss)(parameters, rows[batch], codes[batch])
        update, velocity = optimiser.update(gradient, velocity)
        return (optax.apply_updates(parameters, update), velocity), value

    def epoch(carry: Any, its_batches: jax.Array) -> tuple[Any, Any]:
        carry, values = jax.lax.scan(step, carry, its_batches)
        return carry, (carry[0], values)

    return jax.lax.scan(epoch, (start, optimiser.init(start)), batches)[1]


@partial(jax.jit, static_argnames="settings")
def train_member(
    prototypes: jax.Array,
    frozen: jax.Array,
    n_frozen: int,
    ips_weight: float,
    rows: jax.Array,
    codes: jax.Array,
    batches: jax.Array,
    settings: DpeSettings,
) -> tuple[Member, jax.Array]:
    loss = member_loss(frozen, n_frozen, ips_weight, settings)
    start = Member(prototypes, jnp.ones((), prototypes.dtype))
    return descend(loss, start, rows, codes, batches, settings)
