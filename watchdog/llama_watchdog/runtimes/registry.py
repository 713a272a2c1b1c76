"""The runtimes that are known, by name."""

from collections.abc import Mapping

from llama_watchdog.model.observation import Launch
from llama_watchdog.runtimes.interface import Runtime
from llama_watchdog.runtimes.koboldcpp import KoboldCpp
from llama_watchdog.runtimes.llama_cpp_python import LlamaCppPython
from llama_watchdog.runtimes.llama_server.direct import LlamaServer
from llama_watchdog.runtimes.llama_server.router import Router
from llama_watchdog.runtimes.llama_swap import LlamaSwap
from llama_watchdog.runtimes.lm_studio import LmStudio
from llama_watchdog.runtimes.ollama.runtime import Ollama

RUNTIMES = {
    runtime.name: runtime
    for runtime in (LlamaServer(), Router(), LlamaSwap(), Ollama(), LmStudio(), KoboldCpp(), LlamaCppPython())
}


def runtime_named(name: object) -> Runtime:
    """`name` is a value of server.launcher. A server with none is taken for a plain llama-server."""
    return RUNTIMES.get(str(name), RUNTIMES[LlamaServer.name])


def fronts_title() -> str:
    """What to call a server that loads models by name."""
    return " or ".join(runtime.title for runtime in RUNTIMES.values() if runtime.api)


def where_it_goes(launch: Launch, settings: Mapping[str, str]) -> str | None:
    return runtime_named(launch.launcher).where_it_goes(launch, settings)


def fixed_command(launch: Launch | None, settings: Mapping[str, str]) -> list[str] | None:
    if not (launch and launch.argv and settings):
        return None
    return runtime_named(launch.launcher).fixed_command(launch, settings)


def what_is_versioned(build: str) -> str:
    """What its owner calls the thing that has this server.build."""
    return next((each.title for each in RUNTIMES.values() if each.version and each.version.match(build)), "the build")
