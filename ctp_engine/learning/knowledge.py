"""What the user already knows about the graph, and which edges that leaves open."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from ctp_engine.cohort.words import fold, hint
from ctp_engine.dynamics.layout import HIDDEN, Layout
from ctp_engine.errors import InputError

Edges = NDArray[np.bool_]  # [effect, cause]: the effects are the states, the causes are all nodes

_FORM = 'Write it as required = [["cause", "effect"]], forbidden = [["cause", "effect"]], tiers = [["a"], ["b", "c"]].'


@dataclass(frozen=True)
class Knowledge:
    """Edges as (cause, effect). No column in a later tier causes one in an earlier tier."""

    required: Sequence[Sequence[str]] = ()
    forbidden: Sequence[Sequence[str]] = ()
    tiers: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        for part in ("required", "forbidden", "tiers"):
            groups = getattr(self, part)
            lists = isinstance(groups, list | tuple | set) and all(isinstance(g, list | tuple) for g in groups)
            if not lists or (part != "tiers" and any(len(group) != 2 for group in groups)):
                raise InputError(f"The knowledge's '{part}' cannot be {groups!r}. {_FORM}")
            object.__setattr__(self, part, tuple(tuple(str(name) for name in group) for group in groups))

    @classmethod
    def of(cls, given: "Knowledge | Mapping[str, Any] | str | os.PathLike[str]") -> "Knowledge":
        if isinstance(given, Knowledge):
            return given
        return cls.read(given) if isinstance(given, str | os.PathLike) else cls._from_parts(given)

    @classmethod
    def _from_parts(cls, given: object) -> "Knowledge":
        if not isinstance(given, Mapping):
            raise InputError(f"Knowledge cannot be a {type(given).__name__}. {_FORM}")
        if unknown := sorted(set(given) - {"required", "forbidden", "tiers"}):
            raise InputError(f"The knowledge has no part called {unknown[0]!r}. {_FORM}")
        return cls(**given)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Knowledge":
        """From a TOML file or, if the name ends in .json, a JSON file."""
        parse = json.loads if Path(path).suffix.lower() == ".json" else tomllib.loads
        try:
            stored = parse(Path(path).expanduser().read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(
                f"The knowledge file '{path}' cannot be opened: {error.strerror}. Check its name."
            ) from error
        except ValueError as error:
            raise InputError(f"The knowledge file '{path}' cannot be read: {error}. {_FORM}") from error
        return cls._from_parts(stored.get("knowledge", stored) if isinstance(stored, dict) else stored)

    def to_json(self) -> dict[str, list[list[str]]]:
        return {part: [list(group) for group in getattr(self, part)] for part in ("required", "forbidden", "tiers")}

    def edges(self, layout: Layout, feedback: bool) -> tuple[Edges, Edges]:
        """The edges that are allowed, and those that are required. A contradiction is refused."""
        nodes, features = layout.nodes, len(layout.features)
        places = {fold(name): place for place, name in enumerate(nodes)}

        def place(name: str) -> int:
            if fold(name) not in places:
                raise InputError(f"The knowledge names {name!r}, which is not a modelled column. {hint(name, nodes)}")
            return places[fold(name)]

        tier = np.full(len(nodes), np.nan)
        for rank, names in enumerate(self.tiers):
            for name in names:
                if tier[place(name)] < rank:
                    raise InputError(f"'{name}' is in two tiers. Keep it in one.")
                tier[place(name)] = rank
        backwards = tier[None] > tier[: layout.states, None]
        allowed = ~np.eye(layout.states, len(nodes), dtype=bool) & ~backwards
        allowed[nodes.index(HIDDEN)] = False
        for cause, effect in [(place(cause), place(effect)) for cause, effect in self.forbidden]:
            if effect < features:
                allowed[effect, cause] = False

        required = np.zeros_like(allowed)
        for names in self.required:
            cause, effect = map(place, names)
            edge = f"The required edge '{names[0]}' -> '{names[1]}'"
            if effect >= features:
                raise InputError(f"{edge} is impossible: only features have causes. Remove it.")
            if cause == effect:
                raise InputError(f"{edge} is not needed: every feature depends on its own past. Remove it.")
            if not allowed[effect, cause]:
                why = "goes against the tiers" if backwards[effect, cause] else "is also forbidden"
                raise InputError(f"{edge} {why}. Remove one of the two.")
            required[effect, cause] = True
        graph: nx.DiGraph[int] = nx.DiGraph([(cause, effect) for cause, effect in np.argwhere(required.T)])
        if not feedback and not nx.is_directed_acyclic_graph(graph):
            cycle = [repr(nodes[cause]) for cause, _ in nx.find_cycle(graph)]
            raise InputError(
                f"The required edges form a loop: {' -> '.join([*cycle, cycle[0]])}. Remove one, or allow feedback."
            )
        return allowed, required
