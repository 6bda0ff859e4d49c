name: ubsn
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - nodejs=26
  - make
  - pip
  - pip:
      - -r requirements.txt
      - -e .
