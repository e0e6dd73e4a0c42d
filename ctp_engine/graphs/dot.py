"""Graphviz's DOT and its dialect DAGitty, which adds `a <- b` and, for a hidden common cause, `a <-> b`."""

import re
from itertools import pairwise, product
from typing import Any

import networkx as nx
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from ctp_engine.cohort.schema import HIDDEN
from ctp_engine.errors import InputError
from ctp_engine.text import quoted

MAX_EDGES = 50_000
_MAX_GROUPED = 5_000_000  # names, counted once for each group around them
_COMMENT = r"\/\/[^\n]*|#[^\n]*|\/\*(?s:.*?)(?:\*\/|\Z)"
_OPENING = re.compile(rf"(?:\s|{_COMMENT})*+(?:strict\s++)?(?:digraph|graph|dag|pdag|mag|pag)\b[^{{,;]*+{{", re.I)
_GRAMMAR = r"""
    ?start: group
    group: "{" (chain | _ignored)* "}"
    chain: _operand (ARROW _operand)*
    _operand: name | ("subgraph"i _SUBGRAPH_NAME?)? group
    name: NAME
    _ignored: _ATTRIBUTES | _ASSIGNMENT | _DEFAULTS | ";" | ","

    ARROW: "<->" | "->" | "<-"
    NAME: /[\w.]+/ | QUOTED
    QUOTED: /"(?:[^"\\]|\\(?s:.))*"/
    _SUBGRAPH_NAME: NAME
    _ATTRIBUTES: "[" (QUOTED | /[^\]"]/)* "]"
    _ASSIGNMENT.2: /[\w.]+\s*=\s*/ (QUOTED | /[^\s;}]+/)
    _DEFAULTS.2: /(?:node|edge|graph)(?=\s*\[)/
    %ignore /\s+/
"""


def is_dot(text: str) -> bool:
    return bool(_OPENING.match(text))


def parse_dot(text: str) -> nx.DiGraph:
    """The nodes and edges of a text for which `is_dot` holds. Attributes are ignored."""
    head = next(_OPENING.finditer(text))[0].removesuffix("{")
    builder, blanked = _GraphBuilder(), re.sub(".", " ", head) + text.removeprefix(head)  # the lines keep their numbers
    try:
        Lark(f"{_GRAMMAR}%ignore /{_COMMENT}/", parser="lalr", transformer=builder).parse(blanked)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise InputError("The graph ends before its closing brace. Check that the file is complete.") from None
        word = text[error.pos_in_stream :].split(maxsplit=1)[0]
        raise InputError(
            f"Line {error.line} of the graph has an unexpected {quoted([word])}. Write each edge as cause -> effect."
        ) from None
    return builder.graph


class _GraphBuilder(Transformer[Token, list[str]]):
    """Each rule adds its edges to the graph, and gives the names of its nodes."""

    def __init__(self) -> None:
        super().__init__()
        self.graph: nx.DiGraph = nx.DiGraph()
        self._edges = self._grouped = 0

    def name(self, tokens: list[Token]) -> list[str]:
        name = re.sub(r'\\(["\\])', r"\1", tokens[0][1:-1]) if tokens[0].startswith('"') else str(tokens[0])
        self.graph.add_node(name)
        return [name]

    def group(self, chains: list[list[str]]) -> list[str]:
        self._grouped += sum(map(len, chains))
        if self._grouped > _MAX_GROUPED:
            raise InputError("The graph nests its braces too deeply. Write each edge as cause -> effect.")
        return [name for names in chains for name in names]

    def chain(self, parts: list[Any]) -> list[str]:
        for (left, right), arrow in zip(pairwise(parts[::2]), parts[1::2], strict=True):
            self._edges += len(left) * len(right)
            if self._edges > MAX_EDGES:
                raise InputError(
                    f"The graph has more than {MAX_EDGES:,} edges. Give only those among the model's columns."
                )
            causes, effects = {"->": (left, right), "<-": (right, left), "<->": ([HIDDEN], left + right)}[arrow]
            self.graph.add_edges_from(product(causes, effects))
        return self.group(parts[::2])
