"""What the user already knows about the graph, and which edges that leaves open."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float

from ctp_engine.checking import checked_fields
from ctp_engine.cohort.schema import Schema
from ctp_engine.dynamics.indices import StateIndex
from ctp_engine.errors import InputError
from ctp_engine.tables.settings import KnowledgeSettings
from ctp_engine.text import fold, hint

Edges = Bool[
    np.ndarray, "effect cause"
]  # the effects are the features and the hidden node, and the causes are all nodes

_FORM = 'Write it as required = [["cause", "effect"]], forbidden = [["cause", "effect"]], tiers = [["a"], ["b", "c"]].'


@dataclass(frozen=True)
class EdgeConstraints:
    """What a structure search may do."""

    allowed: Edges
    required: Edges
    fixed: Edges  # required, or from a treatment: never pruned
    feedback: bool  # whether cycles are allowed
    events: EdgeConstraints | None = None  # the same, with the events as the effects

    def completed(self, wanted: Edges, priority: Float[np.ndarray, "effect cause"]) -> Edges:
        """The fixed edges, and then the wanted ones by falling priority, without any that closes a forbidden cycle."""
        graph = self.fixed | (wanted & self.allowed)
        if self.feedback:
            return graph
        has_path = np.eye(len(graph), dtype=bool)  # from the row to the column
        effects, causes = np.nonzero(graph[:, : len(graph)])
        order = np.lexsort([-priority[effects, causes], ~self.fixed[effects, causes]])
        for effect, cause in zip(effects[order], causes[order], strict=True):
            if has_path[effect, cause]:
                graph[effect, cause] = False
            else:
                has_path |= np.outer(has_path[:, cause], has_path[effect])
        return graph


@dataclass(frozen=True)
class Knowledge:
    """Edges as (cause, effect). No column in a later tier causes one in an earlier tier."""

    required: Sequence[Sequence[str]] = ()
    forbidden: Sequence[Sequence[str]] = ()
    tiers: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        vars(self).update({part: tuple(map(tuple, groups)) for part, groups in _checked(vars(self)).items()})

    @classmethod
    def of(cls, given: KnowledgeSource) -> Knowledge:
        if isinstance(given, Knowledge):
            return given
        return cls.read(given) if isinstance(given, str | os.PathLike) else cls(**_checked(given))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Knowledge:
        """From a TOML file or, if the name ends in .json, a JSON file; or from Tetrad's knowledge file."""
        parse = json.loads if Path(path).suffix.lower() == ".json" else tomllib.loads
        try:
            text = Path(path).expanduser().read_text(encoding="utf-8-sig")
            stored = _from_tetrad(text) if text.lstrip().startswith("/knowledge") else parse(text)
        except OSError as error:
            raise InputError(
                f"The knowledge file '{path}' cannot be opened: {error.strerror}. Check its name."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"The knowledge file '{path}' cannot be read: {error}. {_FORM}") from error
        return cls(**_checked(stored.get("knowledge", stored) if isinstance(stored, dict) else stored))

    def to_json(self) -> dict[str, list[list[str]]]:
        return {part: [list(group) for group in getattr(self, part)] for part in ("required", "forbidden", "tiers")}

    def constraints(self, schema: Schema, feedback: bool = False) -> EdgeConstraints:
        """What this knowledge leaves open among a schema's columns. A contradiction is refused."""
        # While the knowledge is checked, every node and every event has a row and a column.
        nodes, index = (*schema.nodes, *schema.events), StateIndex(len(schema.features), n_hidden=1)
        is_event, has_causes = np.isin(nodes, list(schema.events)), np.isin(nodes, schema.outcomes)
        positions = {fold(name): position for position, name in enumerate(nodes)}

        def position(name: str) -> int:
            if fold(name) not in positions:
                raise InputError(f"The knowledge names {name!r}, which is not a modelled column. {hint(name, nodes)}")
            return positions[fold(name)]

        tier = np.full(len(nodes), np.nan)
        for rank, names in enumerate(self.tiers):
            for name in names:
                if tier[position(name)] < rank:
                    raise InputError(f"'{name}' is in two tiers. Keep it in one.")
                tier[position(name)] = rank
        backwards = tier[None] > tier[:, None]
        allowed = ~np.eye(len(nodes), dtype=bool) & ~backwards & has_causes[:, None] & ~is_event
        for names in self.forbidden:
            allowed[position(names[1]), position(names[0])] = False

        required = np.zeros_like(allowed)
        for names in self.required:
            cause, effect = map(position, names)
            edge = f"The required edge '{names[0]}' -> '{names[1]}'"
            if not has_causes[effect]:
                raise InputError(f"{edge} is impossible: only features and events have causes. Remove it.")
            if is_event[cause]:
                raise InputError(f"{edge} is impossible: an event ends the follow-up, so it causes nothing. Remove it.")
            if cause == effect:
                raise InputError(f"{edge} is not needed: every feature depends on its own past. Remove it.")
            if not allowed[effect, cause]:
                why = "goes against the tiers" if backwards[effect, cause] else "is also forbidden"
                raise InputError(f"{edge} {why}. Remove one of the two.")
            required[effect, cause] = True
        graph: nx.DiGraph[int] = nx.DiGraph([(cause, effect) for cause, effect in np.argwhere(required.T).tolist()])
        if not feedback and not nx.is_directed_acyclic_graph(graph):
            cycle = [repr(nodes[cause]) for cause, _ in nx.find_cycle(graph)]
            raise InputError(
                f"The required edges form a loop: {' -> '.join([*cycle, cycle[0]])}. Remove one, or allow feedback."
            )
        fixed = required | (allowed & np.isin(nodes, schema.treatments))
        of_states, of_events = (
            [edges[rows][:, ~is_event] for edges in (allowed, required, fixed)] for rows in (index.states, is_event)
        )
        events = EdgeConstraints(of_events[0], of_events[1], of_events[2], feedback=True) if schema.events else None
        return EdgeConstraints(of_states[0], of_states[1], of_states[2], feedback, events)


KnowledgeSource = Knowledge | Mapping[str, Any] | str | os.PathLike[str]


def _from_tetrad(text: str) -> dict[str, list[list[str]]]:
    """A `*` after a tier's number forbids edges within it, and a `-` those to any later tier but the next."""
    sections: dict[str, list[list[str]]] = {
        "/knowledge": [],
        "addtemporal": [],
        "forbiddirect": [],
        "requiredirect": [],
    }
    lines = sections["/knowledge"]
    for words in filter(None, (line.partition("//")[0].split() for line in text.splitlines())):
        if words[0].lower() in sections:
            lines = sections[words[0].lower()]
        else:
            lines.append(words)
    tiers, forbidden = (
        sorted(sections["addtemporal"], key=lambda words: int(words[0].rstrip("*-"))),
        sections["forbiddirect"],
    )
    for rank, (number, *names) in enumerate(tiers):
        distant = [name for words in tiers[rank + 2 :] for name in words[1:]] if "-" in number else []
        forbidden += map(list, [*permutations(names if "*" in number else (), 2), *product(names, distant)])
    return {"required": sections["requiredirect"], "forbidden": forbidden, "tiers": [words[1:] for words in tiers]}


def _checked(given: object) -> dict[str, Any]:
    try:
        return checked_fields(KnowledgeSettings, given, "the knowledge")
    except InputError as error:
        raise InputError(f"{error} {_FORM}") from None
