# Each worker keeps its volume while it is scaled away, so its clones and caches are warm when it returns.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # An unmasked /proc is allowed only in a pod with a user namespace of its own.
      hostUsers: false
      # Makes the pod's first process one that reaps orphans.
      shareProcessNamespace: true
      # A little over --grace, in which a worker that is scaled away finishes its job.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: worker
          image: opwatch
          args: [worker, "--server=http://server:7878", --data=/var/lib/opwatch/data, --jobs=1, --grace=600]
          env:
            - { name: OPWATCH_LOG_FORMAT, value: json }
            - name: OPWATCH_TOKEN
              valueFrom:
                secretKeyRef: { name: opwatch-worker, key: token }
          resources:
            requests: { cpu: "4", memory: 8Gi }
            # A step may use 80% of this.
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # bubblewrap makes a user namespace, mounts inside it and needs an unmasked /proc.
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: data, mountPath: /var/lib/opwatch }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
