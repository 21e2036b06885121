"""Adds our labels, variables and placement to a role, in the field that wins over Spark's other sources."""

from dataclasses import replace

from jobkinds import copying
from jobkinds.copying import INSTANCE_LABEL, OUR_DOMAIN, drop
from jobkinds.kind import RoleStamp, Stamp
from jobkinds.spark.application import DRIVER, EXECUTOR, Application
from jobkinds.spark.pods import main_container

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_ENV_PREFIXES = {DRIVER: "spark.kubernetes.driverEnv.", EXECUTOR: "spark.executorEnv."}


def stamp_role(app: Application, role: str, stamp: Stamp) -> None:
    own, role_stamp = app.spec[role], stamp.roles.get(role, RoleStamp())
    copying.stamp_labels(own, stamp, role_stamp)
    ours = f"spark.kubernetes.{role}.label.{OUR_DOMAIN}/"
    drop(app.conf, *(ours + name for name in app.under(ours)))
    if instance := app.job["metadata"].get("labels", {}).get(INSTANCE_LABEL):
        own["labels"].setdefault(INSTANCE_LABEL, instance)  # The copy loses it, but selectors may need it.
    _drop_own_variables(app, role, stamp)
    for container in (*own.get("sidecars", ()), *own.get("initContainers", ())):
        copying.stamp_env(container, stamp.env)
    if "template" not in own and (not stamp.gate or app.why_no_template()):
        copying.stamp_env(own, stamp.env)
        copying.stamp_placement(own, role_stamp)
        return
    if "affinity" in own:  # It replaces the template's.
        copying.stamp_placement(own, replace(role_stamp, tolerations=()))
        stamp = replace(stamp, roles={role: replace(role_stamp, node_terms=(), preferred_nodes=())})
    main = main_container(template := own.setdefault("template", {}), role)
    copying.stamp_template(template, stamp, role)
    if len(template["spec"]["containers"]) > 1:
        # Spark puts its own container last, and a log is the first one's unless this says otherwise.
        template["metadata"].setdefault("annotations", {}).setdefault(_DEFAULT_CONTAINER, main["name"])


def _drop_own_variables(app: Application, role: str, stamp: Stamp) -> None:
    """Removes the job's variables that have our names, since Spark would apply them after ours."""
    own = app.spec[role]
    if "env" in own:
        own["env"] = [variable for variable in own["env"] if variable["name"] not in stamp.env]
    for field in ("envVars", "envSecretKeyRefs"):
        drop(own.get(field, {}), *stamp.env)
    for prefix in (_ENV_PREFIXES[role], f"spark.kubernetes.{role}.secretKeyRef."):
        drop(app.conf, *(prefix + name for name in stamp.env))
