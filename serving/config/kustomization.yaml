# The name gets a hash of the files, so a change to one replaces the pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: tfattnrec-serving
    files: [models.config, batching.config, monitoring.config]
