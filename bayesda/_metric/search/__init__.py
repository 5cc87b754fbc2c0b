"""Exact nearest neighbours, by solving only the rows that lower bounds cannot rule out.

``box_tree`` indexes the rows, and ``best_first`` searches one tree, with the ``bounds``.
``segments`` joins the two, or scans the rows if the distance has a formula. ``searcher`` keeps
several segments, so that rows can come and go, and uses all cores. ``neighbours`` has the question
and the answer, and ``graph`` asks it of every row. ``short_queries`` ranks documents by a score.
"""
