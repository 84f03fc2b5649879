"""Runs the trials of discovery in a network of their own, and prints what was seen as JSON."""

import json
import sys

from grpc_lab.lessons.network import Network, NoNamespaces


def main() -> None:
    try:
        network = Network(subnets=2)
        # Only now: a process that has threads cannot enter a user namespace, and a library may start one.
        from grpc_lab.lessons.discovery_trials import Trials
        from grpc_slow.testing import Kit

        with Kit() as kit:
            json.dump({"seen": Trials(network, kit).run()}, sys.stdout)
    except NoNamespaces as error:
        json.dump({"impossible": str(error)}, sys.stdout)


if __name__ == "__main__":
    main()
