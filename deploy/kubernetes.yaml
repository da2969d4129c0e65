# One learner on one topic. Set the image and the source, then: kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: unflip
  labels:
    app.kubernetes.io/name: unflip
spec:
  clusterIP: None
  # The dashboard and /metrics matter most while the broker is down and the pod is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: unflip
  ports:
    - name: http
      port: 9464
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: unflip
  labels:
    app.kubernetes.io/name: unflip
spec:
  serviceName: unflip
  podManagementPolicy: Parallel  # or a pod that is not ready would block the update that mends it
  replicas: 1  # a second replica would read the whole topic into a second model
  selector:
    matchLabels:
      app.kubernetes.io/name: unflip
  template:
    metadata:
      labels:
        app.kubernetes.io/name: unflip
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # Or a service named unflip-kafka would set UNFLIP_KAFKA_* variables, which are client options.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # time for the last checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: unflip
          image: unflip:0.1.0  # build deploy/Dockerfile and push it to your registry
          args:
            - run
            - kafka://kafka:9092/events
            - --state=/var/lib/unflip/state
            - --listen=0.0.0.0:9464
          envFrom:
            # Client options such as UNFLIP_KAFKA_SASL_PLAIN_PASSWORD.
            - secretRef:
                name: unflip-kafka
                optional: true
          ports:
            - name: http
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/unflip}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
