# Hosts that share the cameras through NATS. They need the Secret framebus-nats: see docs/deployment.md.
resources:
  - ../../site
  - hosts.yaml
  - nats.yaml # leave it out if you have servers of your own

configMapGenerator:
  - name: framebus-cluster
    literals: ["FRAMEBUS_CLUSTER=nats://framebus-nats"]
  - name: framebus-nats
    files: [nats.conf]

images:
  - {name: framebus, newName: registry.example/framebus, newTag: track}
  - {name: framebus-nats, newName: registry.example/framebus-nats, newTag: debian}
