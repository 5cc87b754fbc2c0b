"""Exact nearest neighbours, by solving only the rows that lower bounds cannot rule out.

``box_tree`` indexes the rows, and ``best_first`` searches one tree. ``segments`` joins the two.
Under a cost that has a closed form, ``scan`` takes the place of ``best_first``.
``searcher`` keeps several segments, so that rows can come and go, and uses all cores.
``neighbours`` has the question and the answer, and ``graph`` asks it of every row.
"""
