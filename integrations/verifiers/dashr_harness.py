"""DASHR as a harness of verifiers, over the Agent Client Protocol."""

import shutil
from pathlib import Path

from verifiers.v1.acp import ACPConfig, ACPHarness
from verifiers.v1.clients import ModelContext
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.errors import HarnessError
from verifiers.v1.runtimes import Runtime
from verifiers.v1.task import TaskData
from verifiers.v1.trace import Trace

__all__ = ["DashrHarness"]

_FOLDER = "/tmp/vf-dashr"
_BINARY = f"{_FOLDER}/dashr"


class DashrHarnessConfig(HarnessConfig):
    """The flags under `--env.agent.harness`."""

    binary: str = "dashr"
    """The binary on this machine, which is copied to the runtime."""
    flags: tuple[str, ...] = ()
    """More flags of `dashr acp`, such as a preset."""


class DashrHarness(ACPHarness[DashrHarnessConfig]):
    """Sends every model call, those of children and queries too, to the rollout's endpoint."""

    SUPPORTS_MCP = True
    # Its own sandbox confines writes, so a trial needs no container.
    NEEDS_CONTAINER = False

    async def setup(self, runtime: Runtime) -> None:
        """Copies the binary, by a rename, as another rollout may be running it."""
        if not (found := shutil.which(self.config.binary)):
            raise HarnessError(f"`{self.config.binary}` is no program; install DASHR's wheel")
        draft = f"{_BINARY}.{id(runtime)}"
        await runtime.write(draft, Path(found).read_bytes())
        await runtime.run(["sh", "-c", f"chmod 755 {draft} && mv {draft} {_BINARY}"], {})
        await super().setup(runtime)

    async def prepare_acp(
        self,
        ctx: ModelContext,
        trace: Trace,
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
    ) -> ACPConfig:
        """Each rollout has a home of its own, so that none remembers another."""
        _, prompt = self.resolve_prompt(data)
        own = {"DASHR_API_KEY": secret, "DASHR_HOME": f"{_FOLDER}/homes/{trace.id}"}
        model = ["--model", f"compat/{ctx.model}", "--base-url", endpoint]
        unwatched = ["--unattended", "--keep-processes"]
        return ACPConfig(
            env={**self.config.resolved_env, **own},
            command=[_BINARY, "acp", *unwatched, *model, *self.config.flags],
            prompt=prompt,
        )
