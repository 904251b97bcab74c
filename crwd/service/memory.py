"""The daemon's garbage collection."""

import gc

# A large plan is hundreds of thousands of objects, which the default threshold would scan repeatedly.
ALLOCATIONS_PER_COLLECTION = 50_000


def configure_gc() -> None:
    """Collect less often, and exempt the objects that exist now. Call this once the imports are done."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
