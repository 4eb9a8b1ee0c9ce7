# Workers of one consumer group. They keep nothing on disk that Kafka does not also have, so scale freely.
# Set the image and the brokers, and for SASL create the secret:
#   kubectl create secret generic phasorwatch-kafka --from-file=PHASORWATCH_KAFKA_PASSWORD=<file>
apiVersion: v1
kind: ConfigMap
metadata: {name: phasorwatch}
data:
  PHASORWATCH_KAFKA: kafka:9092
  PHASORWATCH_GROUP: phasorwatch
  PHASORWATCH_LISTEN: 0.0.0.0:9718
  PHASORWATCH_STATE: /var/lib/phasorwatch/state
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: phasorwatch}
spec:
  replicas: 2
  selector:
    matchLabels: {app: phasorwatch}
  template:
    metadata:
      labels: {app: phasorwatch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9718"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: phasorwatch:0.1.0
          args: [monitor]
          envFrom:
            - configMapRef: {name: phasorwatch}
            - secretRef: {name: phasorwatch-kafka, optional: true}
          ports:
            - {name: http, containerPort: 9718}
          # Not /healthz or /readyz: a restart does not mend a silent PMU, and its page should stay reachable.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/phasorwatch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: phasorwatch}
spec:
  selector: {app: phasorwatch}
  ports:
    - {name: http, port: 9718, targetPort: http}
