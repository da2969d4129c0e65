"""What defines a job. A checkpoint stores it, and a resume may change only some of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from unflip.options.classes import ClassOptions, is_matrix_file
from unflip.options.deciding import DecidingOptions
from unflip.options.declaring import Option, checked_values, either, mention, options_of, shown
from unflip.options.fields import FieldOptions
from unflip.options.learner import LearningOptions
from unflip.options.monitoring import (
    MonitoringOptions,
    injection_entry,
    injection_forms,
    parse_injection,
)
from unflip.options.outside import OutsideOptions
from unflip.options.review import ReviewOptions
from unflip.options.waiting import WaitingOptions
from unflip.registry import TASKS
from unflip_records.errors import InputError

if TYPE_CHECKING:
    from unflip.schema import Schema

_OF_FITTING = ("kernel", "explain", "embed", "batch_size", "half_life")


@dataclass(frozen=True, kw_only=True)
class Settings(
    MonitoringOptions,
    WaitingOptions,
    DecidingOptions,
    ReviewOptions,
    ClassOptions,
    OutsideOptions,
    LearningOptions,
    FieldOptions,
):
    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From the options that were given. One that only some task or learner takes chooses it."""
        settings = cls(**checked_values(cls, given))
        for name in {"time_format", "time_zone"} & settings.changed().keys():
            if not settings.time:
                raise InputError(f"{mention(name)} needs {mention('time')}.")
        if watched := settings.watched_option:
            if given.get("learner") not in (None, "outside"):
                raise InputError(f"give {mention(watched)} or {mention('learner')}, not both.")
            settings = replace(settings, learner="outside")
        for name in () if watched else settings.changed():
            if "learner" not in given and (learners := _options()[name].learners):
                settings = replace(settings, learner=learners[0])
        task = settings.task or settings._implied_task()
        if task:
            return settings.for_task(task)
        settings._check_learner_options()
        return settings

    @property
    def kind(self) -> str:
        """The task. Until the first labels call for another, it is binary."""
        return self.task or "binary"

    def for_task(self, task: str) -> Self:
        """These settings for that kind of label, or the reason why they do not fit it."""
        learners, this_job = list(TASKS[task].learners), f"and this job is {TASKS[task].words}"
        if self.learner not in ("auto", *learners):
            words = next(it.words for it in reversed(TASKS.values()) if self.learner in it.learners)
            raise InputError(
                f"{mention('learner')} {self.learner} is {words}, {this_job}. "
                f"Use {either([it for it in learners if it != 'outside'])}."
            )
        for name in self.changed():
            if (tasks := _options()[name].tasks) and task not in tasks:
                words = either([TASKS[it].words for it in tasks if it in TASKS])
                raise InputError(f"{mention(name)} is for {words} labels, {this_job}.")
        if self.inject and (other := injection_entry(self.inject).task) != task:
            raise InputError(
                f"{mention('inject')} {self.inject} is for {TASKS[other].words} labels. "
                f"Use {injection_forms(task)}."
            )
        learner = self.learner if self.learner in learners else learners[0]
        fitted = replace(self, task=task, learner=learner)
        fitted._check_learner_options()
        return fitted

    def resumed_with(self, given: Mapping[str, Any], where: str) -> Self:
        """These stored settings, which the options given now may change only where they allow."""
        options, given = _options(), checked_values(type(self), given)
        fixed = {name: it for name, it in given.items() if options[name].on_resume == "fixed"}
        if differences := self.differences(fixed):
            raise InputError(
                f"{where} was made with other settings: {differences}. "
                f"Give the old ones or none, or start a new {mention('state')} folder from this "
                f"model with {mention('from')}."
            )
        forgotten = {
            name: it.default for name, it in options.items() if it.on_resume == "forgotten"
        }
        changes = {name: it for name, it in given.items() if options[name].on_resume != "fixed"}
        return replace(self, **{**forgotten, **changes})

    def differences(self, given: Mapping[str, Any]) -> str:
        """The checked options in `given` that differ from these settings, as a message says it."""
        return "; ".join(
            f"{mention(name)} was {shown(getattr(self, name))} and is now {shown(value)}"
            for name, value in given.items()
            if not self._agrees(name, value)
        )

    @classmethod
    def restored(cls, state: Mapping[str, Any]) -> Self:
        frozen: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in state.items()}
        return cls(**frozen)

    def state(self) -> dict[str, Any]:
        return asdict(self)

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        options = _options()
        return {name: it for name, it in vars(self).items() if it != options[name].default}

    @property
    def errors_are_random(self) -> bool:
        """Whether the user has declared so, or has made the errors by chance."""
        return self.noise is not None or self.inject is not None

    @property
    def injection(self) -> Any:
        return None if self.inject is None else parse_injection(self.inject, self.seed)

    @property
    def schema(self) -> "Schema":
        """A role that has only its default name gives way to any other that names that field."""
        from unflip.schema import ROLES, Roles, Schema  # the help does not wait for NumPy

        given: dict[str, Any] = {role: getattr(self, role, None) or () for role in ROLES}
        names: dict[str, Any] = {
            role: (it,) if isinstance(it, str) else it for role, it in given.items()
        }
        yielding = ("true_label", "audit_label", "correction_label", "id")
        taken = {name for role in names.keys() - yielding for name in names[role]}
        names.update({role: () for role in yielding if names[role][0] in taken})
        return Schema(Roles(**names, guess=True), self.positive, self.abstain, self.embed)

    def _implied_task(self) -> str | None:
        options = _options()
        wanted = [options[name].tasks for name in self.changed()]
        wanted.append([task for task in TASKS if self.learner in TASKS[task].learners])
        if self.inject:
            wanted.append([injection_entry(self.inject).task])
        if is_matrix_file(self.noise):
            wanted.append(["multiclass"])
        if len(self.label) > 1 or "*" in self.label[0]:
            wanted.append(["multilabel"])
        return next((tasks[0] for tasks in wanted if tasks and "binary" not in tasks), None)

    def _check_learner_options(self) -> None:
        for name in self.changed():
            learners = _options()[name].learners
            if self.learner == "outside" and (learners or name in _OF_FITTING):
                watched = mention(self.watched_option) if self.watched_option else "this model"
                raise InputError(
                    f"{mention(name)} is for unflip's own learners, and does not go with {watched}."
                )
            if learners and self.learner not in learners:
                raise InputError(f"{mention(name)} needs {mention('learner')} {either(learners)}.")

    def _agrees(self, name: str, value: Any) -> bool:
        stored = self.kind if name == "task" else getattr(self, name)
        if isinstance(stored, tuple):
            return sorted(stored) == sorted(value)
        return bool(stored == value) or (name, stored, value) == ("learner", "nmld", "auto")


def _options() -> dict[str, Option]:
    group: type = Settings
    return options_of(group)
