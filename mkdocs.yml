site_name: quotamatch
use_directory_urls: false
strict: true

nav:
  - When to use it: index.md
  - recipes.md
  - tutorial.md
  - constraints.md
  - tables.md
  - revising.md
  - points.md
  - transport.md
  - batches.md
  - large-data.md
  - posterior.md
  - statistics.md
  - clustering.md
  - migrating.md
  - gallery.md
  - paper.md
  - architecture.md
  - benchmarks.md
  - limits.md
  - api.md

theme:
  name: readthedocs

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

not_in_nav: examples/*
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            group_by_category: false
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
