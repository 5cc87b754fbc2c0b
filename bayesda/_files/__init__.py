"""Read tables from files, and write results to them.

``tables`` is the way in. A format that holds a matrix goes through ``matrices``. Text, Excel and
Parquet become cells (``sheets``), which have a row for each sample (``samples``) or a line for each
sample and bin (``long``). Each way gives a ``Sheet``, whose ``account`` says what was done.

``known`` lists the layouts that tools document. Any other table is judged by its own evidence:
``orientation`` decides which way round it is, ``parts`` finds the columns that are not bins, and
``suspects`` finds what is only worth a warning.

``memory`` records how a table was read, and ``with_model`` reads a later one to match.
"""
