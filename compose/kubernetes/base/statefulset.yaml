# A pod is one node with its decoders, since frames cannot leave a host.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: framebus
spec:
  replicas: 2
  serviceName: framebus
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: framebus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: framebus}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9555"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set FRAMEBUS_* variables
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: framebus}
      containers:
        - name: framebus
          image: framebus
          args:
            - run
            - --config=/etc/framebus/site.yaml
            - --shard=$(SHARD)/$(SHARDS)
            - --bus=/tmp/bus
            - --publish=tcp://0.0.0.0:5555
            - --http=0.0.0.0:9555
            - --format=none
            - --log-format=json
          env:
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: SHARDS, value: "filled in from replicas"}
          envFrom:
            - secretRef: {name: framebus-passwords, optional: true}
          ports:
            - {name: publish, containerPort: 5555}
            - {name: http, containerPort: 9555}
          startupProbe: # the first start downloads the model
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: site, mountPath: /etc/framebus, readOnly: true}
            - {name: passwords, mountPath: /etc/passwords, readOnly: true}
            - {name: models, mountPath: /var/cache/framebus}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: site, configMap: {name: framebus-site}}
        - {name: passwords, secret: {secretName: framebus-password-files, optional: true}}
        - {name: models, emptyDir: {}} # no claim, which could tie the pod to a dead host
        - {name: tmp, emptyDir: {}}
