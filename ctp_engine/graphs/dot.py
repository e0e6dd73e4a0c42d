"""Graphviz's DOT and its dialect DAGitty, which adds `a <- b` and, for a hidden common cause, `a <-> b`."""

import re
from itertools import pairwise
from typing import Any

import networkx as nx
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from ctp_engine.errors import InputError
from ctp_engine.graphs.marks import add_edges
from ctp_engine.text import quoted

MAX_EDGES = 50_000
_MAX_GROUPED = 5_000_000  # names, counted once for each group around them
_COMMENT = r"\/\/[^\n]*|#[^\n]*|\/\*(?s:.*?)(?:\*\/|\Z)"
_OPENING = re.compile(rf"(?:\s|{_COMMENT})*+(?:strict\s++)?(?:digraph|graph|dag|pdag|mag|pag)\b[^{{,;]*+{{", re.I)
_GRAMMAR = r"""
    ?start: group
    opening: "{"
    group: opening (chain | defaults | _ASSIGNMENT | ";")* "}"
    chain: operand (ARROW operand)* attributes
    defaults: DEFAULTS attributes
    operand: name ("," name?)* | ("subgraph"i _SUBGRAPH_NAME?)? group
    attributes: ATTRIBUTES*
    name: NAME (":" _PORT)*

    ARROW: /[<@]?--?[>@]?/
    NAME: /[\w.]+/ | QUOTED
    QUOTED: /"(?:[^"\\]|\\(?s:.))*"/
    _SUBGRAPH_NAME: NAME
    _PORT: NAME
    ATTRIBUTES: "[" (QUOTED | /[^\]"]/)* "]"
    _ASSIGNMENT.2: /[\w.]+\s*=\s*/ (QUOTED | /[^\s;}]+/)
    DEFAULTS.2: /(?:node|edge|graph)(?=\s*\[)/
    %ignore /\s+/
"""
_ATTRIBUTE = re.compile(r'(?<!\w)(\w+)\s*=\s*("(?:[^"\\]|\\.)*"|<[^=]*>|[^\s,;\]]+)')
_DIRECTIONS = {"back": "<-", "both": "<->", "none": "--"}


def is_dot(text: str) -> bool:
    return bool(_OPENING.match(text))


def parse_dot(text: str) -> nx.DiGraph:
    """The nodes, with their labels, and the edges as they are drawn, of a text for which `is_dot` holds."""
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


def _unquoted(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text.startswith('"') else str(text)


class _GraphBuilder(Transformer[Token, Any]):
    """Each rule adds its edges to the graph, and gives the names of its nodes."""

    def __init__(self) -> None:
        super().__init__()
        self.graph: nx.DiGraph = nx.DiGraph()
        self._edges = self._grouped = 0
        self._directions = [""]  # the default `dir`, within each open pair of braces

    def name(self, tokens: list[Token]) -> list[str]:
        self.graph.add_node(name := _unquoted(tokens[0]))
        return [name]

    def attributes(self, lists: list[Token]) -> dict[str, str]:
        return {key: _unquoted(value) for text in lists for key, value in _ATTRIBUTE.findall(text)}

    def opening(self, _: list[Token]) -> list[str]:
        self._directions.append(self._directions[-1])
        return []

    def defaults(self, parts: list[Any]) -> list[str]:
        if parts[0] == "edge":
            self._directions[-1] = parts[1].get("dir", self._directions[-1])
        return []

    def group(self, chains: list[list[str]]) -> list[str]:
        self._directions.pop()
        return self.operand(chains)

    def operand(self, parts: list[list[str]]) -> list[str]:
        self._grouped += sum(map(len, parts))
        if self._grouped > _MAX_GROUPED:
            raise InputError("The graph nests its braces too deeply. Write each edge as cause -> effect.")
        return [name for names in parts for name in names]

    def chain(self, parts: list[Any]) -> list[str]:
        operands, arrows, attributes = parts[:-1:2], parts[1:-1:2], parts[-1]
        label = attributes.get("name") or attributes.get("label")
        if label and label != r"\N" and not arrows:
            label = re.sub(r"^<(.*)>$", lambda markup: re.sub("<[^<>]*>", " ", markup[1]), label, flags=re.S)
            self.graph.add_nodes_from(operands[0], label=" ".join(re.sub(r"\\[nlr]", " ", label).split()))
        direction = attributes.get("dir", self._directions[-1])
        for (left, right), arrow in zip(pairwise(operands), arrows, strict=True):
            self._edges += len(left) * len(right)
            if self._edges > MAX_EDGES:
                raise InputError(
                    f"The graph has more than {MAX_EDGES:,} edges. Give only those among the model's columns."
                )
            add_edges(self.graph, left, "->" if direction == "forward" else _DIRECTIONS.get(direction, arrow), right)
        return self.operand(operands)
