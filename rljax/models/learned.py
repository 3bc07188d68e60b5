"""`fit`, and the one interface to all that it learns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from rljax.control.problem import Problem
from rljax.core.algorithm import Metrics
from rljax.core.env import Env
from rljax.core.fields import FRACTION
from rljax.core.policies import as_observation
from rljax.core.random import as_key
from rljax.core.replay import Replay
from rljax.core.spaces import Discrete, Space, as_space, is_space
from rljax.core.struct import as_pytree, struct
from rljax.models.data import Example, Scale, as_replay, follows, shares
from rljax.models.mixture import Mixture
from rljax.models.neural import recall
from rljax.models.termination import Termination

# The spread that is given to a target that never changes, which is then predicted as it was.
_CONSTANT = 1e-6


class Outcome(NamedTuple):
    """The next state and the reward."""

    state: jax.Array
    reward: jax.Array

    @staticmethod
    def of(vector: jax.Array) -> "Outcome":
        """From the two joined, as a model's `distribution` has them."""
        return Outcome(vector[..., :-1], vector[..., -1])


class Weights(NamedTuple):
    """All that fitting changes."""

    model: Any
    autoencoder: Any
    termination: Any
    states: Scale
    actions: Scale
    targets: Scale


@struct
class LearnedModel:
    """Fitted dynamics, reward and termination, as pure functions in the environment's units.

    A state is the flat observation, or its code if there is an `autoencoder`. `predict`, `std`,
    `sample` and `distribution` take one state or a batch, and `memory` is by default that of an
    episode's start.
    """

    model: Any
    autoencoder: Any
    termination: Any
    action_space: Any
    weights: Any = None

    def init(self, key: jax.Array, size: int) -> "LearnedModel":
        """A copy with fresh weights, for observations of `size` numbers."""
        keys, space, coder = jax.random.split(key, 3), self.action_space, self.autoencoder
        states = size if coder is None else coder.latent_size
        actions = space.n if isinstance(space, Discrete) else space.low.size
        weights = Weights(
            self.model.init(keys[0], states + actions, states + 1),
            None if coder is None else coder.init(keys[1], size),
            None if self.termination is None else self.termination.init(keys[2], states),
            *map(Scale.identity, (states, actions, states + 1)),
        )
        return self.replace(weights=weights)  # type: ignore[attr-defined]

    def refit(self, data: Any, key: Any = 0) -> tuple["LearnedModel", Metrics]:
        """A copy that is fitted to these data, going on from the present weights, and its loss."""
        return _refit(self, as_replay(data, self.action_space), as_key(key))

    @property
    def state_size(self) -> int:
        """The numbers in a state."""
        return self.weights.states.mean.shape[-1]

    def encode(self, observation: Any) -> jax.Array:
        """The state for one observation."""
        return self._encode(ravel_pytree(as_observation(observation))[0].astype(float))

    def _encode(self, flat: jax.Array) -> jax.Array:
        coder = self.autoencoder
        return flat if coder is None else coder.encode(self.weights.autoencoder, flat)

    def decode(self, state: jax.Array) -> jax.Array:
        """The flat observation of a state."""
        coder = self.autoencoder
        return state if coder is None else coder.decode(self.weights.autoencoder, state)

    def distribution(self, state: Any, action: Any, memory: Any = None) -> Mixture:
        """The law of the next state and the reward, joined in one vector."""
        state, action = jnp.asarray(state, float), jnp.asarray(action)
        if state.shape[-1:] != (self.state_size,):
            raise ValueError(
                f"A state has {self.state_size} numbers, but this has shape {state.shape}. "
                "Use encode(observation)."
            )
        memory = self.reset() if memory is None else jnp.asarray(memory, float)
        memory = jnp.broadcast_to(memory, (*state.shape[:-1], memory.shape[-1]))
        return _distribution(self, state, action, memory)

    def predict(self, state: Any, action: Any, memory: Any = None) -> Outcome:
        """The mean of what follows."""
        return Outcome.of(self.distribution(state, action, memory).mean())

    def std(self, state: Any, action: Any, memory: Any = None) -> Outcome:
        """The standard deviation of what follows."""
        return Outcome.of(self.distribution(state, action, memory).std())

    def sample(self, key: Any, state: Any, action: Any, memory: Any = None) -> Outcome:
        """A draw of what follows."""
        return Outcome.of(self.distribution(state, action, memory).sample(as_key(key)))

    def termination_probability(self, state: Any) -> jax.Array:
        """The chance that reaching this state ends the episode."""
        if self.termination is None:
            return jnp.zeros(())
        scaled = self.weights.states(jnp.asarray(state, float))
        return self.termination.probability(self.weights.termination, scaled)

    def reset(self) -> jax.Array:
        """The memory at the start of an episode. It is empty for most models."""
        return self.model.reset()

    def remember(self, memory: Any, state: Any, action: Any, next_state: Any) -> jax.Array:
        """The memory after one step."""
        change = self.weights.targets(jnp.append(next_state - state, 0))[:-1]
        return self.model.remember(self.weights.model, memory, self._inputs(state, action), change)

    def _inputs(self, state: jax.Array, action: jax.Array) -> jax.Array:
        action = _as_vector(self.action_space, action)
        return jnp.concatenate([self.weights.states(state), self.weights.actions(action)])

    def advance(self, situation: jax.Array, action: Any, key: Any = None) -> tuple[Any, Any, Any]:
        """From a state joined to its memory: the next, the reward, and the chance of termination.

        It follows the mean, unless it is given a key.
        """
        state, memory = situation[: self.state_size], situation[self.state_size :]
        law = self.distribution(state, action, memory)
        reached, reward = Outcome.of(law.mean() if key is None else law.sample(key))
        following = jnp.concatenate([reached, self.remember(memory, state, action, reached)])
        return following, reward, self.termination_probability(reached)

    def problem(self, discount: Any = 1.0) -> Problem:
        """The problem of maximising the return along the mean, for any planner of `control`.

        Its x is the state, the memory, and the weight of the next reward: the discount so far,
        times the chance that the episode goes on. `start` makes x0.
        """
        space = self.action_space
        if isinstance(space, Discrete):
            raise TypeError("A Problem needs continuous actions. Search in as_env(...) instead.")
        params = (self, FRACTION.cast("discount", discount))
        return Problem(_dynamics, _cost, _no_cost, params, (space.low.ravel(), space.high.ravel()))

    def start(self, observation: Any, memory: Any = None) -> jax.Array:
        """The x0 of `problem` for an observation."""
        memory = self.reset() if memory is None else memory
        return jnp.concatenate([self.encode(observation), memory, jnp.ones(1)])

    def situations(self, data: Any, key: Any, count: int, history: int = 16) -> jax.Array:
        """Random states of the data, each joined to its memory of up to `history` steps."""
        replay = as_replay(data, self.action_space)
        length = history + 1 if self.reset().size else 1
        # A history that runs past the oldest step is cut there, as that does not follow.
        slots = replay.sequences(as_key(key), count) - jnp.arange(length)[::-1, None]
        examples = _examples(self, replay).read(slots % replay.capacity)
        memories = recall(self.model, self.weights.model, examples)[-1]
        return jnp.concatenate([self._encode(replay.read(slots[-1]).observation), memories], 1)

    def as_env(
        self, starts: Any, *, discount: Any = 0.99, time_limit: Any = 200, stochastic: bool = True
    ) -> Env:
        """The model as a differentiable environment, for any learner, planner or search.

        It observes the state joined to the memory.

        Args:
            starts: Rows from which an episode draws its start: states, or `situations`.
            stochastic: Whether to sample. If not, it follows the mean, and terminates where that
                is likelier than not.
        """
        from rljax.models.environment import as_env

        return as_env(self, starts, discount, time_limit, stochastic)


