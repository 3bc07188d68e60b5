"""Each model against a system whose law is known. The data come from NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import control, models
from rljax.core.replay import Replay
from rljax.models.data import as_replay, follows
from tests.deep.support import quick_jit

BOX = rljax.Box(-1, 1, (1,))
SMALL = {"hidden_sizes": (16,), "updates": 1500, "activation": jnp.tanh, "learning_rate": 0.02}


def steps(law, count, seed):
    random = np.random.default_rng(seed)
    x, u = random.uniform(-1, 1, (2, count, 1))
    following, reward = law(x, u, random)
    return models.Transitions(x, u, reward[:, 0], following)


def smooth(x, u, random):
    noise = random.normal(size=(2, *x.shape))
    return x + np.sin(2 * x) / 2 + u / 2 + 0.1 * noise[0], 3 - x**2 + 0.2 * noise[1]


def two_modes(x, u, random):
    jump = np.where(random.random(x.shape) < 0.3, 1, -1)
    return x + u / 4 + jump + 0.05 * random.normal(size=x.shape), 0.1 * random.normal(size=x.shape)


@quick_jit
def law_on(model, data, fresh):
    learned = models.fit(model, data, BOX, termination=None)
    law = learned.distribution(fresh.observation, fresh.action)
    truth = jnp.column_stack([fresh.next_observation, fresh.reward])
    return law.mean(), law.std(), law.log_prob(truth), law.sample(jax.random.key(1)), truth


@pytest.mark.parametrize(
    "model",
    [
        models.MLPModel(**SMALL),
        models.Ensemble(models.MLPModel(**SMALL), 3),
        models.MixtureDensityNetwork(2, **SMALL),
        models.GaussianProcess(128, updates=40),
        models.GaussianMixture(5, restarts=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_smooth_system_is_recovered_with_its_noise(model):
    fresh = steps(smooth, 2000, 1)
    mean, std, _, drawn, truth = map(np.asarray, law_on(model, steps(smooth, 2000, 0), fresh))
    x, u = fresh.observation, fresh.action
    exact = np.hstack([x + np.sin(2 * x) / 2 + u / 2, 3 - x**2])
    assert (np.sqrt(np.mean((mean - exact) ** 2, 0)) < [0.035, 0.07]).all()
    assert std.mean(0) == pytest.approx([0.1, 0.2], rel=0.15)
    assert np.mean(abs(truth - mean) < 1.645 * std) == pytest.approx(0.9, abs=0.04)
    assert np.std((drawn - mean) / std) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("model", "has_modes"),
    [
        (models.MLPModel(**SMALL), False),
        (models.MixtureDensityNetwork(2, **SMALL), True),
        (models.GaussianMixture(5, restarts=1), True),
    ],
    ids=["MLP", "MDN", "GMM"],
)
def test_only_mixtures_capture_two_modes(model, has_modes):
    fresh = steps(two_modes, 2000, 1)
    _, _, log_prob, drawn, _ = map(np.asarray, law_on(model, steps(two_modes, 2000, 0), fresh))
    jumps = drawn[:, :1] - fresh.observation - fresh.action / 4
    entropy = np.log(2 * np.pi * np.e * 0.05 * 0.1) - 0.3 * np.log(0.3) - 0.7 * np.log(0.7)
    if has_modes:
        assert -log_prob.mean() == pytest.approx(entropy, abs=0.1)
        assert np.mean(abs(jumps - 1) < 0.2) == pytest.approx(0.3, abs=0.04)
        assert np.mean(abs(jumps) < 0.5) < 0.01
    else:
        assert -log_prob.mean() > entropy + 2
        assert np.mean(abs(jumps) < 0.5) > 0.3


def test_a_gaussian_process_has_the_textbook_posterior(x64):
    data, model = steps(smooth, 12, 0), models.GaussianProcess(16, updates=3)
    learned = quick_jit(functools.partial(models.fit, termination=None))(model, data, BOX)
    kernel = jax.tree.map(lambda x: np.exp(x[1]), learned.weights.model.kernels)
    points = np.hstack([data.observation, data.action])
    center, scale = points.mean(0), points.std(0) * kernel.log_lengths
    points = (np.vstack([points, [[0.2, 0.3], [40, 0]]]) - center) / scale
    gram = kernel.log_signal**2 * np.exp(-((points[:, None] - points) ** 2).sum(-1) / 2)
    gram += kernel.log_noise**2 * np.eye(14)
    weights = np.linalg.solve(gram[:12, :12], gram[:12, 12:]).T
    mean = data.reward.mean() + weights @ (data.reward - data.reward.mean())
    std = data.reward.std() * np.sqrt(np.diag(gram[12:, 12:] - weights @ gram[:12, 12:]))
    query = ([[0.2], [40]], [[0.3], [0]])
    assert learned.predict(*query).reward == pytest.approx(mean, rel=1e-5)
    assert learned.std(*query).reward == pytest.approx(std, rel=1e-5)


def episodes(advance, start, length, seed):
    """Transitions of whole episodes, from `advance(state, action, t, noise)` on a batch."""
    random, rows, state = np.random.default_rng(seed), [], start
    for t in range(length):
        action, noise = random.uniform(-1, 1, (len(start), 1)), random.normal(size=start.shape)
        following, reward = advance(state, action, t, noise)
        rows.append((state, action, reward, following))
        state = following
    parts = (np.stack(part, 1) for part in zip(*rows, strict=True))
    return models.Transitions(*(x.reshape(-1, *x.shape[2:]) for x in parts))


def test_a_recurrent_model_recovers_a_hidden_velocity():
    def spring(state, push, t, noise):
        speed = 0.8 * state[:, 1:] - 0.2 * state[:, :1] + 0.3 * push + 0.03 * noise[:, :1]
        return np.hstack([state[:, :1] + speed, speed]), push[:, 0]

    def positions(seed):
        data = episodes(spring, np.zeros((40, 2)), 50, seed)
        seen = data.observation[:, :1], data.next_observation[:, :1]
        return data._replace(observation=seen[0], next_observation=seen[1])

    @quick_jit
    def errors(data, fresh):
        model = models.RecurrentModel(6, hidden_sizes=(), sequence_length=10, learning_rate=0.02)
        learned = models.fit(model, data, BOX, termination=None)

        def step(memory, now):
            x, u, _, following = now[:4]
            law = learned.distribution(x, u, memory)
            return learned.remember(memory, x, u, following), (law.mean() - following, law.std())

        by_episode = jax.tree.map(lambda x: x.reshape(40, 50, -1), fresh)
        return jax.vmap(lambda episode: jax.lax.scan(step, learned.reset(), episode)[1])(by_episode)

    error, std = (np.asarray(x)[:, 1:, 0] for x in errors(positions(0), positions(1)))
    # With no memory the error would be 0.25.
    assert np.sqrt(np.mean(error**2)) == pytest.approx(0.03, abs=0.008)
    assert np.mean(abs(error) < 1.645 * std) == pytest.approx(0.9, abs=0.06)


def test_planning_in_local_models_equals_lqr_on_the_true_system():
    A, B = np.array([[[1, 0.2 * t], [-0.3, 0.9]] for t in range(3)]), np.array([[0.2], [1.0]])

    def advance(x, u, t, noise):
        return x @ A[t].T + u @ B.T + 0.01 * noise, -((x**2).sum(1) + (u**2).sum(1) * (1 + t)) / 2

    data = episodes(advance, np.random.default_rng(0).normal(size=(400, 2)), 3, 1)

    @quick_jit
    def planned(data):
        learned = models.fit(models.LocalLinear(3, window=0), data, BOX, termination=None)
        start = (learned.start([0.5, 0.5]), jnp.zeros((3, 1)))
        plan = control.ilqr(learned.problem(), *start, second_order=False)
        return plan, learned.std([0.5, 0], [0], [2]).state

    plan, std = planned(data)
    assert std == pytest.approx([0.01, 0.01], rel=0.1)
    law = control.lqr(control.LinearQuadratic(A, B, np.eye(2), [[[1]], [[2]], [[3]]]))
    assert plan.cost == pytest.approx(float(law.cost([0.5, 0.5])), rel=0.01)
    assert plan.gains[..., :2] == pytest.approx(np.asarray(law.gains), abs=0.01)


def test_a_learned_environment_ends_where_the_real_one_does():
    random = np.random.default_rng(0)
    x, move = random.uniform(-1, 1, (1000, 1)), random.integers(2, size=1000)
    following = x + 0.25 * (2 * move[:, None] - 1)
    data = models.Transitions(x, move, np.ones(1000), following, following[:, 0] > 1.1)
    model = models.MLPModel(hidden_sizes=(), updates=300, learning_rate=0.05)
    env = models.fit(model, data, 2).as_env([[0.0]], time_limit=9, stochastic=False)
    paths = rljax.simulate(lambda x: 1, env)
    assert paths.returns.item() == pytest.approx(5, abs=1e-3)
    assert paths.next_observations[0, :5, 0] == pytest.approx(0.25 * np.arange(1, 6), abs=0.01)


def snapshots(rows):
    return Replay.empty(rows[0], len(rows) + 3).add(rows)


def test_pod_is_the_truncated_svd_and_keeps_its_orientation():
    rows = np.random.default_rng(0).normal(size=(50, 6)) * [1, 5, 0.1, 2, 0.2, 0.3] + 7
    pod, fit = models.POD(2), quick_jit(models.POD.fit)
    basis, missed = fit(pod, pod.init(None, 6), None, snapshots(rows))
    left, sizes, right = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    best = rows.mean(0) + left[:, :2] * sizes[:2] @ right[:2]
    assert pod.decode(basis, pod.encode(basis, rows)) == pytest.approx(best, abs=1e-3)
    assert missed == pytest.approx(np.sum(sizes[2:] ** 2) / np.sum(sizes**2), rel=1e-3)
    turned = basis._replace(modes=-np.asarray(basis.modes)[:, ::-1])
    assert fit(pod, turned, None, snapshots(rows))[0].modes == pytest.approx(turned.modes, abs=1e-4)


def test_an_autoencoder_follows_a_curve_that_pod_cannot():
    rows = np.exp(-((np.linspace(-1, 1, 8) - np.linspace(-1, 1, 200)[:, None]) ** 2) / 0.5)
    coder = models.Autoencoder(
        1, hidden_sizes=(16,), updates=1500, batch_size=16, learning_rate=0.02
    )

    @quick_jit
    def rebuilt(rows):
        key = jax.random.key(0)
        params, _ = coder.fit(coder.init(key, 8), key, snapshots(rows))
        return coder.decode(params, coder.encode(params, rows))

    sizes = np.linalg.svd(rows - rows.mean(0), compute_uv=False)
    assert np.sum((rebuilt(rows) - rows) ** 2) < np.sum(sizes[1:] ** 2) / 20


def test_episodes_are_found_in_a_stream_of_steps():
    x = np.array([0.0, 1, 2, 5, 6, 7])
    ended = [False, False, False, False, True, False]
    data = as_replay(models.Transitions(x, np.zeros(6), x, x + 1, ended), BOX).items
    assert data.time.tolist() == [0, 1, 2, 0, 1, 0]
    assert follows(data).tolist() == [False, True, True, False, True, False]


@pytest.mark.parametrize(
    ("change", "space", "message"),
    [
        ({"reward": [0, np.nan]}, BOX, r"reward\[1\] is nan"),
        ({"reward": [0]}, BOX, "one row for each step"),
        ({"action": [[0, 0], [0, 0]]}, BOX, "Each action must have shape"),
        ({"action": [0, 2]}, 2, "actions run from 0 to 1"),
        ({"action": [0.0, 1.0]}, 2, "one integer"),
    ],
)
def test_bad_data_are_refused(change, space, message):
    data = models.Transitions([[0], [1]], [0, 1], [0, 0], [[1], [2]])._replace(**change)
    with pytest.raises(ValueError, match=message):
        models.fit(models.MLPModel(), data, space)
