"""The one place that knows what is fast on which back end.

A CPU wants narrow work that stays in cache, in loops compiled whole. An accelerator wants wide
`vmap`s and few steps.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.extend.core as jex
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

T = TypeVar("T")

_CACHE_BYTES = 1 << 19
_ACCELERATOR_BYTES = 1 << 30

# Axes up to this length are written out as scalar operations, which XLA fuses and keeps in
# registers; it compiles a reduction as a loop of its own.
UNROLL_LIMIT = 16


def on_cpu() -> bool:
    """Whether computations go to the CPU."""
    return jax.default_backend() == "cpu"


def is_key(array: Any) -> bool:
    """Whether an array holds typed random keys."""
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def key_bits(array: Any) -> Any:
    """The integers inside typed keys. Any other array is returned as it is."""
    return jax.random.key_data(array) if is_key(array) else array


def size_in_bytes(tree: Any) -> int:
    """The memory that a pytree of arrays, or of their shapes, takes."""
    leaves = [x if hasattr(x, "dtype") else np.asarray(x) for x in jax.tree.leaves(tree)]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


def piece_width(members: int, member_bytes: int) -> int:
    """How many members of a batch to `vmap` together."""
    budget = _CACHE_BYTES if on_cpu() else _ACCELERATOR_BYTES
    return max(1, min(members, budget // max(1, member_bytes)))


def map_batch(function: Callable[[Any], T], tree: Any, batch_shape: tuple[int, ...]) -> T:
    """Apply `function` over the leading axes `batch_shape`, which every leaf of `tree` has."""
    if not batch_shape:
        return function(tree)
    members, rank = math.prod(batch_shape), len(batch_shape)
    flat = jax.tree.map(lambda x: x.reshape(members, *x.shape[rank:]), tree)
    widest = piece_width(members, size_in_bytes(flat) // members)
    # A remainder would be compiled a second time, so prefer a width that leaves none.
    width = next((w for w in range(widest, widest // 4, -1) if members % w == 0), widest)
    results = jax.lax.map(function, flat, batch_size=None if width == 1 else width)
    return jax.tree.map(lambda x: x.reshape(*batch_shape, *x.shape[1:]), results)


def compile_program(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compile. On a CPU, networks run faster in the order that keeps least in memory."""
    has_networks = on_cpu() and "dot_general" in lowered.as_text()
    schedule = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    return lowered.compile(compiler_options={**schedule} if has_networks else None)


def stored(function: Callable[[], T]) -> T:
    """Have XLA compute a result once and keep it, and not again inside each of its consumers."""
    # JAX 0.10 drops an optimization_barrier before it fuses.
    return set_xla_metadata(jax.jit(function)(), inlineable="false") if on_cpu() else function()


def as_one_kernel(function: Callable[..., T], *tables: Any) -> T:
    """Run `function`, a loop over scalars and short vectors, as one CPU kernel.

    XLA's CPU runtime dispatches each operation of a loop body apart, at some 30 ns each, unless
    the body touches under a kilobyte. Marking the call compiles it whole, which is ten times
    faster for a tabular update. XLA can do that only for code with no library calls, so any other
    function runs as it is. Results are the same, and `vmap` and `grad` work. Return only what is
    needed, because unused results are still computed.

    Args:
        tables: Passed to `function`, which must update entries of each and return it. They are
            then never copied. The function closes over all else.
    """
    if not on_cpu():
        return function(*tables)
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*tables)
    shared, arguments = len(closed.consts), [*closed.consts, *jax.tree.leaves(tables)]

    def plain(*inputs: Any) -> list[Any]:
        return jax.core.eval_jaxpr(closed.jaxpr, inputs[:shared], *inputs[shared:])

    # XLA aborts on a kernel with an input that it has optimised away. So a barrier hides which
    # inputs are constant, and an entry of each is returned, unless that would force a copy.
    def reading_every_input(*inputs: Any) -> Any:
        probed = [x for i, x in enumerate(inputs) if i < shared or x.size <= 256]
        return plain(*inputs), [key_bits(x).ravel()[0] != 0 for x in probed]

    # Batching and transposing make scatters, which a kernel cannot hold.
    @jax.custom_jvp
    @jax.custom_batching.sequential_vmap
    def kernel(*inputs: Any) -> list[Any]:
        outputs = jax.jit(reading_every_input)(*jax.lax.optimization_barrier(inputs))
        outputs = set_xla_metadata(outputs, xla_cpu_small_call="true", inlineable="false")
        return jax.lax.optimization_barrier(outputs)[0]

    kernel.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    fits = min(map(jnp.size, arguments), default=0) > 0 and _fits_one_kernel(closed.jaxpr)
    outputs = (kernel if fits else plain)(*arguments)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


_KERNEL_PRIMITIVES = frozenset(
    """
    abs add add_any and atan2 bitcast_convert_type broadcast_in_dim ceil clamp closed_call
    concatenate cond convert_element_type copy cos custom_jvp_call div dynamic_slice
    dynamic_update_slice empty empty2 eq exp expm1 floor gather ge gt integer_pow iota is_finite jit
    le le_to log log1p logistic lt lt_to max min mul ne neg not or pad pow
    random_bits random_fold_in random_split random_unwrap random_wrap rem reshape rev round
    rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign sin slice split
    sqrt square squeeze stack stop_gradient sub tan tanh transpose unstack while xor
    """.split()  # noqa: SIM905
)
# XLA hands larger reductions and matrix products to a library.
_OPERAND_LIMITS = {
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min", "reduce_and", "reduce_or"), 2048),
    **dict.fromkeys(("argmax", "argmin"), 2048),
    "cumsum": 64,
    "dot_general": 16,
}


def _fits_one_kernel(jaxpr: jex.Jaxpr) -> bool:
    def fits(equation: Any) -> bool:
        name = equation.primitive.name
        if name in _OPERAND_LIMITS:
            return all(operand.aval.size <= _OPERAND_LIMITS[name] for operand in equation.invars)
        inner = jex.jaxprs_in_params(equation.params)
        return name in _KERNEL_PRIMITIVES and all(map(_fits_one_kernel, inner))

    return all(map(fits, jaxpr.eqns))
