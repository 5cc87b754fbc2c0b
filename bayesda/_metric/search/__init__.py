"""Exact nearest neighbours, by solving only the rows that lower bounds cannot rule out.

``box_tree`` indexes the rows, ``best_first`` is the search, and ``searcher`` runs it on all cores.
``neighbours`` has the question and the answer.
"""
