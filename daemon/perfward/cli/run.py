"""`perfward run`."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from perfward.cli.options import Brokers, ConfigFile, Listen, Profiles, configuration
from perfward.errors import InputError, OperationError

EXIT_SECONDS = 3


def run(
    config: ConfigFile = None,
    profiles: Profiles = None,
    kafka: Brokers = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Run with no broker, and keep state here.")] = None,
    listen: Listen = None,
) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the daemon, which is slow to import, is there to reload
    from perfward.daemon import Daemon
    from perfward.startup import load_setup

    daemon = Daemon(lambda: load_setup(configuration(config, profiles, kafka, state, listen)))
    status = 1
    try:
        # Not asyncio.run, which would wait for Faust's tasks: some of them restart when they are cancelled.
        asyncio.new_event_loop().run_until_complete(daemon.run())
        status = 0
    except (InputError, OperationError):
        raise
    except Exception:
        logging.getLogger(__name__).exception("stopped by an unexpected error; a restart resumes from the stored state")
        raise typer.Exit(1) from None
    finally:
        # All is stored by now. If a thread of Faust's is still waiting for a broker, go without it.
        deadline = threading.Timer(EXIT_SECONDS, os._exit, [status])
        deadline.daemon = True
        deadline.start()
