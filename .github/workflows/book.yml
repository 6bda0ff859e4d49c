# Before the first run, set the repository's Settings > Pages > Source to "GitHub Actions".
# Until then the job `publish` fails with "Not Found".
name: Test and publish

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      # PyTorch for the processor alone. PyPI's build brings gigabytes of CUDA that no runner uses.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-node@v7
        with:
          node-version-file: .node-version
      - name: Install
        run: make .venv/installed
      # SIDD's server is slow. Each run keeps what it has fetched, and the next one continues.
      - uses: actions/cache@v6
        with:
          path: ${{ runner.temp }}/sidd
          key: sidd-validation-${{ github.run_id }}
          restore-keys: sidd-validation-
      - name: Download SIDD's validation blocks, for at most 15 minutes
        run: |
          if timeout 15m .venv/bin/ubsn download validation -o "$RUNNER_TEMP/sidd"; then
            mkdir -p data
            cp "$RUNNER_TEMP"/sidd/*.mat data/
          else
            echo "::warning::SIDD has not arrived, so the book uses the simulated camera"
          fi
      - name: Test, then build the book and test that
        run: .ci/run
      - uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: book/_build/notebooks
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  # Colab opens notebooks only from a branch. Each run replaces the branch `notebooks`.
  notebooks:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    concurrency: notebooks
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - run: git switch --orphan notebooks
      - uses: actions/download-artifact@v8
        with:
          name: notebooks
      - name: Push the notebooks
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git add --all
          git commit --message "Build the notebooks of $GITHUB_SHA"
          git push --force origin notebooks
