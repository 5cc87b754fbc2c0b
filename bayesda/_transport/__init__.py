"""Earth mover's distances. Nothing here knows how a ground cost is learned."""
