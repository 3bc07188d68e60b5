import rljax

SIZES = {"num_envs": 4, "rollout_length": 8, "hidden_sizes": (8,)}

CASES = {
    "TRPO-gaussian": lambda: (
        rljax.TRPO(**SIZES, cg_iterations=3, normalize_observations=True),
        rljax.make("Pendulum-v1"),
    ),
}
