site_name: fddb360-datasets
site_dir: build/site
use_directory_urls: false # so that the site also opens from the disk
exclude_docs: "*.py"
hooks: [docs/site_hooks.py]
validation: { anchors: warn }

theme:
  name: material
  font: false
  features: [content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            extensions: [docs/site_hooks.py]
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
