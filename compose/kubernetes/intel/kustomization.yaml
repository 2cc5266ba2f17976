# For a cluster with Intel's GPU device plugin. Hosts with the xe driver offer gpu.intel.com/xe instead.
resources: [../base]

images:
  - {name: registry.example/framebus, newTag: intel}

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: framebus
      spec:
        replicas: 1 # by default, the plugin gives a GPU to one pod: see docs/deployment.md
        template:
          spec:
            securityContext:
              supplementalGroups: [992] # what `stat -c %g /dev/dri/renderD128` prints on the hosts
            containers:
              - name: framebus
                env:
                  - {name: FRAMEBUS_DEVICE, value: GPU}
                resources:
                  limits: {gpu.intel.com/i915: 1}

# As in the base, for the `replicas` above.
replacements:
  - source: {kind: StatefulSet, fieldPath: spec.replicas}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=SHARDS].value"]
