"""Errors, limits, atomic files, threads and progress. It knows nothing of histograms."""

import time

#: When the package was imported. A source file that changes later is not the code that is running.
IMPORTED_AT = time.time()
