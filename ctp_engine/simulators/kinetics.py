"""Michaelis-Menten kinetics on a random DAG: Eq. 16 of the CTP paper."""

import numpy as np

from ctp_engine.simulators.system import Array, Marker, System, look_alike_patients, papers_study

HIDDEN_NODES = 5
EDGE_PROBABILITY = 0.15


def michaelis_menten(nodes: int, configuration: int = 3, variant: int = 0) -> System:
    """dx/dt = -a·x + b·mean(p / (k + p)) over a node's parents p. A node without parents just decays.

    Eq. 16 has a = b = k = 1; these are the constants that vary between patients. The paper does not give its graph,
    so `variant` seeds one. Nodes are numbered from 0, and the first five are hidden.
    """
    random = np.random.default_rng([nodes, variant])
    causes = np.triu(random.random((nodes, nodes)) < EDGE_PROBABILITY, 1)
    shares = causes / np.maximum(causes.sum(0), 1)
    markers = tuple(Marker(f"x{i:02}", f"Node {i}", hidden=i < HIDDEN_NODES) for i in range(nodes))

    def rates(state: Array, constants: Array, dose: Array) -> Array:
        decay, gain, half = np.moveaxis(constants, 1, 0)
        return gain * ((state / (half + state)) @ shares) - decay * state

    return System(
        markers,
        tuple((markers[cause].name, markers[effect].name) for cause, effect in np.argwhere(causes)),
        rates,
        look_alike_patients(random.uniform(0.8, 1.2, nodes), np.ones((3, nodes)), configuration),
        papers_study(interval=0.25),
    )
