"""`python -m ctp_engine` is the `ctp` command."""

from ctp_engine.commands.main import main

raise SystemExit(main())
