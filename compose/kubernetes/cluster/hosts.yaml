# It has no `replicas`, so that `kubectl apply` does not undo `kubectl scale`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: framebus-host
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0} # so that there is always a host to hand over to
  minReadySeconds: 10 # for the new pod to take its share
  progressDeadlineSeconds: 900
  selector:
    matchLabels: {app.kubernetes.io/name: framebus-host}
  template:
    metadata:
      labels: {app.kubernetes.io/name: framebus-host}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9555"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set FRAMEBUS_* variables
      terminationGracePeriodSeconds: 15 # to hand the cameras over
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
            matchLabels: {app.kubernetes.io/name: framebus-host}
      containers:
        - name: framebus
          image: framebus
          args:
            - run
            - --config=/etc/framebus/site.yaml
            - --track
            - --cluster=$(FRAMEBUS_CLUSTER)
            - --bus=/tmp/bus
            - --http=0.0.0.0:9555
            - --format=none
            - --log-format=json
          envFrom:
            - configMapRef: {name: framebus-cluster}
            - secretRef: {name: framebus-nats}
            - secretRef: {name: framebus-passwords, optional: true}
          ports:
            - {name: http, containerPort: 9555}
          startupProbe: # each new pod downloads the model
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
            - {name: cache, mountPath: /var/cache/framebus}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: site, configMap: {name: framebus-site}}
        - {name: passwords, secret: {secretName: framebus-password-files, optional: true}}
        - {name: cache, emptyDir: {}} # models, and the events that NATS has not taken yet
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: framebus-host
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: framebus-host}
