"""Objects that may stand beside a job."""

RBAC = "rbac.authorization.k8s.io/v1"
IRSA = {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/secret-name"}


def beside(api_version, kind, name, metadata=None, **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **body}


def account(name="runner", **metadata):
    return beside("v1", "ServiceAccount", name, metadata)


def role(name="pods", verbs=("create",)):
    return beside(RBAC, "Role", name, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": [*verbs]}])


def binding(kind="RoleBinding", to="Role", role="pods", subject=None):
    subject = subject or {"kind": "ServiceAccount", "name": "runner", "namespace": "default"}
    return beside(RBAC, kind, "grant", roleRef={"kind": to, "name": role}, subjects=[subject])


def service(name="peers", selector=None, headless=True):
    spec = {"selector": {"job-name": "batch"} if selector is None else selector, "ports": [{"port": 80}]}
    return beside("v1", "Service", name, spec=spec | ({"clusterIP": "None"} if headless else {}))
