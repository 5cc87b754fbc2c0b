"""Make Ctrl-C end a command, even inside a long call into compiled code."""

import contextlib
import os
import signal
import socket
import threading
import time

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
