"""A role's pod, built in the real order: its template, then Spark's settings, then the operator's webhook."""

from collections.abc import Iterator
from copy import deepcopy

from jobkinds.gang import Json
from jobkinds.limits import MAX_NODE_RULES, MAX_VOLUMES
from jobkinds.podshape import check_rules
from jobkinds.shapes import check_count, short_text
from jobkinds.sizing import job_name
from jobkinds.spark.application import DRIVER, EXECUTOR, Application
from jobkinds.spark.arithmetic import main_resources

_PORTS = {
    DRIVER: (
        ("driver-rpc-port", "spark.driver.port", 7078),
        ("blockmanager", "spark.driver.blockManager.port", 7079),
        ("spark-ui", "spark.ui.port", 4040),
    ),
    EXECUTOR: (("blockmanager", "spark.blockManager.port", 7079),),
}
# A role's typed field, and the field of the pod that it replaces or extends.
_REPLACES = {
    "affinity": "affinity",
    "podSecurityContext": "securityContext",
    "priorityClassName": "priorityClassName",
    "schedulerName": "schedulerName",
    "hostNetwork": "hostNetwork",
    "terminationGracePeriodSeconds": "terminationGracePeriodSeconds",
}
_EXTENDS = {"tolerations": "tolerations", "sidecars": "containers", "initContainers": "initContainers"}


def pod_of(app: Application, role: str) -> Json:
    template: Json = deepcopy(app.spec[role].get("template", {}))
    main = main_container(template, role)
    metadata, spec = template.setdefault("metadata", {}), template["spec"]
    _apply_metadata(app, role, metadata)
    _apply_to_container(app, role, main)
    _apply_spark_settings(app, role, spec)
    _apply_webhook(app, role, spec)
    check_rules(spec, f"spec.{role}")
    check_count(len(spec.get("nodeSelector", ())), MAX_NODE_RULES, f"spec.{role}", "node selector labels")
    return template


def main_container(template: Json, role: str) -> Json:
    """The container that Spark runs in. It is added to a template that has none."""
    name = f"spark-kubernetes-{role}"
    spec = template.setdefault("spec", {})
    containers: list[Json] = spec.get("containers") or [{"name": name}]
    spec["containers"] = containers
    return next((container for container in containers if container["name"] == name), containers[0])


def operator_labels(app: Application, role: str) -> dict[str, str]:
    name = job_name(app.job)
    return {
        "spark-role": role,
        "spark-app-name": name,
        "sparkoperator.k8s.io/app-name": name,
        "sparkoperator.k8s.io/launched-by-spark-operator": "true",
    }


def _apply_metadata(app: Application, role: str, metadata: Json) -> None:
    of_job = app.job["metadata"].get("labels", {})
    inherited = {key: value for key, value in of_job.items() if not key.startswith("kueue.x-k8s.io/")}
    for part, prefix, from_job in (("labels", "label", inherited), ("annotations", "annotation", {})):
        configured = app.under(f"spark.kubernetes.{role}.{prefix}.")
        metadata[part] = {**metadata.get(part, {}), **configured, **from_job, **app.spec[role].get(part, {})}


def _apply_to_container(app: Application, role: str, main: Json) -> None:
    own = app.spec[role]
    main["resources"] = main_resources(app, role, main.get("resources", {}))
    if image := own.get("image") or app.spec.get("image"):
        main["image"] = image
    if "securityContext" in own:
        main["securityContext"] = own["securityContext"]
    _extend(main, "ports", [*_ports(app, role), *own.get("ports", ())])
    _extend(main, "env", [*_secret_variables(app, role), *own.get("env", ())])
    _extend(main, "envFrom", own.get("envFrom", []))


def _apply_spark_settings(app: Application, role: str, spec: Json) -> None:
    spec["restartPolicy"] = "Never"
    selector = {
        **spec.get("nodeSelector", {}),
        **app.under("spark.kubernetes.node.selector."),
        **app.spec.get("nodeSelector", {}),
        **app.under(f"spark.kubernetes.{role}.node.selector."),
        **app.spec[role].get("nodeSelector", {}),
    }
    scheduler = app.conf.get(f"spark.kubernetes.{role}.scheduler.name")
    scheduler = scheduler or app.conf.get("spark.kubernetes.scheduler.name")
    account = _service_account(app, role, spec)
    settings = {"nodeSelector": selector, "schedulerName": scheduler, "serviceAccountName": account}
    spec.update({name: value for name, value in settings.items() if value})
    configured = app.conf.get("spark.kubernetes.container.image.pullSecrets", "").split(",")
    pull_secrets = [name.strip() for name in app.spec.get("imagePullSecrets") or configured]
    _extend(spec, "imagePullSecrets", [{"name": name} for name in pull_secrets if name])
    _extend(spec, "volumes", list(_volumes(app, role)))


