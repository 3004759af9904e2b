"""Run with python3 or with pytest."""

import unittest

from pricing import price_cents


class PriceTest(unittest.TestCase):
    def test_99_units_pay_the_full_price(self) -> None:
        self.assertEqual(price_cents(99), 24_750)

    def test_exactly_100_units_are_bulk(self) -> None:
        self.assertEqual(price_cents(100), 20_000)

    def test_101_units_are_bulk(self) -> None:
        self.assertEqual(price_cents(101), 20_200)

    def test_a_negative_order_is_refused(self) -> None:
        with self.assertRaises(ValueError):
            price_cents(-1)


if __name__ == "__main__":
    unittest.main()
