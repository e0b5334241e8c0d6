# docs/operations.md says how to use these, and how far they have been checked.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: opwatch

resources:
  - namespace.yaml
  - server.yaml
  - worker.yaml
  - autoscaling.yaml
  - network.yaml
  - backup.yaml

# Build the Dockerfile with the project's compilers, push it, and name it here.
images:
  - name: opwatch
    newName: registry.example.org/opwatch
    newTag: 0.1.0

# Its name follows its content, so an edit restarts the server.
configMapGenerator:
  - name: opwatch-config
    files: [opwatch.toml]
