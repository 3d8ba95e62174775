"""Directory traversal and change detection."""

import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from chatapp.concurrency import iterate_cooperatively

# Site generators do not publish a name that starts with "_", except for these Jekyll collections.
PUBLISHED_COLLECTIONS = frozenset(
    {"_posts", "_pages", "_docs", "_articles", "_help", "_faq", "_faqs"}
)
EXCLUDED_DIRECTORIES = frozenset(
    {"archetypes", "node_modules", "draft", "drafts", "private", "internal", "unpublished"}
)


def walk_files(directory: Path, on_skip: Callable[[str, OSError | str], None]) -> Iterator[str]:
    """Yield the path of every non-hidden file under `directory`.

    Call `on_skip(path, cause)` for each directory that is unreadable, with the error, and for each
    that is excluded or already visited, with the reason.
    """
    visited = set()
    for parent, subdirectories, filenames in os.walk(
        directory, onerror=lambda error: on_skip(error.filename, error), followlinks=True
    ):
        real_path = os.path.realpath(parent)
        reason = find_exclusion_reason(Path(parent), directory)
        if reason or real_path in visited:
            subdirectories.clear()
            on_skip(parent, reason or "it is read under another name")
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        yield from (f"{parent}/{name}" for name in sorted(filenames) if not name.startswith("."))


def find_exclusion_reason(path: Path, directory: Path) -> str | None:
    """Return why `path`, or its target if it is a symlink, is not published from `directory`."""
    names = path.relative_to(directory).parts
    if names and path.is_symlink():
        target, real_directory = path.resolve(), directory.resolve()
        if not target.is_relative_to(real_directory):
            return "it is a symlink out of the directory"
        names += target.relative_to(real_directory).parts
    for name in names:
        if _is_unpublished_name(name.lower()):
            return f"the name {name} marks it as unpublished"
    return None


def _is_unpublished_name(name: str) -> bool:
    if name.startswith("_"):
        return name not in PUBLISHED_COLLECTIONS and not name.startswith("_index.")
    # Kubernetes mounts a ConfigMap as symlinks into a directory whose name starts with "..".
    return name in EXCLUDED_DIRECTORIES or (name.startswith(".") and not name.startswith(".."))


def compute_fingerprint(directory: Path) -> str:
    """Hash the path, size and timestamps of every file, yielding to other greenlets meanwhile."""
    digest = hashlib.sha256()
    for path in iterate_cooperatively(
        walk_files(directory, lambda *args: digest.update(ascii(args).encode()))
    ):
        try:
            stat = os.stat(path)  # noqa: PTH116  (constructing a Path would dominate the cost)
            metadata = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        except OSError as error:
            metadata = str(error.errno)
        digest.update(f"{path!a} {metadata}".encode())
    return digest.hexdigest()
