"""The engine's solver against torchode and diffrax, on the same networks and to the same accuracy.

A problem is all members of a bundled model, for some patients, with the first feature held. States are
[member, patient, state]. Each peer gets the loosest tolerance at which it is as accurate as the engine.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import ctp_engine as ctp
from benchmarks.speed.clock import Bench, Row, apart, duration, times
from ctp_engine.dynamics.field import GATE, Patient
from ctp_engine.dynamics.network import Network
from ctp_engine.dynamics.solver import STEP, Path, advance, locate

SPAN, ASKED = 2.0, 50  # half of a typical follow-up, in the engine's time
TOLERANCES = [10 ** (-half / 2) for half in range(2, 15)]
Solve = Callable[[], Any]  # gives [member, patient, time, state]


@dataclass(frozen=True)
class Problem:
    members: Network
    entry: Tensor
    patient: Patient
    outside: Tensor
    times: Tensor

    @classmethod
    def of(cls, name: str, count: int, is_sweep: bool, device: str) -> "Problem":
        """A sweep is one patient with `count` values of the held feature."""
        ensemble = ctp.load(name, device).ensemble
        field, generator = ensemble.members.field, torch.Generator().manual_seed(0)
        drawn = torch.randn(1 if is_sweep else count, 3 * field.states, generator=generator)
        drawn = drawn.to(device).expand(field.models, count, -1)
        entry, patient = 0.7 * drawn[..., : field.states], Patient.of(0.1 * drawn[..., field.states :])
        if is_sweep:
            entry[..., 0] = torch.linspace(-2, 2, count)
        patient.rate[..., 0] = 0
        outside = entry.new_zeros(field.models, count, len(ensemble.layout.node_of_input) - field.states)
        return cls(ensemble.members, entry, patient, outside, torch.linspace(0, SPAN, ASKED, device=device))

    def slope(self, _: object, state: Tensor) -> Tensor:
        return self.members.field(state, self.patient, self.outside)


def engine(problem: Problem, step: float = STEP) -> Tensor:
    states, bends, count = [problem.entry], [], problem.entry.shape[1]
    length = problem.entry.new_full((count, 1), step)
    for _ in range(round(SPAN / step)):
        end, bend = advance(problem.slope, states[-1], length)
        states.append(end)
        bends.append(bend)
    course, knots = torch.stack(states, dim=2), step * torch.arange(len(states), device=length.device)
    path = Path(course[:, :, :-1], course[:, :, 1:], torch.stack(bends, dim=2))
    return path.at(*locate(knots.repeat(count, 1), problem.times.expand(count, -1)))


def with_torchode(problem: Problem, tolerance: float) -> Solve:
    import torchode

    shape = problem.entry.shape
    term = torchode.ODETerm(lambda time, state: problem.slope(time, state.view(shape)).flatten(0, 1))
    solver = torchode.AutoDiffAdjoint(
        torchode.Tsit5(term), torchode.IntegralController(tolerance, tolerance, term=term)
    ).to(problem.entry.device)
    entry = problem.entry.flatten(0, 1)
    task = torchode.InitialValueProblem(y0=entry, t_eval=problem.times.repeat(len(entry), 1))
    return lambda: solver.solve(task).ys.unflatten(0, shape[:2])


def with_diffrax(problem: Problem, tolerance: float) -> Solve:
    """Compiled, and as one system whose steps all patients share, which is its fastest way."""
    import diffrax
    import jax
    import jax.numpy as jnp

    field = problem.members.field
    weights = (field.first, problem.members.weights["bias"], field.second, field.skip, problem.members.weights["drift"])
    rest = (problem.patient.offset, problem.patient.rate, problem.outside, problem.entry, problem.times)
    arrays = [jnp.asarray(tensor.cpu().numpy()) for tensor in (*weights, field.cross, field.decay, *rest)]

    @jax.jit
    def solve(*arrays: Any) -> Any:
        first, bias, second, skip, drift, cross, decay, offset, rate, outside, entry, asked = arrays

        def slope(time: Any, state: Any, _: Any) -> Any:
            inputs = jnp.concatenate([state, outside], axis=-1)
            units = jnp.tanh(jnp.einsum("mpi,msui->mpsu", inputs, first) + bias[:, None])
            drive = (units * second[:, None]).sum(-1) + jnp.einsum("mpi,msi->mps", inputs, skip) + drift[:, None]
            drive += GATE * jnp.tanh(state / GATE) * jnp.einsum("mpi,msi->mps", inputs, cross)
            return (drive + offset - decay * state) * rate

        return diffrax.diffeqsolve(
            *(diffrax.ODETerm(slope), diffrax.Tsit5(), 0.0, SPAN, None, entry),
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
    exact = engine(problem, STEP / 16)

    def error(found: Tensor) -> float:
        return float((found - exact).square().mean().sqrt())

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
