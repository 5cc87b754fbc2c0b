"""``fit``, one record for each of its methods, its result, and the result's saved form."""
