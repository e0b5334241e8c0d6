# Workers reach the server and DNS, and nothing reaches them. A project with `network = true` needs
# a rule for the hosts that its build uses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: worker }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: opwatch, app.kubernetes.io/component: server }
      ports:
        - { port: 7878, protocol: TCP }
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
