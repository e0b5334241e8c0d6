apiVersion: v1
kind: Namespace
metadata:
  name: opwatch
  labels:
    # The stricter standards refuse the workers' seccomp and AppArmor settings.
    pod-security.kubernetes.io/enforce: privileged
