apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: server
spec:
  serviceName: server
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: server }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7878"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: server
          image: opwatch
          args:
            - server
            - --config=/etc/opwatch/opwatch.toml
            - --data=/var/lib/opwatch/data
            - --listen=0.0.0.0:7878
            - --linger=10
          env:
            - { name: OPWATCH_LOG_FORMAT, value: json }
          # DATABASE_URL, and each variable that the config names.
          envFrom:
            - secretRef: { name: opwatch-server }
          ports:
            - { name: http, containerPort: 7878 }
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            # git takes more than the server does, when it sends a worker a large repository.
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/opwatch, readOnly: true }
            - { name: data, mountPath: /var/lib/opwatch }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: opwatch-config }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: server }
  ports:
    - { name: http, port: 7878, targetPort: http }
