"""Judge whether a distance retrieves rows of the same kind, beside the usual fixed distances."""
