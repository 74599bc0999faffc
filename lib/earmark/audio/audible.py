"""Making ultrasound audible."""

ULTRASONIC_RATE, SLOWING = 100_000, 10


def slowing_for(rate: int) -> int:
    """How many times slower a recording at this sample rate is played."""
    return SLOWING if rate > ULTRASONIC_RATE else 1
