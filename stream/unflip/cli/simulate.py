"""The options of `unflip simulate`."""

from typing import Annotated, Any

import typer

from unflip.options.kafka import Kafka


def _option(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **more)


def simulate(
    destination: Annotated[
        str,
        typer.Argument(
            metavar="DEST", help="A file (JSON Lines, .csv, .tsv, .parquet, .gz), - or a topic."
        ),
    ],
    kafka: Kafka,
    events: Annotated[int, _option("N", "How many; 0 for no end.", min=0)] = 100_000,
    features: Annotated[int, _option("N", "Numeric features.", min=2, max=10_000)] = 10,
    noise: Annotated[
        str | None, _option("RP,RN", "The flip rates.", show_default="0.3,0.1")
    ] = None,
    positive_share: Annotated[float, _option("P", "Of the true labels.")] = 0.5,
    labels: Annotated[
        int | None, _option("N", "Write label sets over N labels.", min=1, max=2048)
    ] = None,
    classes: Annotated[int | None, _option("N", "Write one of N classes.", min=2, max=1024)] = None,
    labellers: Annotated[
        int | None, _option("N", "Write the votes of a crowd of N.", min=1, max=1_000_000)
    ] = None,
    votes_per_event: Annotated[
        int | None, _option("N", "Of the crowd.", min=1, max=100, show_default="3")
    ] = None,
    inject: Annotated[
        str | None,
        _option(
            "SPEC",
            "For label sets extra:R, missing:R or dirty:R. For classes sym:R or pair:R.",
            show_default="missing:0.3 or sym:0.3",
        ),
    ] = None,
    drift: Annotated[
        int, _option("EVENTS", "Move the boundary this often; 0 for never.", min=0)
    ] = 0,
    drift_noise: Annotated[
        str | None, _option("RP,RN", "Rates that alternate with --noise at each move.")
    ] = None,
    rate: Annotated[float | None, _option("N", "At most N events a second.", min=0.001)] = None,
    seed: Annotated[
        int, _option("N", "The same seed gives the same stream.", min=0, max=2**32 - 1)
    ] = 0,
) -> None:
    """Write a seeded synthetic stream with noisy and true labels."""
    from unflip.cli import simulating

    crowd = classes, labellers, votes_per_event
    stream = simulating.Stream(
        features, noise, positive_share, labels, inject, drift, drift_noise, seed, *crowd
    )
    simulating.simulate(stream, destination, kafka, events, rate)
