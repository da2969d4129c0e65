"""The parts that can be chosen by name. Each is imported only when a job uses it."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class TaskEntry(NamedTuple):
    """A kind of label, and the paths of the parts that serve it."""

    words: str  # how a message describes such a job
    build: str  # from the settings and a model to a `Task`
    claims: str | None  # whether a log's first labels are of this kind
    learners: dict[str, str]  # from the settings to a River estimator. The first is the default


# A log goes to the first task that claims it, and else is binary.
TASKS = {
    "multilabel": TaskEntry(
        "multi-label",
        "tasks.label_sets:LabelSetTask",
        "targets.tag_reader:claims",
        {
            "auto": "learners.builders:label_sets",
            "nmld": "learners.builders:label_sets",
            "outside": "learners.builders:outside",
        },
    ),
    "multiclass": TaskEntry(
        "multi-class",
        "tasks.classes:ClassTask",
        "targets.class_claims:claims",
        {
            "auto": "learners.builders:classes",
            "plain": "learners.builders:classes",
            "outside": "learners.builders:outside",
        },
    ),
    "binary": TaskEntry(
        "binary",
        "tasks.binary:BinaryTask",
        None,
        {
            "auto": "learners.builders:binary",
            "unbiased": "learners.builders:binary",
            "weighted": "learners.builders:binary",
            "plain": "learners.builders:binary",
            "outside": "learners.builders:outside",
        },
    ),
}


class InjectionEntry(NamedTuple):
    """A kind of injected noise, and the kind of label that it is for."""

    parse: str  # from the whole specification and a seed to an injection
    task: str


# By the word before the colon.
INJECTIONS = {
    "": InjectionEntry("noise.injection:Injection.parse", "binary"),
    "sym": InjectionEntry("noise.injection:ClassInjection.parse", "multiclass"),
    "pair": InjectionEntry("noise.injection:ClassInjection.parse", "multiclass"),
    "extra": InjectionEntry("noise.injection:Injection.parse", "multilabel"),
    "missing": InjectionEntry("noise.injection:Injection.parse", "multilabel"),
    "dirty": InjectionEntry("noise.injection:Injection.parse", "multilabel"),
}

# Further experts in the stack of each new model for two classes or more: see `learners/experts.py`.
# Checkpoints store the names.
EXPERTS = {
    "neighbours": "learners.neighbours.expert:Neighbours",
    "vector_neighbours": "learners.neighbours.expert:VectorNeighbours",
    "vectors": "learners.vectors:VectorExpert",
}

LEARNERS = tuple(dict.fromkeys(name for task in reversed(TASKS.values()) for name in task.learners))


def resolve(path: str) -> Any:
    """The object at a path such as `learners.builders:binary`, whose module is imported now."""
    return resolve_name(f"unflip.{path}")
