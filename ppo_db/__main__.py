import sys

from ppo_db.cli.main import main

sys.exit(main())
