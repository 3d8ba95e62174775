"""Runs an ingestion in a child process.

Parsing and indexing take seconds of CPU, and need libraries that a worker does not otherwise load.
In a separate process they block no answer, and their memory is released on exit.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from chatapp.shop.help.article import (
    DocumentReadError,
    HtmlPage,
    IngestionSchedule,
    OmissionsByOrigin,
    Skipped,
)

# The two processes communicate through these files in a temporary directory.
TASK_FILE = "task.json"
REPORT_FILE = "report.json"
PREVIOUS_INDEX_FILE = "previous.index"
NEW_INDEX_FILE = "new.index"  # Written only if the articles have changed.


class IngestionTask(msgspec.Struct, frozen=True):
    """The child process's input."""

    kind: Literal["directory", "site", "pages"]
    location: str = ""  # A directory path or a URL.
    pages: list[HtmlPage] = []
    started_at: float = 0  # Publication dates are compared with this Unix time.
    previous_finished_at: float = 0
    previous_expiry_times: dict[str, float] = {}
    previous_omissions: OmissionsByOrigin = {}


class IngestionReport(msgspec.Struct, frozen=True):
    """The child process's output."""

    skipped: list[Skipped] = []
    error: str | None = None  # Set if the whole source failed.
    schedule: IngestionSchedule = IngestionSchedule()
    omissions: OmissionsByOrigin = {}


def run_task(task: IngestionTask, work_directory: Path) -> IngestionReport:
    """Run `task` in a child process, and return its report.

    Raise `DocumentReadError` if the process fails.
    """
    (work_directory / TASK_FILE).write_bytes(msgspec.json.encode(task))
    command = [sys.executable, "-P", "-m", "chatapp.shop.help.ingestion", str(work_directory)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # The child exits when its stdin is closed, so it cannot outlive this worker.
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as child:
        child.wait()
    if child.returncode:
        raise DocumentReadError(f"the process that reads it ended with status {child.returncode}")
    return msgspec.json.decode((work_directory / REPORT_FILE).read_bytes(), type=IngestionReport)
