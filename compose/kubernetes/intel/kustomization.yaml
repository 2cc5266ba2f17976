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
