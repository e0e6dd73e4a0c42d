"""The engine's solver against torchode and diffrax, on the same networks and to the same accuracy.

A problem is all members of a bundled model, for some patients, with the first feature held. States are
[member, patient, state]. Each peer gets the loosest tolerance at which it is as accurate as the engine.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

import ctp_engine as ctp
from benchmarks.speed.clock import Bench, Row, apart, duration, times
from ctp_engine.dynamics.neural_ode import NeuralODE
from ctp_engine.dynamics.solver import STATE_BOUND, STEP_SIZE, DenseOutput, locate_steps, solver_step
from ctp_engine.dynamics.vector_field import INTERACTION_SCALE, RandomEffects

SPAN, ASKED = 2.0, 50  # half of a typical follow-up, in the engine's time
TOLERANCES = [10 ** (-half / 2) for half in range(2, 15)]
Solve = Callable[[], Any]  # gives [member, patient, time, state]


@dataclass(frozen=True)
class Problem:
    members: NeuralODE
    initial: Tensor
    random_effects: RandomEffects
    exogenous: Tensor
    times: Tensor

    @classmethod
    def of(cls, name: str, count: int, is_sweep: bool, device: str) -> Problem:
        """A sweep is one patient with `count` values of the held feature."""
        ensemble = ctp.Model.load(name, device).ensemble
        index = ensemble.space.state_index
        field, generator = ensemble.members.vector_field, torch.Generator().manual_seed(0)
        drawn = torch.randn(1 if is_sweep else count, index.n_augmented, generator=generator)
        drawn = drawn.to(device).expand(field.n_models, count, -1)
        initial, random_effects = (
            0.7 * drawn[..., index.states],
            RandomEffects.of(0.1 * drawn[..., index.random_effects]),
        )
        if is_sweep:
            initial[..., 0] = torch.linspace(-2, 2, count)
        random_effects.rate[..., 0] = 0
        exogenous = initial.new_zeros(field.n_models, count, field.index.n_exogenous)
        return cls(ensemble.members, initial, random_effects, exogenous, torch.linspace(0, SPAN, ASKED, device=device))

    def derivative(self, _: object, state: Tensor) -> Tensor:
        return self.members.vector_field(state, self.random_effects, self.exogenous)


def engine(problem: Problem, step: float = STEP_SIZE) -> Tensor:
    states, quadratics, count = [problem.initial], [], problem.initial.shape[1]
    length = problem.initial.new_full((count, 1), step)
    for _ in range(round(SPAN / step)):
        end, quadratic = solver_step(problem.derivative, states[-1], length)
        states.append(end)
        quadratics.append(quadratic)
    course, knots = torch.stack(states, dim=2), step * np.arange(len(states))
    path = DenseOutput.of(course[:, :, :-1], course[:, :, 1:], torch.stack(quadratics, dim=2))
    return path.at(
        *locate_steps(np.tile(knots, (count, 1)), np.tile(problem.times.tolist(), (count, 1)), length.device)
    )


def with_torchode(problem: Problem, tolerance: float) -> Solve:
    import torchode

    shape = problem.initial.shape
    term = torchode.ODETerm(lambda time, state: problem.derivative(time, state.view(shape)).flatten(0, 1))
    solver = torchode.AutoDiffAdjoint(
        torchode.Tsit5(term), torchode.IntegralController(tolerance, tolerance, term=term)
    ).to(problem.initial.device)
    initial = problem.initial.flatten(0, 1)
    task = torchode.InitialValueProblem(y0=initial, t_eval=problem.times.repeat(len(initial), 1))
    return lambda: solver.solve(task).ys.unflatten(0, shape[:2])


def with_diffrax(problem: Problem, tolerance: float) -> Solve:
    """Compiled, and as one system whose steps all patients share, which is its fastest way."""
    import diffrax
    import jax
    import jax.numpy as jnp

    field = problem.members.vector_field
    weights = (
        field.input_weight,
        problem.members.weights["unit_bias"],
        field.output_weight,
        field.linear,
        problem.members.weights["intercept"],
    )
    rest = (
        problem.random_effects.offset,
        problem.random_effects.rate,
        problem.exogenous,
        problem.initial,
        problem.times,
    )
    arrays = [jnp.asarray(tensor.cpu().numpy()) for tensor in (*weights, field.interaction, field.decay, *rest)]

    @jax.jit
    def solve(*arrays: Any) -> Any:
        (
            input_weight,
            bias,
            output_weight,
            linear,
            intercept,
            interaction,
            decay,
            offset,
            rate,
            exogenous,
            initial,
            asked,
        ) = arrays

        def derivative(time: Any, state: Any, _: Any) -> Any:
            inputs = jnp.concatenate([state, exogenous], axis=-1)
            units = jnp.tanh(jnp.einsum("mpi,msui->mpsu", inputs, input_weight) + bias[:, None])
            outputs = (
                (units * output_weight[:, None]).sum(-1)
                + jnp.einsum("mpi,msi->mps", inputs, linear)
                + intercept[:, None]
            )
            outputs += (
                INTERACTION_SCALE
                * jnp.tanh(state / INTERACTION_SCALE)
                * jnp.einsum("mpi,msi->mps", inputs, interaction)
            )
            return (outputs + offset - decay * state) * rate

        return diffrax.diffeqsolve(
            *(diffrax.ODETerm(derivative), diffrax.Tsit5(), 0.0, SPAN, None, initial),
            saveat=diffrax.SaveAt(ts=asked),
            stepsize_controller=diffrax.PIDController(tolerance, tolerance),
        ).ys

    return lambda: torch.from_dlpack(solve(*arrays).block_until_ready()).permute(1, 2, 0, 3)


def solvers(bench: Bench) -> Iterator[Row]:
    batches = {"One patient": (1, False), "41-value sweep": (41, True), "1,000 patients": (1000, False)}
    for name in ("alzheimer",) if bench.quick else ("hao", "mm50"):
        for title, batch in list(batches.items())[: 1 if bench.quick else None]:
            row, peak = apart(_compare, bench, name, *batch)
            yield {"Model": f"`{name}`", "Batch": title, **row, "Peak": peak}


@torch.no_grad()
def _compare(bench: Bench, name: str, count: int, is_sweep: bool) -> Row:
    os.environ["JAX_PLATFORMS"] = bench.device.partition(":")[0]
    if bench.device == "cpu" and hasattr(os, "sched_setaffinity"):  # JAX starts a thread for each core that it sees
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    problem = Problem.of(name, count, is_sweep, bench.device)
    exact = engine(problem, STEP_SIZE / 16)

    is_free = exact.abs().amax((2, 3)) < 0.9 * STATE_BOUND  # only the engine clips a course that runs away

    def error(found: Tensor) -> float:
        return float((found - exact)[is_free].square().mean().sqrt())

    allowed, ours = error(engine(problem)), bench.median(lambda: engine(problem))
    row: Row = {"RMS error": f"{allowed:.0e}", "CTP": duration(ours)}
    for peer, prepare in (("torchode", with_torchode), ("diffrax", with_diffrax)):
        solves = (prepare(problem, tolerance) for tolerance in TOLERANCES)
        solve = next((solve for solve in solves if error(solve()) <= allowed), None)
        if solve is None:
            raise RuntimeError(f"{peer} never comes as close as the engine, so it does not solve the same field.")
        theirs = bench.median(solve)
        row[peer] = f"{duration(theirs)} ({times(theirs / ours)})"
    return row
