"""The web pages."""

import logging
import signal

from qunyou.cli.verbs import core
from qunyou.masking import log_to_stderr
from qunyou.plugin.verbs import Argument, Invocation


@core.verb("console", Argument("--port", type=int, help="default: console.port, which is 6180"))
def console(run: Invocation) -> None:
    """Serve the web console. It works with no settings, and while the listener is down."""
    from qunyou.cli.serving import open_console

    log_to_stderr(logging.INFO, timed=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    open_console(run, run.args.port).serve()
