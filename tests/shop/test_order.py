import pytest

from chatapp.shop.orders.order import normalize_order_number


@pytest.mark.parametrize("number", ["EN1001", "en1001", " #En1001 ", "# EN1001", "＃ＥＮ１００１"])
def test_order_number_ignores_case_width_and_prefix(number):
    assert normalize_order_number(number) == normalize_order_number("#EN1001")


@pytest.mark.parametrize("number", ["1001", "EN100", "EN1001-A", "EN#1001", ""])
def test_partial_order_number_does_not_match(number):
    assert normalize_order_number(number) != normalize_order_number("#EN1001")
