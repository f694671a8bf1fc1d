"""The commands that say why, where and since when."""

import typer

from perfward.cli.diagnose import changepoints, explore, io_model, rank_metrics, zones


def register(app: typer.Typer) -> None:
    app.command("rank-metrics")(rank_metrics.rank_metrics)
    app.command("explore")(explore.explore)
    app.command("zones")(zones.zones)
    app.command("io-model")(io_model.io_model)
    app.command("changepoints")(changepoints.changepoints)
