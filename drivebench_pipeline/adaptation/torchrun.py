"""torchrun, with a rendezvous that only this machine can reach.

Left to itself it listens on every interface, whatever address it is given. It shares a store that its
process already has, so one is opened first on a loopback socket.
"""

import socket
import sys

_LOOPBACK = "127.0.0.1"


def main() -> None:
    """Open the store, and run torchrun with this process's arguments."""
    from torch.distributed import TCPStore, run

    listener = socket.create_server((_LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        _LOOPBACK,
        port,
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )
    run.main([f"--master-addr={store.host}", f"--master-port={store.port}", *sys.argv[1:]])


if __name__ == "__main__":
    main()
