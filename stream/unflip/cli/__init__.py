"""The `unflip` command. Each subcommand imports the engine only when it runs."""

import gc
import sys

from unflip.cli.tuning import tune_process
from unflip.wording import printable
from unflip_records.errors import InputError, RunError

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    try:
        from unflip.cli.commands import run_command

        sys.exit(run_command(sys.argv[1:]))
    except (InputError, RunError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        sys.exit(_PIPE_CLOSED)


def program() -> None:
    """Run `main` in a process that does nothing else, and so may be tuned for it."""
    tune_process()
    try:
        main()
    finally:
        gc.freeze()  # spares a last, slow collection
