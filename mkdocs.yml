site_name: bayesdec
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks: [docs/hooks.py]
extra_css: [style.css]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: gallery/*
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start:
      - index.md
      - tutorial.md
      - gallery.md
      - concepts.md
  - Predicting:
      - models.md
      - tables.md
      - forecasts.md
      - series.md
  - Deciding:
      - losses.md
      - actions.md
      - abstaining.md
      - plans.md
      - worth.md
  - Checking:
      - comparing.md
      - risk.md
  - Shipping:
      - production.md
      - saving.md
      - scale.md
      - estimators.md
  - Reference:
      - limits.md
      - errors.md
      - methods.md
      - performance.md
      - architecture.md
      - reference/bayesdec.md
      - reference/losses.md
      - reference/estimators.md
      - reference/plot.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            filters: ["!^_"]
            inherited_members: true
            show_bases: false
            show_source: false