def _as_vector(space: Space, action: Any) -> jax.Array:
    action = jnp.asarray(action)
    size = 1 if isinstance(space, Discrete) else space.low.size
    if action.size != size:
        raise ValueError(f"Each state needs an action of {size} numbers, not {action.shape}.")
    if isinstance(space, Discrete):
        return jax.nn.one_hot(action.reshape(()), space.n)
    return space.clip(action.reshape(space.shape).astype(float)).ravel()


@jax.jit
def _distribution(learned: LearnedModel, state: Any, action: Any, memory: Any) -> Mixture:
    def one(state: jax.Array, action: jax.Array, memory: jax.Array) -> Mixture:
        law = learned.model.predict(learned.weights.model, memory, learned._inputs(state, action))
        mean, std = learned.weights.targets
        return law.rescaled(std, mean + jnp.append(state, 0))

    function: Callable[..., Mixture] = one
    for _ in state.shape[:-1]:
        function = jax.vmap(function)
    return function(state, action, memory)


def _dynamics(x: jax.Array, u: jax.Array, t: Any, params: Any) -> jax.Array:
    learned, discount = params
    following, _, ending = learned.advance(x[:-1], u)
    return jnp.append(following, discount * (1 - ending) * x[-1])


def _cost(x: jax.Array, u: jax.Array, t: Any, params: Any) -> jax.Array:
    return -x[-1] * params[0].advance(x[:-1], u)[1]


