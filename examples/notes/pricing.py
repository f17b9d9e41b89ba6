"""Prices for wholesale customers."""

BULK_LOAVES = 40


def wholesale_price(shop_price: float, loaves: int) -> float:
    """Cafés get 15% off the shop price, and 25% off for a bulk order."""
    discount = 0.25 if loaves >= BULK_LOAVES else 0.15
    return round(shop_price * loaves * (1 - discount), 2)


def delivery_fee(kilometres: float) -> float:
    """Delivery is free within three kilometres."""
    return max(kilometres - 3, 0) * 0.8
