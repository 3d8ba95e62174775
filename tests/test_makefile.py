"""The Makefile's choice of Python. Stub interpreters stand in, so that nothing is installed."""

import shutil
import subprocess
import sys

import pytest

from tests.support.dependencies import require_program
from tests.support.processes import PROJECT_ROOT

# Runs the code of `-c` on the real interpreter, with another `sys.version_info`.
PYTHON_STUB = """#!/bin/sh
exec {executable} -c "import sys; sys.version_info = {version}; $2"
"""


@pytest.fixture
def checkout(tmp_path):
    shutil.copy(PROJECT_ROOT / "Makefile", tmp_path)
    shutil.copytree(PROJECT_ROOT / "requirements", tmp_path / "requirements")
    return tmp_path


def create_python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PYTHON_STUB.format(executable=sys.executable, version=version))
    path.chmod(0o755)


def create_venv(checkout, version):
    """Create a .venv that looks fully installed."""
    create_python(checkout / ".venv/bin/python", version)
    (checkout / ".venv/bin/pip").touch()
    (checkout / ".venv/.run").touch()


def run_make(checkout, *arguments):
    command = [require_program("make"), "run", *arguments]
    environment = {"PATH": str(checkout / "bin")}
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("has_stale_venv", [False, True])
def test_old_python_fails_with_one_line(checkout, has_stale_venv):
    create_python(checkout / "bin/python3", (3, 11))
    if has_stale_venv:
        create_venv(checkout, (3, 11))
    result = run_make(checkout)
    [line] = (result.stdout + result.stderr).splitlines()
    assert result.returncode and "needs Python 3.15 or later" in line


def test_versioned_python_is_used_if_python3_is_old(checkout):
    create_python(checkout / "bin/python3", (3, 11))
    create_python(checkout / "bin/python3.15", (3, 15))
    assert run_make(checkout, "--dry-run").stdout.startswith("python3.15 -m venv")


def test_stale_venv_is_rebuilt(checkout):
    create_python(checkout / "bin/python3", (3, 15))
    create_venv(checkout, (3, 11))
    output = run_make(checkout, "--dry-run").stdout
    assert "python3 -m venv --clear .venv" in output and "pip install" in output


def test_current_venv_needs_no_other_python(checkout):
    create_venv(checkout, (3, 15))
    [line] = run_make(checkout, "--dry-run").stdout.splitlines()
    assert line.startswith(".venv/bin/gunicorn")
