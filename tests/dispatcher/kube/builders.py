def config_map(namespace, name="one", **data):
    return {"metadata": {"name": name, "namespace": namespace, "labels": {"test": "yes"}}, "data": data}
