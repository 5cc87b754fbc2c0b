"""Read tables from files, and write results to them.

``reader`` is the way in, and ``layout`` has its options. Every file becomes a ``Sheet``.

- **Formats.** ``matrix_formats`` hold a matrix, and ``documents`` hold words. ``delimited_text``,
  Excel and Parquet become ``cells``, which have a row for each sample (``samples``) or a line for
  each sample and bin (``long``). ``tool_layouts`` lists the layouts that tools document.
- **Checks.** Any other table goes through the ``layout_checks``. They act on what they prove. What
  they only suggest is one of the ``questions``, which stop the read.
- **Selection.** ``selection`` leaves out samples and bins, and ``taxonomy`` names the bins.
- **For a model.** ``remembered_options`` records how a table was read, and ``with_model`` reads a
  later one to match.

``cost_files`` reads a ground cost, and ``writing`` writes tables.
"""
