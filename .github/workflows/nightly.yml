name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      cells: ${{ steps.matrix.outputs.cells }}
      engines: ${{ steps.matrix.outputs.engines }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - id: matrix
        run: nox -s matrix

  cell:
    needs: matrix
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.matrix.outputs.cells) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - run: nox -s cell -- "$CELL"
        env:
          CELL: ${{ matrix.cell }}
      - if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: cell-${{ matrix.cell }}
          path: recallcheck-results

  upgrade:
    needs: matrix
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        engine: ${{ fromJSON(needs.matrix.outputs.engines) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - run: nox -s upgrade -- "$ENGINE"
        env:
          ENGINE: ${{ matrix.engine }}
      - if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: cell-${{ matrix.engine }}-upgrade
          path: recallcheck-results

  newest-clients:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - run: nox -s newest
      - if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: cell-newest-clients
          path: recallcheck-results

  lowest-clients:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt nox uv
      - run: nox -s lowest
      - if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: cell-lowest-clients
          path: recallcheck-results

  frameworks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - run: nox -s frameworks
        env:
          RECALLCHECK_FRAMEWORKS_TIER: quick

  layers:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt nox
      - run: nox -s layers

  bugs:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install -c constraints.txt nox
      - run: nox -s bugs

  live:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      HAS_KEY: ${{ secrets.RECALLCHECK_LIVE_API_KEY != '' }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - if: env.HAS_KEY == 'true'
        run: nox -s live
        env:
          RECALLCHECK_LIVE_API_KEY: ${{ secrets.RECALLCHECK_LIVE_API_KEY }}
          RECALLCHECK_LIVE_BASE_URL: ${{ vars.RECALLCHECK_LIVE_BASE_URL }}
          RECALLCHECK_LIVE_MODELS: ${{ vars.RECALLCHECK_LIVE_MODELS }}
      - if: env.HAS_KEY != 'true'
        run: echo "NOT RUN - no live key is set" >> "$GITHUB_STEP_SUMMARY"

  merge:
    needs: [cell, upgrade, newest-clients, lowest-clients]
    if: ${{ always() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -c constraints.txt nox
      - uses: actions/download-artifact@v8
        with:
          pattern: cell-*
          path: recallcheck-results
          merge-multiple: true
      - run: nox -s merge
      - if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: recallcheck-results/merged
