format: jb-book
root: index
parts:
  - caption: The paper's method
    numbered: 1
    chapters:
      - file: architecture
      - file: principles
      - file: training
      - file: erf
      - file: efficiency
      - file: claims
  - caption: Beyond the paper
    chapters:
      - file: additions
  - caption: Using it
    chapters:
      - file: own-images
      - file: files
      - file: models
      - file: extending
  - caption: Reference
    chapters:
      - file: commands
      - file: api
      - file: reproducibility
      - file: bibliography
