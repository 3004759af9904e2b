"""Prices an order. It has one bug, for escrow to fix: exactly 100 units miss the bulk price."""

BULK_UNITS = 100
UNIT_CENTS = 250
BULK_UNIT_CENTS = 200


def price_cents(units: int) -> int:
    """Return the price of an order. From 100 units on, each one has the bulk price."""
    if units < 0:
        raise ValueError("an order cannot have fewer than 0 units")
    is_bulk = units > BULK_UNITS
    return units * (BULK_UNIT_CENTS if is_bulk else UNIT_CENTS)
