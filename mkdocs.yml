site_name: tuneline
strict: true
use_directory_urls: false  # So that links work in a folder, with no server.
hooks: [docs/site_links.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site fetches nothing from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            # Left out: hooks that Keras and pydantic call, and what only tuneline calls.
            filters:
              - "!^(_|on_)"
              - "!^(model_config|set_model|tracker|warn|of|create|read|write|settle|from_bytes|to_bytes)$"
            inherited_members: true
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
            separate_signature: true

nav:
  - Contents: index.md
  - Tutorial: tutorial.md
  - Recipes: recipes.md
  - Tuning: [tuning.md, metrics.md, goals.md, resuming.md, optuna.md, trackers.md, experiments.md, search.md]
  - Jobs and clusters: [jobs.md, cluster.md, images.md, sign-in.md, accelerators.md, elasticity.md, katib.md]
  - Pipelines and retraining:
      [components.md, pipelines.md, local-pipelines.md, retraining.md, schedules.md, notifications.md, cleanup.md]
  - Reference: [reference.md, api.md, troubleshooting.md, performance.md, store.md, architecture.md]
