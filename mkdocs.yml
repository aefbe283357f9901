site_name: bayesdec
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - concepts.md
  - models.md
  - tables.md
  - losses.md
  - forecasts.md
  - series.md
  - actions.md
  - comparing.md
  - abstaining.md
  - worth.md
  - plans.md
  - risk.md
  - estimators.md
  - production.md
  - scale.md
  - performance.md
  - saving.md
  - limits.md
  - errors.md
  - architecture.md
  - API reference:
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
