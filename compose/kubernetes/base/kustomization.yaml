resources: [../../site, service.yaml, statefulset.yaml]

images:
  - {name: framebus, newName: registry.example/framebus, newTag: cpu}

# Each pod must know how many there are. So scale by editing `replicas` in statefulset.yaml, not with `kubectl scale`.
replacements:
  - source: {kind: StatefulSet, fieldPath: spec.replicas}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=SHARDS].value"]
