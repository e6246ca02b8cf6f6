from qunyou.cli import main

raise SystemExit(main())
