"""The options, by topic. None means not given, so that a resumed run keeps its stored value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

FIELDS, LEARNER, LATE, FILES = "Fields", "Learner", "Late labels", "Reading files"
KAFKA, OUTPUTS, WORKERS, REPLAY, RUN = "Kafka", "Outputs", "Workers", "Replay", "Run"
Names = list[str] | None


def option(panel: str | None, metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **more)


@dataclass
class Fields:
    label: Annotated[
        Names,
        option(
            FIELDS,
            "NAME",
            "The label. Several names, or one with *, are the columns of a label set.",
            show_default="label",
        ),
    ] = None
    true_label: Annotated[
        str | None,
        option(
            FIELDS, "NAME", "The true label, which only the metrics see.", show_default="true_label"
        ),
    ] = None
    audit_label: Annotated[
        str | None,
        option(
            FIELDS,
            "NAME",
            "A verified label, on a random share of events.",
            show_default="audit_label",
        ),
    ] = None
    id: Annotated[
        str | None,
        option(
            FIELDS, "NAME", "What names an event in outputs and late labels.", show_default="id"
        ),
    ] = None
    ignore: Annotated[Names, option(FIELDS, "NAMES", "Fields to leave out.")] = None
    text: Annotated[Names, option(FIELDS, "NAMES", "Fields to split into words.")] = None
    categorical: Annotated[
        Names, option(FIELDS, "NAMES", "Fields whose values are categories.")
    ] = None
    numeric: Annotated[
        Names, option(FIELDS, "NAMES", "Fields that are numbers, however they look.")
    ] = None
    positive: Annotated[
        str | None, option(FIELDS, "VALUE", "The positive class. Every other value is negative.")
    ] = None
    label_separator: Annotated[
        str | None, option(FIELDS, "TEXT", "What parts the names in a cell of labels.")
    ] = None


@dataclass
class Learner:
    learner: Annotated[
        Literal["auto", "unbiased", "weighted", "plain", "nmld"] | None,
        option(
            LEARNER,
            "NAME",
            "auto, unbiased, weighted, nmld, or plain for no correction.",
            show_default="auto",
        ),
    ] = None
    noise: Annotated[
        str | None,
        option(
            LEARNER,
            "RP,RN",
            "The shares of positives and of negatives that arrive flipped.",
            show_default="auto",
        ),
    ] = None
    inject: Annotated[
        str | None,
        option(
            LEARNER,
            "SPEC",
            "Take the labels as true and corrupt them: RP,RN, extra:R, missing:R or dirty:R.",
        ),
    ] = None
    seed: Annotated[
        int | None,
        option(
            LEARNER,
            "N",
            "For --inject, --shuffle and --kernel.",
            min=0,
            max=2**32 - 1,
            show_default="0",
        ),
    ] = None
    utility: Annotated[
        str | None,
        option(
            LEARNER,
            "NAME",
            "What to be best at: accuracy, am or cost:FP,FN.",
            show_default="accuracy",
        ),
    ] = None
    kernel: Annotated[
        Literal["linear", "rbf"] | None,
        option(LEARNER, "NAME", "linear or rbf.", show_default="linear"),
    ] = None
    loss: Annotated[
        Literal["logistic", "hinge", "huber", "squared"] | None,
        option(LEARNER, "NAME", "logistic, hinge, huber or squared.", show_default="logistic"),
    ] = None
    step: Annotated[
        str | None,
        option(LEARNER, "RULE", "adaptive, paper, anytime or a number.", show_default="adaptive"),
    ] = None
    radius: Annotated[
        float | None,
        option(LEARNER, "W", "The longest that the weights may get.", show_default="10"),
    ] = None
    horizon: Annotated[
        int | None,
        option(LEARNER, "EVENTS", "What --step paper is set for. A file is counted.", min=1),
    ] = None
    batch_size: Annotated[
        int | None,
        option(LEARNER, "EVENTS", "The largest mini-batch of nmld.", min=1, show_default="1024"),
    ] = None
    half_life: Annotated[
        float | None, option(LEARNER, "EVENTS", "How fast nmld forgets. By default it does not.")
    ] = None
    window: Annotated[
        int | None,
        option(
            LEARNER,
            "EVENTS",
            "What the recent figures cover.",
            min=10,
            max=1_000_000,
            show_default="2000",
        ),
    ] = None


@dataclass
class LateLabels:
    max_wait: Annotated[
        str | None,
        option(
            LATE,
            "AGE",
            "How long an event or label waits: a number of events, or 30s, 10m, 2h, 1d.",
            show_default="24h",
        ),
    ] = None
    label_buffer: Annotated[
        int | None,
        option(LATE, "N", "The most events, and labels, that wait.", min=1, show_default="200000"),
    ] = None
    unlabelled_as_negative: Annotated[
        bool | None,
        option(
            LATE, None, "For logs in which only positives are reported.", "--unlabelled-as-negative"
        ),
    ] = None


@dataclass
class Files:
    format: Annotated[
        Literal["csv", "tsv", "jsonl", "json", "parquet", "libsvm", "arff"] | None,
        option(
            FILES, "NAME", "csv, tsv, jsonl, json, parquet, libsvm or arff.", show_default="found"
        ),
    ] = None
    encoding: Annotated[
        str | None, option(FILES, "NAME", "Such as shift_jis.", show_default="found")
    ] = None
    delimiter: Annotated[
        str | None, option(FILES, "CHAR", "Between the cells of a row.", show_default="found")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None,
        option(FILES, "CHAR", "The decimal mark: . or ,", show_default="found"),
    ] = None


@dataclass
class Kafka:
    kafka_option: Annotated[
        list[str] | None,
        option(
            KAFKA,
            "KEY=VALUE",
            "For the client; repeatable. Secrets can come from UNFLIP_KAFKA_<KEY>.",
        ),
    ] = None
    kafka_client: Annotated[
        Literal["kafka-python", "confluent"],
        option(KAFKA, "NAME", "kafka-python, or the faster confluent."),
    ] = "kafka-python"
    kafka_group: Annotated[
        str | None,
        option(
            KAFKA,
            "NAME",
            "The consumer group that checkpoints are committed to.",
            show_default="unflip",
        ),
    ] = None
    skip_lost_offsets: Annotated[
        bool,
        option(
            KAFKA, None, "Go on past records that the topic no longer has.", "--skip-lost-offsets"
        ),
    ] = False


Predictions = Annotated[str | None, option(OUTPUTS, "DEST", "Each prediction, as JSON lines.")]
Rejects = Annotated[
    str | None, option(OUTPUTS, "DEST", "Each rejected event, with its place and reason.")
]
AsJson = Annotated[bool, option(OUTPUTS, None, "Print one JSON object.", "--json")]


@dataclass
class Outputs:
    predictions: Predictions = None
    suspects: Annotated[
        str | None, option(OUTPUTS, "DEST", "The labels that are probably wrong.")
    ] = None
    suspect_threshold: Annotated[
        float,
        option(
            OUTPUTS, "P", "The least doubt of a binary suspect. 0 lists every label.", min=0, max=1
        ),
    ] = 0.5
    rejects: Rejects = None
    save: Annotated[Path | None, option(OUTPUTS, "FILE", "The model at the end.")] = None
    report: Annotated[
        Path | None, option(OUTPUTS, "FILE.html", "The dashboard's charts, in one file.")
    ] = None
    as_json: AsJson = False


@dataclass
class Workers:
    workers: Annotated[
        int | None,
        option(
            WORKERS,
            "N",
            "Share the work among N local processes; with --scheduler, the shares in a round.",
            min=1,
        ),
    ] = None
    scheduler: Annotated[
        str | None, option(WORKERS, "ADDRESS", "Share it on this Dask cluster.")
    ] = None
    round_events: Annotated[
        int | None,
        option(
            WORKERS,
            "N",
            "The most that each worker takes between merges.",
            min=1,
            show_default="200000; multi-label 25000",
        ),
    ] = None


Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="Files, - for standard input, or kafka://HOST:PORT/TOPIC."
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model or a state folder.")]
LabelSource = Annotated[
    str | None, option(LATE, "SOURCE", "A second source, whose records hold an id and a label.")
]
