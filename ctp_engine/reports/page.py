"""The report's page. It loads nothing from anywhere, and holds no patient's rows."""

from collections.abc import Iterable, Sequence

import pandas as pd
import plotly.io
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from ctp_engine.cohort.column import Column
from ctp_engine.errors import InputError
from ctp_engine.evaluation.report import ValidationReport
from ctp_engine.model import Model
from ctp_engine.plots.graph import graph_chart
from ctp_engine.plots.style import CONFIG, Spec
from ctp_engine.plots.validation import validation_charts
from ctp_engine.reports.methods import methods_paragraph
from ctp_engine.text import significant

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<style>
body {{ font: 15px/1.45 Helvetica, Arial, sans-serif; color: #1c2430; max-width: 960px; margin: 2rem auto; }}
table {{ border-collapse: collapse; width: 100%; font-size: 13px; margin: 0.8rem 0; }}
th, td {{ border-bottom: 1px solid #d5d9df; padding: 3px 8px; text-align: left; }}
figure {{ margin: 0.5rem 0; break-inside: avoid; }}
figcaption {{ font-weight: 600; font-size: 14px; }}
.charts {{ display: grid; grid-template-columns: 1fr 1fr; gap: 0 1rem; }}
</style><script>{plotly}</script></head><body><main><h1>{title}</h1>{body}</main></body></html>
""")
_GRAPH_KEY = (
    "A link is drawn if most members have it, with their share as its support. Blue raises and orange lowers. A dashed "
    "link is assumed, and its support is its posterior probability."
)


def report(model: Model, validation: ValidationReport | None = None) -> str:
    """The cohort, the graph, the validation, the limits and the methods, as HTML. Without a `validation`, the card's
    own is shown."""
    if not isinstance(model, Model) or not isinstance(validation, ValidationReport | None):
        raise InputError(
            "A report needs a model from `fit` and, if any, a validation from `cross_validate` or `validate`."
        )
    card, source, graph = model.card, model.card["source"], model.graph
    labels = dict(graph.nodes(data="label"))
    links = sorted(
        graph.edges(data=True), key=lambda edge: (edge[2]["origin"], edge[0] == "hidden", -edge[2]["support"])
    )
    sections = {
        "Cohort": [
            _list(filter(None, [source.get("description"), source.get("credit"), *card["notes"]])),
            _table(
                ["Column", "Role", "Mean (SD), or levels", "1st to 99th percentile"],
                map(_described, model.schema.columns.values()),
            ),
            _list(
                f"{labels[name]}: {count:,} of {card['cohort']['patients']:,} patients"
                for name, count in model.event_counts.items()
            ),
        ],
        "Graph": [
            _paragraph(_GRAPH_KEY),
            _figure("", graph_chart(graph), 0),
            _table(
                ["Cause", "Effect", "Direction", "Support", "Strength", "Origin"],
                (
                    [
                        labels[a],
                        labels[b],
                        each["direction"],
                        f"{each['support']:.0%}",
                        f"{each['strength']:.2f}",
                        each["origin"],
                    ]
                    for a, b, each in links
                ),
            ),
        ],
        "Validation": _validation(model, validation),
        "Limits": [_list([*model.cautions, *model.limitations, "CTP is a research tool, not a medical device."])],
        "Methods": [_paragraph(methods_paragraph(model, validation))],
    }
    body = Markup().join(Markup("<h2>{}</h2>{}").format(name, Markup().join(parts)) for name, parts in sections.items())
    return str(_PAGE.format(title=source.get("title", "A CTP model"), plotly=Markup(get_plotlyjs()), body=body))


def _validation(model: Model, validation: ValidationReport | None) -> list[Markup]:
    own = model.card["validation"]
    charts = validation_charts(validation.schema if validation else model.schema, validation or own)
    figures = Markup().join(_figure(title, chart, number) for number, (title, chart) in enumerate(charts.items(), 1))
    parts = [Markup('<div class="charts">{}</div>').format(figures)]
    if validation is None:
        return [_list(each["verdict"] for each in (own, *own.get("events", {}).values())), *parts]
    tables = [_table(each.columns.tolist(), each.to_numpy().tolist()) for each in validation.tables()]
    return [_list([*validation.notes, *validation.verdicts]), *parts, *tables]


def _described(column: Column) -> list[str]:
    name = f"{column.label} ({column.unit})" if column.unit else column.label
    if column.kind == "yes_no":
        return [
            name,
            column.role,
            f"{column.mean:.0%} {column.levels[1]}" + " at visits" * (column.role != "static"),
            "",
        ]
    if column.levels:
        return [name, column.role, ", ".join(column.levels), ""]
    return [
        name,
        column.role,
        f"{significant(column.mean, 4)} ({significant(column.sd)})",
        "{:g} to {:g}".format(*column.usual),
    ]


def _paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def _list(items: Iterable[str]) -> Markup:
    return Markup("<ul>{}</ul>").format(Markup().join(Markup("<li>{}</li>").format(item) for item in items))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    return Markup(pd.DataFrame(rows, columns=list(header)).to_html(index=False, border=0, escape=True))


def _figure(title: str, chart: Spec, number: int) -> Markup:
    html = plotly.io.to_html(
        chart, CONFIG, include_plotlyjs=False, full_html=False, validate=False, div_id=f"chart-{number}"
    )
    return Markup("<figure><figcaption>{}</figcaption>{}</figure>").format(title, Markup(html))
