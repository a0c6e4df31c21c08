"""`python -m recallcheck`."""

from recallcheck.cli._app import main

main()
