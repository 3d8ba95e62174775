import gc
import os
import threading
from unittest.mock import Mock

import pytest

from chatapp import SettingsError
from chatapp.shop.errors import ShopError
from chatapp.shop.orders.exports import OrderFile, order_file
from tests.shop.sheets import WOOCOMMERCE, Sheet

EMAIL = "tom.ashdown@example.com"


@pytest.fixture(autouse=True)
def short_debounce(monkeypatch):
    monkeypatch.setattr(order_file, "DEBOUNCE_SECONDS", 0.03)


@pytest.fixture
def path(tmp_path):
    return Sheet(WOOCOMMERCE).save(tmp_path / "orders.csv")


def get_status(orders):
    return orders.find_by_email(EMAIL)[-1].status


def build_cancelled_sheet():
    return Sheet(WOOCOMMERCE).set_cell("status", "cancelled")


def test_lookup_reloads_rewritten_file(path):
    orders = OrderFile(path)
    assert get_status(orders) == "completed"
    build_cancelled_sheet().save(path)
    assert get_status(orders) == "cancelled"


def test_replacement_with_same_size_and_mtime_is_detected(path):
    orders, old_stat = OrderFile(path), path.stat()
    replacement = build_cancelled_sheet().save(path.with_suffix(".new"))
    os.utime(replacement, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))
    assert replacement.replace(path).stat().st_size == old_stat.st_size
    assert get_status(orders) == "cancelled"


with_each_corruption = pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(bytes(5000)),
        lambda path: build_cancelled_sheet().set_cell("order_total", EMAIL).save(path),
    ],
)


@with_each_corruption
def test_invalid_file_at_start_fails_lookups_until_replaced(path, caplog, corrupt):
    corrupt(path)
    orders = OrderFile(path)
    with pytest.raises(ShopError, match="cannot be checked") as exc_info:
        get_status(orders)
    assert str(path) in caplog.text and EMAIL not in caplog.text + str(exc_info.value)
    with pytest.raises(SettingsError, match=r"CHAT_ORDERS: .*orders\.csv"):
        orders.get_summary()
    build_cancelled_sheet().save(path)
    assert get_status(orders) == "cancelled"
    assert "12 orders" in orders.get_summary()


def test_unexpected_parser_error_does_not_raise_on_construction(path, monkeypatch):
    monkeypatch.setattr(order_file, "Snapshot", Mock(side_effect=OverflowError))
    orders = OrderFile(path)
    with pytest.raises(ShopError, match="OverflowError"):
        get_status(orders)


def test_construction_does_not_wait_for_upload(path, monkeypatch):
    remaining_lines, load_snapshot = [b"\n"] * 3, order_file.Snapshot

    def load_during_upload(path):
        if remaining_lines:
            path.write_bytes(path.read_bytes() + remaining_lines.pop())
        return load_snapshot(path)

    monkeypatch.setattr(order_file, "Snapshot", load_during_upload)
    orders = OrderFile(path)
    assert remaining_lines
    assert get_status(orders) == "completed"


@with_each_corruption
def test_invalid_replacement_is_logged_once_and_keeps_previous_orders(path, caplog, corrupt):
    orders = OrderFile(path)
    corrupt(path)
    assert [get_status(orders), get_status(orders)] == ["completed", "completed"]
    [message] = caplog.messages
    assert str(path) in message and EMAIL not in message
    build_cancelled_sheet().save(path)
    assert get_status(orders) == "cancelled"


def test_file_modified_during_load_is_reloaded(path, monkeypatch):
    orders, load_snapshot = OrderFile(path), order_file.Snapshot

    def load_then_finish_writing(path):
        snapshot = load_snapshot(path)
        monkeypatch.setattr(order_file, "Snapshot", load_snapshot)
        build_cancelled_sheet().save(path)
        return snapshot

    monkeypatch.setattr(order_file, "Snapshot", load_then_finish_writing)
    build_cancelled_sheet().select_rows(0).save(path)
    assert [order.number for order in orders.find_by_email(EMAIL)] == ["310", "301"]


def test_large_file_reloads_once_in_background(path, monkeypatch):
    orders, load_snapshot = OrderFile(path), order_file.Snapshot
    release_event, loaded_paths = threading.Event(), []

    def load_when_released(path):
        loaded_paths.append(path)
        release_event.wait(5)
        return load_snapshot(path)

    monkeypatch.setattr(order_file, "Snapshot", load_when_released)
    monkeypatch.setattr(order_file, "MAX_BLOCKING_RELOAD_BYTES", 0)
    build_cancelled_sheet().save(path)
    assert [get_status(orders), get_status(orders)] == ["completed", "completed"]
    release_event.set()
    monkeypatch.setattr(order_file, "MAX_STALE_SECONDS", -1)  # The old snapshot is now stale.
    assert get_status(orders) == "cancelled"
    assert len(loaded_paths) == 1


def test_loaded_orders_are_not_tracked_by_garbage_collector(path):
    sheet = Sheet(WOOCOMMERCE).select_rows(*[0] * 1000)
    for row in range(1000):
        sheet.set_cell("order_number", str(row), row).set_cell(
            "billing_email", f"{row}@example.com", row
        )
    sheet.save(path)
    gc.collect()
    object_count = len(gc.get_objects())
    orders = OrderFile(path)
    gc.collect()
    assert len(gc.get_objects()) - object_count < 500
    assert orders.find_by_email("999@example.com")
