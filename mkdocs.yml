site_name: fastsb
site_description: Frequentist confidence intervals for constrained inverse problems
use_directory_urls: false # so that the site also opens from a folder
hooks: [docs/hooks.py]
watch: [fastsb, README.md]
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Home: index.md
  - tutorial.md
  - methods.md
  - Guides:
      - questions.md
      - nonlinear.md
      - unfolding.md
      - uncertainties.md
      - files.md
      - goodness-of-fit.md
      - sign-perturbed-sums.md
      - folding.md
      - studies.md
      - saving.md
      - command-line.md
  - Reference:
      - api.md
      - reference/chains.md
      - reference/examples.md
      - reference/folding.md
      - reference/gof.md
      - reference/hep.md
      - reference/plot.md
      - reference/sps.md
  - The project:
      - results.md
      - performance.md
      - internals.md
      - Licence: licence.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from another host
  features: [navigation.sections, navigation.footer, toc.follow]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py]
            docstring_style: numpy
            docstring_section_style: list
            filters: public
            inherited_members: true
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            heading_level: 3
