"""Read tables from files, and write results to them.

``tables`` is the way in. A format that holds a matrix goes through ``matrices``. Text, Excel and
Parquet become cells (``sheets``), which have a row for each sample (``samples``) or a line for each
sample and bin (``long``). Each way gives a ``Sheet``, whose ``account`` says what was done.

``known`` lists the layouts that tools document. Any other table goes through the ``checks``, which
look at its ``names`` and its ``sums``. ``judging`` acts on what they prove. What they only suggest
is one of the ``doubts``, which stop the read with a question.

``memory`` records how a table was read, and ``with_model`` reads a later one to match.
"""
