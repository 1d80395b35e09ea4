workspace(name = "ferrule")

load("//:workspace.bzl", "ferrule_workspace")

ferrule_workspace()
