"""`grpc-steady run` puts this folder on PYTHONPATH, so each Python process of the program starts here.

It imports nothing: grpc_steady is loaded only when grpcio is first asked for a channel. The program's Python
may be any version, and must get far enough to say that it lacks the package, so the syntax here is old.
"""

# ruff: noqa: UP037
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

_FACTORIES = ("insecure_channel", "secure_channel")


class _GrpcFinder:
    """Finds nothing by itself. It only learns when grpc has been imported."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "grpc" or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is None or spec.loader is None:
            return spec
        if find_spec("grpc_steady") is None:
            _say_missing("is not installed")
        else:
            spec.loader = _GrpcLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _GrpcLoader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, grpc: "Any") -> None:
        grpc.__loader__ = grpc.__spec__.loader = self._loader
        self._loader.exec_module(grpc)
        _install_at_first_channel(grpc)


def _install_at_first_channel(grpc: "Any") -> None:
    from functools import wraps

    def installing(factory: "Callable[..., object]") -> object:
        @wraps(factory)
        def wrapper(*arguments: object, **keywords: object) -> object:
            if patched:
                _install()
                # One that another library has wrapped meanwhile has to stay.
                for module, name, original, ours in patched[:]:
                    if getattr(module, name) is ours:
                        setattr(module, name, original)
                patched.clear()
            return factory(*arguments, **keywords)

        return wrapper

    modules = [grpc, grpc.aio] if hasattr(grpc, "aio") else []
    originals = [(module, name, getattr(module, name)) for module in modules for name in _FACTORIES]
    patched = [(module, name, factory, installing(factory)) for module, name, factory in originals]
    for module, name, _, ours in patched:
        setattr(module, name, ours)


def _install() -> None:
    try:
        # The package first: a thread that imports it takes the two import locks in that order.
        __import__("grpc_steady")
        from grpc_steady._install import install_by_default
    except (ImportError, SyntaxError) as error:
        _say_missing(f"cannot be loaded ({error})")
    else:
        install_by_default()


def _say_missing(problem: str) -> None:
    print(
        f"grpc-steady run: the package grpc-steady {problem} in {sys.executable}, so this program's "
        "channels are plain grpcio's. Install it there",
        file=sys.stderr,
    )


def _run_next_sitecustomize() -> None:
    """Python runs only the first that it finds, and that was this one."""
    folder = __file__[: -len("/sitecustomize.py")]
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    if "grpc" in sys.modules:  # by a .pth file
        _install_at_first_channel(sys.modules["grpc"])
    else:
        sys.meta_path.insert(0, _GrpcFinder())
    _run_next_sitecustomize()
