"""The variables by which the replicas of a Kubeflow job find each other."""

import json

from dispatcher.kube.errors import Json
from dispatcher.sandbox.simulation.replica_roles import ReplicaRole


def rendezvous_env(job: Json, roles: list[ReplicaRole], role: ReplicaRole, index: int) -> list[Json]:
    makers = {"PyTorchJob": _pytorch, "TFJob": _tensorflow, "XGBoostJob": _xgboost, "PaddleJob": _paddle}
    make = makers.get(job["kind"])
    variables = make(job, {each.name: each for each in roles}, role, index) if make else {}
    return [{"name": name, "value": str(value)} for name, value in variables.items() if value is not None]


def _pytorch(job: Json, roles: dict[str, ReplicaRole], role: ReplicaRole, index: int) -> Json:
    spec, nodes = job["spec"], _total(roles)
    processes = str(spec.get("nprocPerNode", "auto"))
    env: Json = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": processes, "PET_NNODES": nodes}
    if master := roles.get("Master"):
        address = {"MASTER_ADDR": _first(job, "master"), "MASTER_PORT": master.port}
        rank = index + (role is not master)
        env |= address | {f"PET_{name}": value for name, value in address.items()}
        env |= {"RANK": rank, "PET_NODE_RANK": rank}
        env["WORLD_SIZE"] = nodes * (int(processes) if processes.isdecimal() else 1)
    if (policy := spec.get("elasticPolicy")) is not None:
        env |= _elastic(job, policy, roles.get("Worker", role))
        env["PET_NPROC_PER_NODE"] = policy.get("nProcPerNode", processes)
    return env


def _elastic(job: Json, policy: Json, workers: ReplicaRole) -> Json:
    fewest = policy.get("minReplicas", policy.get("maxReplicas", len(workers.pods)))
    host, port = policy.get("rdzvHost", _first(job, "worker")), policy.get("rdzvPort", workers.port)
    settings = (f"{each.get('key', '')}={each.get('value', '')}" for each in policy.get("rdzvConf") or ())
    return {
        "PET_NNODES": f"{fewest}:{policy.get('maxReplicas', fewest)}",
        "PET_RDZV_BACKEND": policy.get("rdzvBackend", "c10d"),
        "PET_RDZV_ENDPOINT": f"{host}:{port}",
        "PET_RDZV_ID": policy.get("rdzvId"),
        "PET_RDZV_CONF": ",".join(settings) or None,
        "PET_MAX_RESTARTS": policy.get("maxRestarts"),
        "PET_STANDALONE": "" if policy.get("standalone") else None,
    }


def _tensorflow(job: Json, roles: dict[str, ReplicaRole], role: ReplicaRole, index: int) -> Json:
    if _total(roles) == 1:
        return {}
    cluster = {name.lower(): _addresses(job, each) for name, each in roles.items()}
    config: Json = {"cluster": cluster, "task": {"type": role.name.lower(), "index": index}}
    if not job["spec"].get("enableDynamicWorker"):
        config["environment"] = "cloud"
    elif role.name == "Worker":
        # Workers come and go, so each is told only of itself and the parameter servers.
        config["cluster"] = {"worker": {index: cluster["worker"][index]}, "ps": cluster.get("ps")}
    else:
        config["cluster"] = {"worker": {}, "ps": [cluster["ps"][index]] if role.name == "PS" else []}
    return {"TF_CONFIG": json.dumps(config, separators=(",", ":"))}


def _xgboost(job: Json, roles: dict[str, ReplicaRole], role: ReplicaRole, index: int) -> Json:
    master, workers = roles.get("Master", role), roles.get("Worker")
    env: Json = {
        "PYTHONUNBUFFERED": 1,
        "MASTER_ADDR": _first(job, "master"),
        "MASTER_PORT": master.port,
        "WORLD_SIZE": _total(roles),
        "RANK": index + (role is not master),
    }
    if workers and workers.pods:
        env |= {"WORKER_PORT": workers.port, "WORKER_ADDRS": ",".join(workers.pods)}
    return env


def _paddle(job: Json, roles: dict[str, ReplicaRole], role: ReplicaRole, index: int) -> Json:
    """The real operator gives the first pod its own address, where this gives it its own name."""
    first = roles.get("Master") or roles["Worker"]
    env: Json = {
        "PYTHONUNBUFFERED": 1,
        "PADDLE_JOB_ID": job["metadata"]["name"],
        "PADDLE_NNODES": _total(roles),
    }
    env["PADDLE_MASTER"] = f"{_first(job, first.name.lower())}:{first.port}"
    if "Master" in roles:
        env["PADDLE_SERVER_NUM" if role is first else "PADDLE_TRAINER_NUM"] = 1
    return env


def _addresses(job: Json, role: ReplicaRole) -> list[str]:
    suffix = f".{job['metadata']['namespace']}.svc:{role.port}"
    return [pod + suffix for pod in role.pods]


def _first(job: Json, role: str) -> str:
    return f"{job['metadata']['name']}-{role}-0"


def _total(roles: dict[str, ReplicaRole]) -> int:
    return sum(len(role.pods) for role in roles.values())
