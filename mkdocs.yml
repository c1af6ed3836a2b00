site_name: tfattnrec
strict: true
theme:
  name: material
  font: false # Else each page asks a font server.
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
hooks: [scripts/site_pages.py]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
not_in_nav: /models/*.md
nav:
  - Start: index.md
  - switching.md
  - Training:
      - data.md
      - models/README.md
      - lists.md
      - text.md
      - influence.md
      - keras.md
      - devices.md
      - faults.md
  - Understanding:
      - explanations.md
      - comparing.md
      - reports.md
  - Production:
      - pipeline.md
      - retraining.md
      - kubeflow.md
      - serving.md
      - servers.md
      - deployment.md
  - Reference:
      - configuration.md
      - api.md
      - layers.md
      - benchmarks.md
      - performance.md
      - changelog.md
  - Extending:
      - extending.md
      - architecture.md
      - contributing.md