def _apply_webhook(app: Application, role: str, spec: Json) -> None:
    own = app.spec[role]
    spec.update({target: own[field] for field, target in _REPLACES.items() if own.get(field, "") != ""})
    for field, target in _EXTENDS.items():
        _extend(spec, target, own.get(field, []))
    if scheduler := app.spec.get("batchScheduler"):
        spec["schedulerName"] = scheduler


def _service_account(app: Application, role: str, spec: Json) -> str | None:
    """A setting overrides the template, and executors share the driver's. So it is in Spark 4.0."""

    def stated(whose: str) -> str | None:
        key = f"spark.kubernetes.authenticate.{whose}.serviceAccountName"
        setting = app.setting(whose, "serviceAccount", key)
        return setting.value if setting else None

    of_template: str | None = spec.get("serviceAccountName") or spec.get("serviceAccount")
    # For executors, Spark notices only the template's deprecated field.
    if role == EXECUTOR and spec.get("serviceAccount"):
        return of_template
    return stated(role) or stated(DRIVER) or of_template


def _ports(app: Application, role: str) -> Iterator[Json]:
    for name, key, default in _PORTS[role]:
        stated = app.conf.get(key, "")
        if port := int(stated) if stated.isdecimal() and len(stated) <= 5 else default:
            yield {"name": name, "containerPort": port}


def _secret_variables(app: Application, role: str) -> Iterator[Json]:
    configured = app.under(f"spark.kubernetes.{role}.secretKeyRef.")
    pairs = {variable: value.partition(":") for variable, value in configured.items()}
    sources = {variable: {"name": name, "key": key} for variable, (name, _, key) in pairs.items()}
    for variable, source in (sources | app.spec[role].get("envSecretKeyRefs", {})).items():
        selected = {"name": source["name"], "key": source["key"]}
        yield {"name": variable, "valueFrom": {"secretKeyRef": selected}}


def _volumes(app: Application, role: str) -> Iterator[Json]:
    own = app.spec[role]
    yield from (volume for volume in _mounted(app, role) if not _is_local_claim(volume))
    shared = [app.spec.get("sparkConfigMap"), app.spec.get("hadoopConfigMap")]
    for name in dict.fromkeys(filter(None, [*shared, *(item["name"] for item in own.get("configMaps", ()))])):
        yield {"name": f"{name}-vol", "configMap": {"name": name}}
    configured = app.under(f"spark.kubernetes.{role}.secrets.")
    for name in dict.fromkeys([*configured, *(item["name"] for item in own.get("secrets", ()))]):
        yield {"name": f"{name}-volume", "secret": {"secretName": name}}
    for name, options in _claims(app, role).items():
        if not _is_on_demand(options):
            yield {"name": name, "persistentVolumeClaim": {"claimName": options["claimName"]}}


def on_demand_classes(app: Application, role: str) -> tuple[str, ...]:
    """The StorageClasses of the claims that Spark creates for each of the role's pods."""
    made = (options for options in _claims(app, role).values() if _is_on_demand(options))
    classes = {options["storageClass"] for options in made if options.get("storageClass")}
    check_count(len(classes), MAX_VOLUMES, f"spec.{role}", "storage classes")
    return tuple(sorted(short_text(name, f"spec.{role} (a storageClass)") for name in classes))


def _mounted(app: Application, role: str) -> list[Json]:
    names = {mount["name"] for mount in app.spec[role].get("volumeMounts", ())}
    return [volume for volume in app.spec.get("volumes", ()) if volume["name"] in names]


def _is_local_claim(volume: Json) -> bool:
    """The operator turns such a volume into Spark's own settings. Its webhook mounts any other as it is."""
    return volume["name"].startswith("spark-local-dir-") and "persistentVolumeClaim" in volume


def _claims(app: Application, role: str) -> dict[str, dict[str, str]]:
    """The options of each claim that Spark itself mounts, by the volume's name."""
    claims: dict[str, dict[str, str]] = {}
    for key, value in app.under(f"spark.kubernetes.{role}.volumes.persistentVolumeClaim.").items():
        name, _, option = key.partition(".options.")
        claims.setdefault(name, {})[option] = value.strip()
    for volume in filter(_is_local_claim, _mounted(app, role)):
        claims.setdefault(volume["name"], {})["claimName"] = volume["persistentVolumeClaim"]["claimName"]
    return {name: options for name, options in claims.items() if options.get("claimName")}


def _is_on_demand(options: dict[str, str]) -> bool:
    """Spark creates a claim that has a class and a size, and fills in these placeholders in its name."""
    per_pod = any(word in options["claimName"] for word in ("OnDemand", "SPARK_EXECUTOR_ID"))
    return per_pod or {"storageClass", "sizeLimit"} <= options.keys()


def _extend(holder: Json, field: str, items: list[Json]) -> None:
    if items:
        holder[field] = [*holder.get(field, ()), *deepcopy(items)]