def _no_cost(x: jax.Array, params: Any) -> jax.Array:
    return jnp.zeros(())


def _targets(learned: LearnedModel, replay: Replay) -> jax.Array:
    data = replay.items
    changes = learned._encode(data.next_observation) - learned._encode(data.observation)
    return jnp.column_stack([changes, data.reward])


def _examples(learned: LearnedModel, replay: Replay) -> Replay:
    data = replay.items
    inputs = jax.vmap(learned._inputs)(learned._encode(data.observation), data.action)
    targets = learned.weights.targets(_targets(learned, replay))
    return replay._replace(items=Example(inputs, targets, data.time, follows(data)))


@jax.jit
def _refit(learned: Any, replay: Replay, key: jax.Array) -> tuple[LearnedModel, Metrics]:
    def changed(**parts: Any) -> Any:
        return learned.replace(weights=learned.weights._replace(**parts))

    keys, data, weights, metrics = jax.random.split(key, 3), replay.items, shares(replay), {}
    if learned.autoencoder is not None:
        snapshots = replay._replace(items=data.observation)
        coder, missed = learned.autoencoder.fit(learned.weights.autoencoder, keys[0], snapshots)
        learned, metrics = changed(autoencoder=coder), {"reconstruction_error": missed}
    actions = jax.vmap(lambda action: _as_vector(learned.action_space, action))(data.action)
    learned = changed(
        states=Scale.of(learned._encode(data.observation), weights),
        actions=Scale.of(actions, weights),
        targets=Scale.of(_targets(learned, replay), weights, _CONSTANT),
    )
    if learned.termination is not None:
        ends = (learned.weights.states(learned._encode(data.next_observation)), data.terminated)
        classifier = learned.termination.fit(learned.weights.termination, keys[1], *ends, weights)
        learned = changed(termination=classifier)
    params, loss = learned.model.fit(learned.weights.model, keys[2], _examples(learned, replay))
    return changed(model=params), metrics | {"model_loss": loss}


def unfitted(model: Any, autoencoder: Any, termination: Any, action_space: Any) -> LearnedModel:
    """Check the parts of a learned model, and join them, with no weights yet."""
    methods = ("init", "fit", "predict", "reset", "remember")
    if isinstance(model, type) or not all(hasattr(model, name) for name in methods):
        raise TypeError(f"model must be an instance such as models.Ensemble(), not {model!r:.60}.")
    if isinstance(autoencoder, type) or not (autoencoder is None or hasattr(autoencoder, "encode")):
        raise TypeError(f"autoencoder must be such as models.POD(8), not {autoencoder!r:.60}.")
    space = as_space(action_space)
    if not is_space(space):
        raise TypeError("A model needs one Discrete or Box of actions. Join them into one.")
    return LearnedModel(as_pytree("model", model), autoencoder, termination, space)


def fit(
    model: Any,
    data: Any,
    action_space: Any,
    *,
    key: Any = 0,
    autoencoder: Any = None,
    termination: Any = Termination(),
) -> LearnedModel:
    """Learn the dynamics, the reward and the termination from recorded steps.

    Args:
        model: Its kind and settings, such as `Ensemble()`.
        data: The episodes of `rljax.simulate`, or `Transitions`.
        action_space: The environment's.
        autoencoder: `POD` or `Autoencoder`, to learn the dynamics of a smaller state.
        termination: None saves its cost where episodes never terminate.
    """
    learned = unfitted(model, autoencoder, termination, action_space)
    return _fit(learned, as_replay(data, learned.action_space), as_key(key))


@jax.jit
def _fit(learned: LearnedModel, replay: Replay, key: jax.Array) -> LearnedModel:
    init_key, key = jax.random.split(key)
    return _refit(learned.init(init_key, replay.items.observation.shape[1]), replay, key)[0]
