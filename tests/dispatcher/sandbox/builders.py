from dispatcher.kube.resource import POD
from dispatcher.sandbox import ANNOTATION
from tests.waiting import eventually


def template(container="main", gpus=1, **settings):
    annotations = {ANNOTATION + name.replace("_", "-"): str(value) for name, value in settings.items()}
    main = {"name": container, "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    return {"metadata": {"annotations": annotations}, "spec": {"containers": [main]}}


def pod(namespace, name="pod", spec=None, **settings):
    made = template(**settings)
    made["metadata"] |= {"name": name, "namespace": namespace}
    made["spec"] |= {"restartPolicy": "Never"} | (spec or {})
    return made


def in_phase(api, namespace, name, phase):
    return eventually(lambda: (found := api.get(POD, name, namespace))["status"]["phase"] == phase and found)


def phases(api, namespace):
    return {one["metadata"]["name"]: one["status"]["phase"] for one in api.list(POD, namespace)}


def conditions(obj):
    return {
        one["type"]: one for one in obj.get("status", {}).get("conditions", []) if one["status"] == "True"
    }
