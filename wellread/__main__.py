from wellread.cli import main

raise SystemExit(main())
