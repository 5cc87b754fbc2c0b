"""The entry point. It turns a user's mistake into one line and a non-zero exit."""

import atexit
import contextlib
import functools
import gc
import io
import os
import re
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

import bayesda
from bayesda._base.errors import ConvergenceError
from bayesda._cli.compare import compare
from bayesda._cli.compile import compile
from bayesda._cli.demo import demo
from bayesda._cli.distances import distances
from bayesda._cli.embed import embed
from bayesda._cli.evaluate import evaluate
from bayesda._cli.export import export
from bayesda._cli.fit import fit
from bayesda._cli.guards import GuardedCommand
from bayesda._cli.metric import metric
from bayesda._cli.options import say
from bayesda._cli.ordinate import ordinate
from bayesda._cli.report import report
from bayesda._cli.search import search

# Make Ctrl-C end a command, even inside a long call into compiled code.

INTERRUPTED = 130
_GRACE = 1.0  # seconds, in which Python may stop by itself and tidy up


def exit_on_ctrl_c() -> None:
    """Start a thread that ends the process soon after Ctrl-C, if Python itself has not.

    Python runs a signal's handler only between its own steps, but it writes to the wake-up socket
    at once.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with writer, contextlib.suppress(OSError):
            while signal.SIGINT not in reader.recv(64):
                pass
            time.sleep(_GRACE)
            os._exit(INTERRUPTED)  # files are replaced atomically, so none is left half written

    threading.Thread(target=watch, daemon=True).start()


# The commands, and the entry point.

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_MAKING = demo, fit, metric
_MEASURING = distances, search, embed, ordinate, compare, evaluate
for command in (*_MAKING, *_MEASURING, report, export, compile):
    app.command(cls=GuardedCommand)(command)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Learn which bins of a histogram belong together, and the distance that follows."""
    if version or context.invoked_subcommand is None:
        print(f"bayesda {bayesda.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit."""
    typed = sys.argv[1:] if arguments is None else arguments
    # The process is our own, so the garbage collector need not sweep the libraries' objects.
    if arguments is None:
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        exit_on_ctrl_c()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("always", bayesda.BayesdaWarning)
        warnings.showwarning = _warning_printer()
        try:
            code = app(arguments, prog_name="bayesda", standalone_mode=False, obj=typed)
            sys.stdout.flush()  # so that a full disk is reported
        except BrokenPipeError:  # the reader, such as head, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = 141
        except (typer.Abort, KeyboardInterrupt):
            code = INTERRUPTED
        except OSError as error:
            code = _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError as error:
            code = _fail(f"out of memory. {error}")
        except (ValueError, ConvergenceError, ImportError) as error:
            code = _fail(error)
        except Exception as error:
            # Typer's usage errors have no public base class that holds across its releases.
            if not hasattr(error, "format_message"):
                raise
            code = _fail(f"{error.format_message()} (see --help)", code=2)
    sys.exit(code or 0)


def _fail(message: object, code: int = 1) -> int:
    # Only a list of questions keeps its lines.
    say("error: " + re.sub(r"\n(?!- )", " ", str(message)))
    return code


def _warning_printer() -> Callable[..., None]:
    """Return a printer that shows each warning once, however often it is given."""
    once = functools.cache(say)
    return lambda message, *_, **__: once(f"warning: {message}")
