"""Customers' photos, which are stored as JPEGs and deleted with their conversation."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Sequence
from functools import partial

import msgspec
import sqlalchemy as sa

from chatapp.concurrency import run_in_native_thread
from chatapp.conversations.participants import Principal
from chatapp.conversations.queries import generate_id
from chatapp.db import counters
from chatapp.db.counters import CounterKey, CounterKind
from chatapp.db.database import Database
from chatapp.db.schema import conversations, photos
from chatapp.errors import RequestError
from chatapp.limits.rate_limits import HourlyLimit, enforce_principal_limits
from chatapp.limits.semaphores import acquire_or_reject
from chatapp.settings import Settings
lazy from chatapp.conversations import images

log = logging.getLogger("chatapp.photos")

MAX_PHOTOS_PER_MESSAGE = 4
MAX_SLICES_PER_MESSAGE = 8  # A long screenshot is stored as several photos.
DECODER_TIMEOUT_SECONDS = 30
MAX_PHOTO_BYTES = 12_000_000
DAILY_STORAGE_SHARE_PER_IP = 0.01

p = photos.c

_decoder_lock = threading.Lock()  # Decoding one photo at a time bounds a worker's memory and CPU.


def prepare_photos(
    database: Database, settings: Settings, principal: Principal, files: Sequence[bytes]
) -> list[bytes]:
    """Convert uploaded `files` to JPEGs. Raise `RequestError` if any of them is invalid."""
    if not files:
        return []
    if not settings.photo_megabytes:
        raise RequestError("no_photos")
    if len(files) > MAX_PHOTOS_PER_MESSAGE:
        raise RequestError("too_many_photos", MAX_PHOTOS_PER_MESSAGE)
    if max(map(len, files)) > MAX_PHOTO_BYTES:
        raise RequestError("photo_too_large")
    with database.write() as db:  # Committed first, because a rejected file also costs CPU.
        enforce_principal_limits(db, settings, HourlyLimit.PHOTOS, principal)
    max_slices = MAX_SLICES_PER_MESSAGE // len(files)
    return [jpeg for file in files for jpeg in convert_photo(file, max_slices)]


def convert_photo(file: bytes, max_slices: int) -> list[bytes]:
    """Return one JPEG, or the slices of a long screenshot. Raise `RequestError` for a bad file."""
    with acquire_or_reject(_decoder_lock):
        convert = partial(images.convert_image, file, max_slices, in_worker=True)
        conversion = run_in_native_thread(convert) or _convert_in_child_process(file, max_slices)
    if conversion.error_code:
        raise RequestError(conversion.error_code)
    return conversion.jpegs


def _convert_in_child_process(file: bytes, max_slices: int) -> images.Conversion:
    command = [sys.executable, "-P", images.__file__, str(max_slices)]
    try:
        output = subprocess.check_output(command, input=file, timeout=DECODER_TIMEOUT_SECONDS)
    except subprocess.SubprocessError as error:
        log.warning("The image decoder failed: %s", error)
        raise RequestError("bad_photo") from None
    return msgspec.msgpack.decode(output, type=images.Conversion)


def store_photos(
    db: sa.Connection,
    settings: Settings,
    principal: Principal,
    conversation_id: str,
    jpegs: Sequence[bytes],
) -> tuple[str, ...]:
    """Store prepared photos in their question's transaction, and return their ids."""
    if not jpegs:
        return ()
    size, capacity = sum(map(len, jpegs)), settings.photo_megabytes * 1_000_000
    if (db.scalar(sa.select(sa.func.sum(p.size))) or 0) + size > capacity:
        log.error("Photo storage is full. Raise CHAT_PHOTO_MEGABYTES, or set CHAT_RETENTION_DAYS.")
        raise RequestError("no_photos")
    quota = CounterKey(CounterKind.PHOTO_BYTES, principal.metadata.ip_hash, time.time() + 86_400)
    used, reset_at = counters.increment_counter(db, quota, size)
    if used - size >= capacity * DAILY_STORAGE_SHARE_PER_IP:
        raise RequestError("photos_limited", retry_after=reset_at - time.time())
    ids = tuple(generate_id() for _ in jpegs)
    rows = [
        {"id": id, "conversation_id": conversation_id, "size": len(jpeg), "jpeg": jpeg}
        for id, jpeg in zip(ids, jpegs, strict=True)
    ]
    db.execute(photos.insert(), rows)
    return ids


def get_photo(db: sa.Connection, id: str, owner: str | None) -> bytes:
    """Return a photo of `owner`, or with None of anyone. Raise `RequestError` if there is none."""
    query = sa.select(p.jpeg).join(conversations, conversations.c.id == p.conversation_id)
    if owner is not None:
        query = query.where(conversations.c.owner == owner)
    jpeg: bytes | None = db.scalar(query.where(p.id == id))
    if not jpeg:
        raise RequestError("not_found")
    return jpeg


def load_photos(db: sa.Connection, ids: Collection[str]) -> dict[str, bytes]:
    return dict(db.execute(sa.select(p.id, p.jpeg).where(p.id.in_(ids))).all())


def load_conversation_photos(db: sa.Connection, conversation_id: str) -> dict[str, bytes]:
    query = sa.select(p.id, p.jpeg).where(p.conversation_id == conversation_id)
    return dict(db.execute(query).all())
