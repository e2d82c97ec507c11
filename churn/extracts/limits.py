"""The most that an extract may hold. docs/extracts.md states the same figures."""

MAX_COLUMNS = 5_000
MAX_LINE_BYTES = 1 << 20
MAX_TITLE_ROWS = 50

# Real extracts pack 5 to 30 times. A small file may pack better, so the ratio applies past a floor.
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 64 << 20

# A sheet is held in memory whole.
MAX_WORKBOOK_BYTES = 1 << 30
MAX_SHEET_CELLS = 30_000_000


def batch_rows(columns: int) -> int:
    """Return how many rows make a batch, so that a wide source takes no more memory."""
    return min(130_000, 4_000_000 // max(columns, 1))


def unpacked_bytes(packed_bytes: int) -> int:
    """Return the most that a file of this size may unpack to."""
    return max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes)
