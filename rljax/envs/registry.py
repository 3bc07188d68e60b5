"""`make`: environments by name, gymnax's and the library's own."""

import pkgutil
from typing import Any

from rljax.core import gymnax_support
from rljax.core.checks import unknown
from rljax.core.env import Env
from rljax.envs import finite

# Named by path, so that gymnax is imported only when one is made. They override gymnax's.
_OWN = {
    "BurgersTurbulence-v0": "rljax.envs.pde.turbulence:BurgersTurbulence",
    "BurgersWENO-v0": "rljax.envs.pde.weno:BurgersWENO",
    "Chemotherapy-v0": "rljax.envs.chemotherapy:Chemotherapy",
    "DGViscosity-v0": "rljax.envs.pde.dg_viscosity:DGViscosity",
    "Epidemic-v0": "rljax.envs.epidemic:Epidemic",
    "EpidemicDiffusion-v0": "rljax.envs.epidemic:EpidemicDiffusion",
    "EquationDiscovery-v0": "rljax.envs.pde.discovery:EquationDiscovery",
    "EulerFlux-v0": "rljax.envs.pde.euler_flux:EulerFlux",
    "FlowControl-v0": "rljax.envs.pde.flow:FlowControl",
    "HeatControl-v0": "rljax.envs.pde.heat:HeatControl",
    "PODClosure-v0": "rljax.envs.pde.pod_closure:PODClosure",
    "NewtonGuess-v0": "rljax.envs.pde.newton:NewtonGuess",
    "CartPoleSwingUp-v0": "rljax.envs.swing_up:CartPoleSwingUp",
    "LinearQuadratic-v0": "rljax.envs.linear_quadratic:LinearQuadratic",
    "PendulumSwingUp-v0": "rljax.envs.swing_up:PendulumSwingUp",
    "MountainCarContinuous-v0": "rljax.envs.mountain_car:ContinuousMountainCar",
}


def names() -> list[str]:
    """Every name that `make` accepts, those added with `gymnax.register` included."""
    import gymnax

    return sorted({*gymnax.registered_envs, *_OWN, *finite.BY_NAME})


def make(name: str, discount: Any = None, **settings: Any) -> Any:
    """The environment of this name: an `Env`, or the `MDP` of one of `rljax.problems`.

    Args:
        discount: By default 0.99, or a finite problem's own.
        settings: `time_limit`, any of the environment's parameters, or any keyword of its
            constructor.

    >>> make("CartPole-v1", masscart=2).params.total_mass
    2.1
    """
    if name in finite.BY_NAME:
        return finite.BY_NAME[name](
            **settings, **({} if discount is None else {"discount": discount})
        )
    import gymnax

    discount = 0.99 if discount is None else discount
    if name not in names():
        raise ValueError(unknown("environment", name, names()))
    gymnax_env = pkgutil.resolve_name(_OWN[name])() if name in _OWN else gymnax.make(name)[0]
    # A factory may have passed keywords of its own, which building anew would lose.
    can_rebuild = name in _OWN or gymnax_support.is_plain_class(name)
    return Env(gymnax_env, None, discount, () if can_rebuild else None).replace(**settings)
