"""`ctp graph`"""

import argparse
from pathlib import Path

import ctp_engine as ctp
from ctp_engine.commands.options import Commands, add_model
from ctp_engine.commands.output import add_out, tell, write_result


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "graph",
        help="export a model's causal graph, or compare it with another",
        description="Write the graph that the model simulates.",
        epilog="Example: ctp graph alzheimer --format dagitty",
    )
    add_model(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--format", help="csv, graphml, dot or dagitty (default: by the ending of --out, else csv)")
    what.add_argument("--votes", action="store_true", help="list every candidate edge, kept or not")
    what.add_argument("--compare", metavar="FILE", help="list missing, extra and reversed edges against this graph")
    add_out(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctp_engine.graphs.comparison import compare_graphs
    from ctp_engine.graphs.export import export_graph, format_of
    from ctp_engine.graphs.reading import read_graph
    from ctp_engine.tables.export import to_csv

    model = ctp.Model.load(args.model, "cpu")
    if args.votes:
        text = to_csv(model.votes)
    elif args.compare:
        labels = {name: column.label for name, column in model.schema.variables.items()}
        comparison = compare_graphs(model.graph, read_graph(Path(args.compare)), labels)
        tell([*comparison.notes, f"The F1 score of the directed edges is {comparison.f1:.2f}."])
        text = to_csv(comparison.to_frame())
    else:
        text = export_graph(model.graph, args.format or format_of(args.out))
    write_result(text, args)
