"""A kubelet device plug-in that offers make-believe GPUs, and can be told to fail them."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import grpc
from pure_protobuf.annotations import Field
from pure_protobuf.message import BaseMessage

from dispatcher.sandbox.description import GPU, GpuFault, SandboxError

_SOCKET = "gpu.sock"
# A socket's path is no valid authority, and the kubelet refuses it as one.
_CHANNEL_OPTIONS = [("grpc.default_authority", "localhost")]


# What we use of the device plug-in API, v1beta1.
@dataclass
class _RegisterRequest(BaseMessage):
    version: Annotated[str, Field(1)] = "v1beta1"
    endpoint: Annotated[str, Field(2)] = _SOCKET
    resource_name: Annotated[str, Field(3)] = GPU


@dataclass
class _Device(BaseMessage):
    id: Annotated[str, Field(1)]
    health: Annotated[str, Field(2)]


@dataclass
class _DeviceList(BaseMessage):
    devices: Annotated[list[_Device], Field(1)]


@dataclass
class _ContainerRequest(BaseMessage):
    device_ids: Annotated[list[str], Field(1)] = field(default_factory=list)


@dataclass
class _AllocateRequest(BaseMessage):
    containers: Annotated[list[_ContainerRequest], Field(1)] = field(default_factory=list)


@dataclass
class _Variable(BaseMessage):
    name: Annotated[str, Field(1)]
    value: Annotated[str, Field(2)]


@dataclass
class _ContainerResponse(BaseMessage):
    env: Annotated[list[_Variable], Field(1)]


@dataclass
class _AllocateResponse(BaseMessage):
    containers: Annotated[list[_ContainerResponse], Field(1)]


class DevicePlugin:
    """Serves one kubelet. A container learns its GPUs from NVIDIA_VISIBLE_DEVICES, as with NVIDIA's."""

    def __init__(self, folder: Path, gpus: int) -> None:
        self._folder = folder
        self._faults: dict[str, GpuFault | None] = {f"GPU-{index}": None for index in range(gpus)}
        self._changed = asyncio.Event()
        self._server: Any = None

    @property
    def healthy(self) -> int:
        return sum(fault is not GpuFault.UNHEALTHY for fault in self._faults.values())

    async def start(self) -> None:
        """Call it once the kubelet runs, since a starting kubelet removes every plug-in's socket."""
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(self._options),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch, None, bytes),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate, _AllocateRequest.loads, bytes),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        self._server = grpc.aio.server(handlers=[handler])
        self._server.add_insecure_port(f"unix:{self._folder / _SOCKET}")
        await self._server.start()
        async with grpc.aio.insecure_channel(
            f"unix:{self._folder}/kubelet.sock", _CHANNEL_OPTIONS
        ) as kubelet:
            register = kubelet.unary_unary("/v1beta1.Registration/Register", bytes)
            await register(_RegisterRequest(), wait_for_ready=True, timeout=60)

    async def stop(self) -> None:
        if self._server:
            await self._server.stop(None)

    def set_fault(self, index: int | None, fault: GpuFault | None) -> None:
        """On one GPU, or on all."""
        if index is not None and f"GPU-{index}" not in self._faults:
            raise SandboxError(f"there is no GPU {index}: the node has {len(self._faults)}, counted from 0")
        self._faults |= dict.fromkeys(self._faults if index is None else [f"GPU-{index}"], fault)
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def _options(self, *_: object) -> bytes:
        return b""

    async def _list_and_watch(self, *_: object) -> AsyncIterator[_DeviceList]:
        while True:
            changed, faults = self._changed, self._faults.items()
            health = {
                name: "Unhealthy" if fault is GpuFault.UNHEALTHY else "Healthy" for name, fault in faults
            }
            yield _DeviceList([_Device(*each) for each in health.items()])
            await changed.wait()

    async def _allocate(self, request: _AllocateRequest, call: Any) -> _AllocateResponse:
        wanted = [sorted(container.device_ids) for container in request.containers]
        if broken := [name for names in wanted for name in names if self._faults[name]]:
            await call.abort(grpc.StatusCode.INTERNAL, f"{broken[0]} does not answer")
        variables = (_Variable("NVIDIA_VISIBLE_DEVICES", ",".join(names)) for names in wanted)
        return _AllocateResponse([_ContainerResponse([each]) for each in variables])
