"""The commands, and the exit code of each way in which one can end."""

import io
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from steadfit._core.errors import SteadfitError
from steadfit._version import __version__
from steadfit.cli._demo import demo
from steadfit.cli._influence import influence
from steadfit.cli._predict import predict
from steadfit.cli._rules import rules
from steadfit.cli._shift import shift
from steadfit.cli._subgroups import subgroups
from steadfit.report._wording import printable

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141

app = App(
    name="steadfit",
    help="Show where a model's answer depends on who is in the data.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
_COMMANDS: tuple[Callable[..., None], ...] = (influence, rules, shift, subgroups, predict, demo)
for place, action in enumerate(_COMMANDS):
    app.command(action, sort_key=place)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column name that the terminal cannot encode must not cost the user the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except CycloptsError as error:
        usage = " ".join(["steadfit", *app.parse_commands(tokens)[0], "--help"])
        return _fail(f"{_usage_problem(error)} See `{usage}`.")
    except SteadfitError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        print("Interrupted. No output file was left half written.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    return 0


def _usage_problem(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        extra = " ".join(error.unused_tokens or ())
        return f"Too many arguments: {extra}. Put quotes around a value that holds spaces."
    error.verbose = False
    return str(error)


def _fail(message: str) -> int:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return BAD_INPUT
