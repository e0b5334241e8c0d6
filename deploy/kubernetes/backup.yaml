# Keeps a backup for each day of the week. The image's pg_dump must be as new as the database.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
spec:
  schedule: 17 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: backup
              image: opwatch
              command: [sh, -c, 'exec opwatch backup "/backups/`date +%a`.dump"']
              env:
                - name: DATABASE_URL
                  valueFrom:
                    secretKeyRef: { name: opwatch-server, key: DATABASE_URL }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: backups, mountPath: /backups }
          volumes:
            - name: backups
              persistentVolumeClaim: { claimName: backups }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 50Gi }
