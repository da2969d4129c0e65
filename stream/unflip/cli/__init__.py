"""The `unflip` command. Each subcommand imports the engine only when it runs."""

import gc
import sys

from unflip.cli.tuning import leaving_at_once, tune_process
from unflip.wording import printable
from unflip_records.errors import InputError, RunError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main() -> None:
    tune_process()
    try:
        from unflip.cli.commands import obey

        sys.exit(obey(sys.argv[1:]))
    except (InputError, RunError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        sys.exit(_PIPE_CLOSED)
    finally:
        gc.freeze()  # spares a last, slow collection


def program() -> None:
    """`main`, in a process that does nothing else."""
    with leaving_at_once():
        main()
