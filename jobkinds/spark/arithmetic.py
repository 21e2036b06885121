"""How Spark and its operator turn settings into a pod's resources and a number of executors."""

import re

from jobkinds.gang import InvalidJob, Json
from jobkinds.podshape import amount_of
from jobkinds.quantity import format_quantity
from jobkinds.resources import CPU, MEMORY
from jobkinds.spark.application import EXECUTOR, Application, Setting

_MIB = 2**20
_UNITS = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_SIZE = re.compile(r"(\d{1,19})(b|[kmgtp]b?)?", re.ASCII)
_DEFAULT_HEAP_MIB = 1024
_MIN_OVERHEAD_MIB = 384
_LARGEST_MIB = 2**31 - 1  # Spark counts memory in a Java int.


def main_resources(app: Application, role: str, of_template: Json) -> Json:
    """The `resources` of Spark's own container. Spark overwrites the template's CPU request and memory."""
    memory, devices = f"{_memory_mib(app, role)}Mi", _devices(app, role)
    request = app.setting(role, "coreRequest", f"spark.kubernetes.{role}.request.cores")
    cores = _cpu(request or app.setting(role, "cores", f"spark.{role}.cores"))
    requests = {**of_template.get("requests", {}), **devices, CPU: cores, MEMORY: memory}
    limits = {**of_template.get("limits", {}), **devices, MEMORY: memory}
    if core_limit := app.setting(role, "coreLimit", f"spark.kubernetes.{role}.limit.cores"):
        limits[CPU] = _cpu(core_limit)
    if memory_limit := app.typed(role, "memoryLimit"):
        limits[MEMORY] = _memory_limit(memory_limit)
    return {**of_template, "requests": requests, "limits": limits}


def executors(app: Application) -> tuple[int, str, bool]:
    """The initial number of executors, the field that decides it, and whether it can change."""
    typed = app.spec.get("dynamicAllocation", {}).get("enabled", False)
    dynamic = typed or app.enabled("spark.dynamicAllocation.enabled")
    # The operator's webhook stores one instance unless the typed field turns dynamic allocation on.
    default = Setting("0" if typed else "1", "spec.executor.instances")
    counts = [app.setting(EXECUTOR, "instances", "spark.executor.instances") or default]
    for bound in ("minExecutors", "initialExecutors") if dynamic else ():
        stated = app.typed("dynamicAllocation", bound) if typed else None
        if setting := stated or app.configured(f"spark.dynamicAllocation.{bound}"):
            counts.append(setting)
    largest = max(counts, key=_whole)
    return _whole(largest), largest.path, dynamic


def _memory_mib(app: Application, role: str) -> int:
    heap = _mib(app.setting(role, "memory", f"spark.{role}.memory"), _DEFAULT_HEAP_MIB)
    total = heap + _overhead_mib(app, role, heap)
    if role == EXECUTOR and app.enabled("spark.memory.offHeap.enabled"):
        total += _mib(app.configured("spark.memory.offHeap.size"), bare_unit="b")
    if role == EXECUTOR and _main_file(app).endswith(".py"):
        total += _mib(app.configured("spark.executor.pyspark.memory"))
    return total


def _overhead_mib(app: Application, role: str, heap: int) -> int:
    if stated := app.setting(role, "memoryOverhead", f"spark.{role}.memoryOverhead"):
        return _mib(stated)
    floor = app.configured(f"spark.{role}.minMemoryOverhead") if app.major_version >= 4 else None
    return max(int(_overhead_factor(app, role) * heap), _mib(floor, _MIN_OVERHEAD_MIB))


def _overhead_factor(app: Application, role: str) -> float:
    stated = (
        app.configured(f"spark.{role}.memoryOverheadFactor")
        or app.configured("spark.kubernetes.memoryOverheadFactor")
        or app.typed("memoryOverheadFactor")
    )
    if not stated:
        return 0.4 if _main_file(app).endswith((".py", ".R", ".r")) else 0.1
    if not re.fullmatch(r"\d{1,3}(\.\d*)?|\.\d+", stated.value, re.ASCII):
        raise stated.invalid("is not a factor", 'write a share of the heap, such as "0.2"')
    return float(stated.value)


def _main_file(app: Application) -> str:
    """Spark tells the language by this file's extension, and not by `spec.type`."""
    return str(app.spec.get("mainApplicationFile", ""))


def _devices(app: Application, role: str) -> dict[str, str]:
    devices, gpu = {}, app.spec[role].get("gpu")
    prefix = f"spark.{role}.resource."
    for name in (key.removesuffix(".amount") for key in app.under(prefix) if key.endswith(".amount")):
        amount, vendor = app.configured(f"{prefix}{name}.amount"), app.configured(f"{prefix}{name}.vendor")
        if amount and vendor:
            devices[f"{vendor.value}/{name}"] = str(_whole(amount))
        elif amount and _whole(amount) and not gpu:
            remedy = f"add {prefix}{name}.vendor, such as nvidia.com"
            raise InvalidJob(amount.path, "has no vendor, so Spark can't name the resource", remedy)
    if gpu and gpu["quantity"]:
        devices[gpu["name"]] = str(gpu["quantity"])
    return devices


def _cpu(setting: Setting | None) -> str:
    return format_quantity(CPU, amount_of(CPU, setting.value, setting.path)) if setting else "1"


def _memory_limit(setting: Setting) -> str:
    """Unlike other sizes, this one is read by the operator, which also takes Kubernetes' units."""
    if _SIZE.fullmatch(setting.value.lower()) and not setting.value.isdecimal():
        return f"{_mib(setting)}Mi"
    return format_quantity(MEMORY, amount_of(MEMORY, setting.value, setting.path))


def _mib(setting: Setting | None, default: int = 0, bare_unit: str = "m") -> int:
    if not setting:
        return default
    match = _SIZE.fullmatch(setting.value.lower())
    if not match:
        raise setting.invalid("is not a size that Spark can read", _size_remedy(setting.value))
    size = int(match[1]) * _UNITS[(match[2] or bare_unit)[0]] // _MIB
    if size > _LARGEST_MIB:
        raise setting.invalid("is more than Spark can count", "check its unit: a bare number is MiB")
    return size


def _size_remedy(value: str) -> str:
    meant = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([mgt])i?b?", value.lower(), re.ASCII)
    if not meant:
        return "write a whole number and one of k, m, g or t, such as 512m or 4g"
    if meant[1].isdecimal():
        return f"write {meant[1]}{meant[2]}, as Spark's units are binary already"
    return f"write {round(float(meant[1]) * _UNITS[meant[2]] / _MIB)}m, as Spark takes no fractions"


def _whole(setting: Setting) -> int:
    if not re.fullmatch(r"\d{1,18}", setting.value, re.ASCII):
        raise setting.invalid("is not a count", "write a whole number")
    return int(setting.value)
