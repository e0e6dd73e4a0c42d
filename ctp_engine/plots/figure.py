"""`plot`: any result as one Plotly figure, made of the charts that the dashboard draws."""

import networkx as nx
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ctp_engine.cohort.column import Column
from ctp_engine.errors import InputError
from ctp_engine.evaluation.report import ValidationReport
from ctp_engine.model import Model
from ctp_engine.plots.answers import answer_chart
from ctp_engine.plots.effects import forest_chart
from ctp_engine.plots.graph import graph_chart
from ctp_engine.plots.style import Spec, plain_text, spec
from ctp_engine.plots.validation import validation_charts
from ctp_engine.questions.answers import Answer


def plot(result: Answer | Model | nx.DiGraph | ValidationReport | pd.DataFrame) -> go.Figure:
    """A figure of an answer, a model's graph, a validation, or the forest plot of a `Model.compare`."""
    if isinstance(result, Model | nx.DiGraph):
        return go.Figure(graph_chart(result.graph if isinstance(result, Model) else result))
    if isinstance(result, Answer):
        return _grid(
            [
                (_title(result, column), answer_chart(result, position))
                for position, column in enumerate(result.columns)
            ],
            3,
        )
    if isinstance(result, ValidationReport):
        return _grid(list(validation_charts(result.schema, result).items()), 2)
    if isinstance(result, pd.DataFrame) and "columns" in result.attrs and len(result):
        outcomes = [(result.attrs["columns"][name], rows) for name, rows in result.groupby("outcome", sort=False)]
        return _grid([(column.label, forest_chart(rows, column)) for column, rows in outcomes], 2)
    raise InputError(
        f"This {type(result).__name__} cannot be plotted. Give an answer itself (not its frame), a model or its "
        "graph, a validation, or rows of `compare`."
    )


def _title(answer: Answer, column: Column) -> str:
    unit = ("percentage points" if answer.finding is not None else "%") if column.is_chance else column.unit
    return f"{'Change in ' * (answer.finding is not None)}{column.label}{f' ({unit})' if unit else ''}"


def _grid(charts: list[tuple[str, Spec]], most_columns: int) -> go.Figure:
    """Titled charts in rows. Each keeps its own legend."""
    columns = min(most_columns, len(charts))
    rows = -(-len(charts) // columns)
    height = rows * (max(chart["layout"]["height"] for _, chart in charts) + 50)
    titles = [plain_text(title) for title, _ in charts]
    spacing = {"vertical_spacing": 130 / height, "horizontal_spacing": 0.24 / columns}
    figure = make_subplots(rows, columns, subplot_titles=titles, **spacing)
    look = {name: each for name, each in spec([], height)["layout"].items() if not name.endswith("axis")}
    figure.update_layout(look | {"margin": {"l": 48, "r": 12, "t": 64, "b": 40}}).update_annotations(
        font_size=14, yshift=26
    )
    for number, (_, chart) in enumerate(charts):
        cell, layout = {"row": number // columns + 1, "col": number % columns + 1}, chart["layout"]
        legend, axes = f"legend{number + 2}", figure.get_subplot(**cell)
        for trace in chart["data"]:
            own = {"type": "scatter", "legend": legend, "showlegend": layout.get("showlegend", True)}
            figure.add_trace(own | trace | {"uid": None}, **cell)
        figure.update_xaxes(layout["xaxis"], **cell).update_yaxes(layout["yaxis"], **cell)
        figure.update_layout({legend: layout["legend"] | {"x": axes.xaxis.domain[0], "y": axes.yaxis.domain[1]}})
    return figure
