"""External programs and npm packages. A missing one skips the test, or fails it in CI."""

import os
import shutil
import subprocess

import pytest


def skip_missing_dependency(description):
    """Skip the current test, or fail it if the environment variable CI is set."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {description}")
    pytest.skip(f"requires {description}")


def require_program(*names, extra_directories=()):
    """Return the path of the first of `names` that is on PATH or in `extra_directories`."""
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, extra_directories)])
    path = next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)
    return path or skip_missing_dependency(f"{names[0]} on PATH")


def install_npm_packages(directory):
    """Install the packages in `directory`/package.json, and return the path of `node`."""
    node, npm = require_program("node"), require_program("npm")
    command = [npm, "install", "--no-package-lock", "--no-audit", "--no-fund", "--prefer-offline"]
    if subprocess.run(command, cwd=directory, capture_output=True).returncode:
        skip_missing_dependency(f"the npm packages in {directory.name}/package.json")
    return node
