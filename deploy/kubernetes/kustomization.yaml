apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - demo.yaml
  - pod-monitor.yaml
  - prometheus-rule.yaml
images:
  - name: tfmetrics
    newName: tfmetrics  # where you pushed the image of deploy/Dockerfile
    newTag: "0.3.0"
