"""Ask questions of your own documents and get answers with citations, on an agent harness that survives crashes.

The public API is the names in `__init__.pyi`, and those in `wellread.events` and `wellread.readers`. They load on first
use, which keeps start-up short.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
