import sys

from streammetrics.cli import main

sys.exit(main())
