"""Does a distance retrieve rows of the same kind?"""
