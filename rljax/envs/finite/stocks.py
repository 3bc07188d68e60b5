"""Problems of keeping stock."""

from typing import Any

import numpy as np

from rljax.core.checks import as_numbers, as_size
from rljax.core.fields import NON_NEGATIVE
from rljax.core.mdp import MDP
from rljax.core.mdp_labels import Labels, Product
from rljax.core.mdp_tables import array_module, require_distribution
from rljax.envs.finite.recipes import dense, parameters, poisson, problem, where


@problem
def puterman_inventory(
    capacity: int = 3,
    *,
    demand: Any = (0.25, 0.5, 0.25),
    price: Any = 8.0,
    fixed_cost: Any = 4.0,
    unit_cost: Any = 2.0,
    holding_cost: Any = 1.0,
    discount: Any = 0.9,
) -> MDP:
    """Order, pay to hold the stock, and sell what is asked for. Demand that is not met is lost.

    Args:
        demand: The chances [..., D] of a demand of 0, 1, 2 and so on.
    """
    capacity, demand = as_size("capacity", capacity), as_numbers("demand", demand)
    if not demand.ndim:
        raise ValueError(
            "demand must list the chances of 0, 1, 2... For a mean, see inventory_poisson."
        )
    require_distribution("demand", demand)
    price, fixed, unit, holding = parameters(
        2, price=price, fixed_cost=fixed_cost, unit_cost=unit_cost, holding_cost=holding_cost
    )

    def step(stock: Any, order: Any) -> Any:
        cost = fixed * (order > 0) + unit * order + holding * (stock + order)
        for asked in range(demand.shape[-1]):
            sold = np.minimum(stock + order, asked)
            yield demand[..., asked, None, None], stock + order - sold, price * sold - cost

    return MDP.from_function(
        step,
        {"stock": capacity + 1},
        {"order": capacity + 1},
        discount,
        allowed=lambda stock, order: stock + order <= capacity,
        vectorized=True,
    )


@problem
def inventory_poisson(
    capacity: int = 10,
    *,
    mean_demand: Any = 3.0,
    price: Any = 8.0,
    fixed_cost: Any = 4.0,
    unit_cost: Any = 2.0,
    holding_cost: Any = 1.0,
    discount: Any = 0.9,
) -> MDP:
    """`puterman_inventory` with Poisson demand, whose tail empties the store and so is exact."""
    asked = np.arange(as_size("capacity", capacity) + 1)
    (mean,) = parameters(1, NON_NEGATIVE, mean_demand=mean_demand)
    equal, at_least = poisson(mean, asked)
    return puterman_inventory(
        capacity,
        demand=where(asked < capacity, equal, at_least),
        price=price,
        fixed_cost=fixed_cost,
        unit_cost=unit_cost,
        holding_cost=holding_cost,
        discount=discount,
    )


@problem
def jacks_car_rental(
    max_cars: int = 20,
    max_move: int = 5,
    *,
    rent: Any = 10.0,
    move_cost: Any = 2.0,
    requests: Any = (3.0, 4.0),
    returns: Any = (3.0, 2.0),
    discount: Any = 0.9,
) -> MDP:
    """Sutton and Barto's two car parks, with exact Poisson tails.

    Action `a` moves `a - max_move` cars from the first to the second overnight. `requests` and
    `returns` are the daily means at the two, [..., 2].
    """
    most, reach = as_size("max_cars", max_cars), as_size("max_move", max_move, minimum=0)
    rent, move_cost = parameters(2, rent=rent, move_cost=move_cost)
    means = parameters(2, NON_NEGATIVE, requests=requests, returns=returns)
    if any(mean.shape[-3:] != (2, 1, 1) for mean in means):
        raise ValueError("requests and returns must each give two means, one for each car park.")
    xp = array_module(means)
    before, after = np.ogrid[: most + 1, : most + 1]
    equal, at_least = poisson(means[0], abs(before - after))
    renting = where(after == 0, at_least, equal) * (after <= before)
    equal, at_least = poisson(means[1], abs(after - before))
    day = renting @ (where(after == most, at_least, equal) * (after >= before))
    rented = (renting * (before - after)).sum(-1)

    states = Product.of("state", {"first": most + 1, "second": most + 1})
    first, second = (column[:, None] for column in states.columns().values())
    move = np.arange(-reach, reach + 1)[None]
    here, there = np.clip(first - move, 0, most), np.clip(second + move, 0, most)
    joint = xp.einsum(
        "...sai,...saj->...saij", day[..., 0, :, :][..., here, :], day[..., 1, :, :][..., there, :]
    )
    income = rent * (rented[..., 0, :][..., here] + rented[..., 1, :][..., there])
    return dense(
        joint.reshape(*joint.shape[:-2], states.size),
        income - move_cost * abs(move),
        discount,
        mask=(move <= first) & (-move <= second),
    ).with_labels(Labels(states, Product.of("move", move[0])))
