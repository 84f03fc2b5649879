import sys

from grpc_steady_tools.cli.main import main

sys.exit(main())
