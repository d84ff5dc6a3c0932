site_name: brinkbot
site_dir: build/site
strict: true
use_directory_urls: false  # Links work from file:// URLs
hooks: [docs/hooks.py]
theme: {name: readthedocs, highlightjs: false, navigation_depth: 2}
extra_css: [docs/site.css]
validation:
  anchors: warn
  unrecognized_links: warn
  omitted_files: warn
not_in_nav: |
  /runs/
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # The report's functions and their docstrings are generated at import
            extensions: ["docs/hooks.py:ExampleFormatter"]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}  # A test checks the arguments
            docstring_section_style: list
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            show_bases: false

nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - How-to guides:
      - docs/how-to/run-studies.md
      - docs/how-to/gpu.md
      - docs/how-to/choose-method.md
      - docs/how-to/objectives.md
      - docs/how-to/ancestry.md
      - docs/how-to/changes.md
      - docs/how-to/robustness.md
      - docs/how-to/objects.md
      - docs/how-to/automode.md
      - docs/how-to/report.md
      - docs/how-to/inspect.md
      - docs/how-to/export.md
      - docs/how-to/optimiser.md
      - docs/how-to/gymnasium.md
      - docs/how-to/networks.md
  - Extending:
      - docs/how-to/arena.md
      - docs/how-to/robot.md
      - docs/how-to/sensor.md
      - docs/how-to/footbot-task.md
      - docs/how-to/discrete-task.md
      - docs/how-to/controller.md
      - docs/how-to/gate.md
      - docs/how-to/method.md
      - docs/how-to/mechanism.md
      - Examples: examples/README.md
  - Reference:
      - docs/reference/glossary.md
      - docs/reference/studies.md
      - docs/reference/settings.md
      - docs/reference/methods.md
      - docs/reference/controllers.md
      - docs/reference/footbots.md
      - docs/reference/episodic-tasks.md
      - docs/reference/environments.md
      - docs/reference/results.md
      - docs/reference/user-code.md
      - docs/reference/api.md
  - Reproductions:
      - docs/reproductions/criticality.md
      - docs/reproductions/buffet.md
      - docs/reproductions/fault-recovery.md
      - docs/reproductions/validation.md
  - Project:
      - docs/performance.md
      - docs/development.md
      - CHANGELOG.md
