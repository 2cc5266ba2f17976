# One NATS server. Its claim has the site's history.
apiVersion: v1
kind: Service
metadata:
  name: framebus-nats
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: framebus-nats}
  ports:
    - {name: nats, port: 4222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: framebus-nats
spec:
  replicas: 1 # more would not know of each other
  serviceName: framebus-nats
  selector:
    matchLabels: {app.kubernetes.io/name: framebus-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: framebus-nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: framebus-nats
          args: [--config=/etc/nats/nats.conf]
          env:
            - name: TOKEN
              valueFrom: {secretKeyRef: {name: framebus-nats, key: FRAMEBUS_NATS_TOKEN}}
            - {name: QUOTED_TOKEN, value: "'$(TOKEN)'"} # or NATS would read one that starts with a digit as a number
          ports:
            - {name: nats, containerPort: 4222}
            - {name: http, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /var/lib/jetstream}
      volumes:
        - {name: config, configMap: {name: framebus-nats}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
