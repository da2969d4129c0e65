"""From settings to an estimator and its task, and from an estimator back to settings."""

import json
from dataclasses import replace
from typing import Any

import unflip
from unflip.options.declaring import options_of
from unflip.options.settings import Settings
from unflip.registry import TASKS, resolve
from unflip.schema import ROLES, Schema
from unflip.tasks.base import Task
from unflip_records.errors import InputError

_LEARNERS = {
    "AutoClassifier": ("binary", "auto"),
    "UnbiasedClassifier": ("binary", "unbiased"),
    "WeightedClassifier": ("binary", "weighted"),
    "MultiClassClassifier": ("multiclass", "auto"),
    "MultiLabelClassifier": ("multilabel", "auto"),
    "MiniBatchNMLD": ("multilabel", "nmld"),
}


def assemble(settings: Settings, model: Any = None) -> tuple[Any, Task]:
    """The estimator, unless `model` stands in for it, and the task around it."""
    entry = TASKS[settings.kind]
    try:
        if settings.learner == "outside":
            model = resolve(entry.learners["outside"])(settings, model)
        elif model is None:
            model = _with_arguments(resolve(entry.learners[settings.learner])(settings), settings)
        task: Task = resolve(entry.build)(settings, model)
    except ValueError as error:
        raise InputError(str(error)) from error
    task.target.has_scores = task.watcher is None or task.watcher.has_scores
    return model, task


def _with_arguments(model: Any, settings: Settings) -> Any:
    if not settings.arguments:
        return model
    stored, schema = json.loads(settings.arguments), settings.schema
    arguments: Any = {
        name: tuple(it) if isinstance(it, list) else it for name, it in stored.items()
    }
    schema = replace(schema, roles=replace(schema.roles, guess=arguments.pop("guess")))
    keys = arguments.pop("keys", None)
    model = model.clone({**arguments, "schema": schema})
    if keys:
        model.keys.update({str(key): key for key in keys})
    return model


def is_own(model: Any) -> bool:
    name = type(model).__name__
    return name in _LEARNERS and isinstance(model, getattr(unflip, name))


def options_behind(model: Any) -> dict[str, Any]:
    """The options that rebuild one of unflip's own streaming estimators."""
    task, learner = _LEARNERS[type(model).__name__]
    params, defaults = model._get_params(), type(model)()._get_params()
    schema: Schema = params.pop("schema") or Schema()
    given = {
        "task": task,
        "learner": learner,
        "positive": schema.positive,
        "abstain": schema.abstain,
        "embed": schema.embed,
    }
    given.update(_named_fields(model))
    arguments = {"guess": schema.roles.guess, "keys": list(getattr(model, "keys", {}).values())}
    for name, value in params.items():
        is_option = name in options_of(Settings) and not isinstance(value, dict)
        if name == "trees" or (name != "categorical" and value != defaults[name]):
            (given if is_option else arguments)[name] = value
    if (classes := params.get("classes")) and task == "binary" and isinstance(classes[1], str):
        given["positive"] = classes[1]
    try:
        return {**given, "arguments": json.dumps(arguments, default=lambda value: value.item())}
    except (AttributeError, TypeError) as error:
        raise ValueError(
            "a model is stored as data: its labels must be text or numbers."
        ) from error


def _named_fields(model: Any) -> dict[str, Any]:
    """A role's default name gives way where the model has a feature of that name."""
    roles, options = model.encoder.roles, options_of(Settings)
    features = set(model.encoder.fields.feature_names())
    given: dict[str, Any] = {}
    for role in filter(options.__contains__, ROLES):
        names, default = getattr(roles, role), options[role].default
        if names:
            given[role] = names if options[role].kind is tuple else names[0]
        elif default and features & {default[0] if role == "label" else default}:
            given[role] = f"unflip_{role}"
    return given
