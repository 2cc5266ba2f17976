# Headless, because a subscriber needs every pod: tcp://framebus-0.framebus:5555, tcp://framebus-1.framebus:5555, …
apiVersion: v1
kind: Service
metadata:
  name: framebus
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: framebus}
  ports:
    - {name: publish, port: 5555}
    - {name: http, port: 9555}
