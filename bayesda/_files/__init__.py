"""Tables in, and results out.

``tables`` is the way in. A format that holds a matrix goes through ``matrices``. Text, Excel and
Parquet become cells (``sheets``), which are a row for each sample (``samples``) or a line for each
sample and bin (``long``). Each gives a ``Sheet``, whose ``account`` says what was done.

``known`` lists the layouts that tools document. Any other table is judged by its own evidence:
``orientation`` for which way round it is, ``parts`` for columns that are no bins, and ``suspects``
for what is only worth a warning.
"""
