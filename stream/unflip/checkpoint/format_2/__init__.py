"""From format 2 to format 3. Nothing here may depend on what the parts store today.

Each module of this package upgrades one area of a job's state, in place, by its `upgrade`.
"""

from importlib import import_module
from pkgutil import iter_modules

from unflip.state import State


def upgraded(saved: State) -> State:
    for area in iter_modules(__path__):
        import_module(f"{__name__}.{area.name}").upgrade(saved)
    return saved
