"""Decides where a gang fits: on which member, and on which of its nodes.

The layers, each of which imports only those before it: model, snapshot, plugins, nodefit, members.
"""
