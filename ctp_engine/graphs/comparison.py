"""How a learned graph differs from a true or an expected one."""

from collections.abc import Mapping
from dataclasses import dataclass

import networkx as nx
import pandas as pd

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.errors import InputError
from ctp_engine.graphs.marks import UNDIRECTED
from ctp_engine.text import counted, quoted

Edge = tuple[str, str]


@dataclass(frozen=True)
class Comparison:
    """Each edge appears once, under the learned graph's names. Reversed edges point the learned way."""

    shared: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    extra: tuple[Edge, ...]
    reversed: tuple[Edge, ...]
    unknown: tuple[str, ...]  # nodes of the reference that the model lacks; their edges are not compared
    undirected: int = 0  # edges of the reference that name no cause, and so are not compared either

    @property
    def notes(self) -> list[str]:
        unknown = f"The model has no {quoted(self.unknown)}, so their edges were not compared."
        undirected = f"The other graph has {counted(self.undirected, 'edge')} without a direction, which name no cause."
        return [unknown] * bool(self.unknown) + [undirected] * bool(self.undirected)

    @property
    def f1(self) -> float:
        """Of directed edges, so a reversed edge is both false and missed. Two empty graphs agree fully."""
        agreeing = 2 * len(self.shared)
        total = agreeing + len(self.missing) + len(self.extra) + 2 * len(self.reversed)
        return agreeing / total if total else 1.0

    def to_frame(self) -> pd.DataFrame:
        """`cause`, `effect` and `verdict`, differences first."""
        verdicts = ("reversed", "missing", "extra", "shared")
        rows = [(*edge, verdict) for verdict in verdicts for edge in getattr(self, verdict)]
        return pd.DataFrame(rows, columns=["cause", "effect", "verdict"])


def compare_graphs(learned: nx.DiGraph, reference: nx.DiGraph, labels: Mapping[str, str] | None = None) -> Comparison:
    """Compare the edges among the model's columns; self-loops and the hidden node do not count.

    The reference may call a column by its name or by its label in `labels`, in any letter case.
    """
    if not len(reference):
        raise InputError("The graph to compare with has no nodes and no edges. Check that it is the right file.")
    columns = set(learned) - {HIDDEN}
    spellings = {label.casefold(): name for name, label in (labels or {}).items() if name in columns}
    spellings |= {name.casefold(): name for name in sorted(columns)}
    names = {
        node: node if node in columns else spellings.get(node.casefold()) or spellings.get(str(id).casefold())
        for node, id in reference.nodes(data="id", default="")
    }
    unknown = tuple(sorted(node for node, name in names.items() if name is None and node != HIDDEN))
    if unknown and not any(names.values()):
        raise InputError(
            f"The graph names none of the model's columns: it has {', '.join(unknown[:5])}, "
            f"and the model has {', '.join(sorted(columns)[:5])}. Use the model's names."
        )
    found = {(a, b) for a, b in learned.edges if a != b and {a, b} <= columns}
    expected = {(a, b) for u, v in reference.edges if (a := names[u]) and (b := names[v]) and a != b}
    turned = {(a, b) for a, b in found - expected if (b, a) in expected - found}
    return Comparison(
        shared=tuple(sorted(found & expected)),
        missing=tuple(sorted(expected - found - {(b, a) for a, b in turned})),
        extra=tuple(sorted(found - expected - turned)),
        reversed=tuple(sorted(turned)),
        unknown=unknown,
        undirected=len(reference.graph.get(UNDIRECTED, ())),
    )
