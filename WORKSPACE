workspace(name = "ferrule")

load("//:workspace.bzl", "ferrule_workspace")
load("//third_party:programs.bzl", "host_programs")

ferrule_workspace()

host_programs(name = "programs")
