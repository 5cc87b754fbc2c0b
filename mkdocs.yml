site_name: bayesda
site_description: Learn which bins of a histogram belong together, and the distance that follows.
use_directory_urls: false # so that the built pages also open from a folder
exclude_docs: |
  *.py
  __pycache__/
extra_css: [style.css]
watch: [bayesda, CHANGELOG.md, CONTRIBUTING.md]

theme:
  font: false # The pages make no request to another site.
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - docs.extension:Site
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            separate_signature: true
            merge_init_into_class: true
            line_length: 100
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Choosing a method: choosing.md
  - Guides:
      - tables.md
      - distances.md
      - search.md
      - documents.md
      - study.md
      - posterior.md
      - jax.md
      - scale.md
  - The method:
      - method.md
      - default.md
      - algorithms.md
      - paper.md
  - Reference:
      - Python API:
          - api/fitting.md
          - api/metric.md
          - api/transport.md
          - api/model.md
          - api/files.md
          - api/studies.md
          - api/plots.md
      - options.md
      - formats.md
      - limits.md
      - performance.md
      - glossary.md
      - changelog.md
      - contributing.md
