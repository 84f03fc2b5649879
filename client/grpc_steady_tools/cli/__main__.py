import sys

from grpc_steady_tools.cli.start import main

sys.exit(main())
